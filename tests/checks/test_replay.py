"""What a replay concludes from retries, and what it compares a check with."""

import random
from dataclasses import replace
from statistics import mean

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


@pytest.mark.parametrize("seed", range(30))
def test_the_other_runs_are_counted_by_scenario(seed):
    chance = random.Random(seed)
    runs = [
        replace(
            retried(str(n)),
            scenario=chance.choice("abcd"),
            success=chance.choice([True, False, None]),
            steps=retried("").steps[: chance.choice([1, 3])],
        )
        for n in range(10)
    ]
    check = Check.from_json({"before": "set_country", "if": []})
    others = [run for run in runs if len(run.steps) == 1 and run.success is not None]
    rates = [
        mean(not run.success for run in others if run.scenario == name)
        for name in {run.scenario for run in others}
    ]
    assert replay([check], runs)[check].other_failure_rate == pytest.approx(
        mean(rates) if rates else None
    )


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


@pytest.mark.parametrize(
    ("failed", "passed", "others", "holds"),
    [
        (30, 20, 1, False),
        (30, 20, 3, False),
        (10, 40, 10, False),
        (30, 20, 8, True),
        (2, 0, 2, True),
    ],
)
def test_a_few_other_runs_that_all_passed_prove_little(failed, passed, others, holds):
    asked, _, call = retried("").steps
    kinds = [((asked, call), False)] * failed + [((asked, call), True)] * passed
    runs = [
        replace(retried(str(n)), steps=steps, success=success)
        for n, (steps, success) in enumerate(kinds + [((asked,), True)] * others)
    ]
    check = Check.from_json({"before": "set_country", "if": []})
    assert (replay([check], runs)[check].verdict() == "holds") == holds
