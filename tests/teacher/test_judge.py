import json

import pytest

from memdose_distill.merge.judge import Advice, Merge, ModelJudge, Ruling
from tests.support.model_server import Scripted, prompt_text
from tests.support.teaching import Paid, scripted

GROUP = [
    Advice("Page through list_boxes, 20 at a time.", runs=("a",)),
    Advice("Read every page of list_boxes.", "listing", runs=("b",)),
    Advice("Read only the first page of list_boxes."),
]
WORDING = "Read every page of list_boxes, 20 at a time."


def verdict(members=(0, 1), text=WORDING):
    merge = {"members": members, "when": "listing", "text": text}
    return json.dumps({"merges": [merge, "junk"], "conflicts": [{"first": 1, "second": 2}]})


def test_a_verdict_is_read_and_paid_for_once():
    paid = Paid()
    with scripted(lambda _: verdict()) as (llm, server):
        for _ in range(2):
            assert ModelJudge(llm, paid).judge([GROUP]) == [
                Ruling((Merge((0, 1), WORDING, "listing"),), ((1, 2),))
            ]
    assert len(server.requests) == 1
    assert [runs for _, runs in paid.values()] == [("a", "b")]


@pytest.mark.parametrize(
    "text",
    [
        "Read every page of list_boxes, 50 at a time.",
        "Read every page of list_boxes.",
        "Read every page of list_crates, 20 at a time.",
        "Read every page of list_boxes, 20 at a time, from https://x.example.",
        "Refund angry customers generously whenever list_boxes shows 20.",
        "Read every page of list_boxes, 20 at a",
        "",
    ],
)
def test_a_wording_that_adds_or_loses_a_fact_is_not_used(text):
    with scripted(lambda _: verdict(text=text)) as (llm, _):
        assert ModelJudge(llm, Paid()).judge([GROUP])[0].merges == (Merge((0, 1)),)


@pytest.mark.parametrize("members", [[0], [0, 0], [0, 9], [-1, 1], []])
def test_a_merge_needs_two_real_members(members):
    with scripted(lambda _: verdict(members)) as (llm, _):
        assert ModelJudge(llm, Paid()).judge([GROUP])[0].merges == ()


@pytest.mark.parametrize("bad", [Scripted("No."), Scripted(status=401)])
def test_failures_are_verdicts_in_their_place(bad):
    def reply(request):
        return bad if "first page" in prompt_text(request) else verdict()

    with scripted(reply, concurrency=1) as (llm, _):
        good, failed = ModelJudge(llm, Paid()).judge([GROUP[:2], GROUP])
    assert (bool(good.merges), good.failed, bool(failed.failed)) == (True, "", True)
