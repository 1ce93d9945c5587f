"""What a replay concludes from calls that failed and were tried again."""

import pytest

from memdose_distill.records import Run, Step
from memdose_distill.replay import replay
from memdose_dosing.checks import Check


def retried(name):
    steps = (
        Step("user", "Set the country."),
        Step("call", "Use a code.", "set_country", {"country": "Norway"}, error=True),
        Step("call", "ok", "set_country", {"country": "NO"}),
    )
    return Run(id=name, task_id=name, scenario=name, task="", steps=steps, success=True)


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ({"arg": "country", "matches": "^...+$"}, "holds"),
        ({"called": "get_order", "not": True}, "contradicted"),
        ({"arg": "country"}, "contradicted"),
    ],
)
def test_a_check_holds_only_if_it_lets_the_working_retry_through(test, verdict):
    check = Check.from_json({"before": "set_country", "if": [test]})
    result = replay([check], map(retried, "abc"))[check]
    assert result.verdict() == verdict
    assert [firing.step for firing in result.firings] == [1, 1, 1]
