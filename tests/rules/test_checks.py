"""Rules that become checks, and what decides whether a check ships."""

import json
from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memdose_distill.miners.rules.constraints import (
    ABSENT,
    REQUIRED,
    Constraint,
    breach_tests,
    forms_of,
)
from memdose_distill.miners.rules.evidence import RuleOutcome
from memdose_distill.miners.rules.miner import RuleMiner
from memdose_distill.miners.rules.notes import load_indexes
from memdose_distill.miners.rules.rule import Rule, lesson
from memdose_distill.progress import SILENT
from memdose_distill.records import Step
from memdose_distill.replay import moments
from memdose_dosing.checks import Call, Check, History, format_warning
from tests.support.evidence_runs import MemoryCorpus, mine, python, run, texts, tool
from tests.support.planted import generate
from tests.support.planted_domains import KENNEL

REPLY = Step("agent", "Done.")


def fires(check, *steps, task="Do it."):
    """Whether the check holds the last step of a new run."""
    moment = moments(run("new", *steps, task=task))
    return [check.fires(history, call) for _, history, call in moment][-1]


def found(result, name="find_loan", **arguments):
    return tool(name, result=json.dumps(result), **arguments)


def loans():
    good = [
        run(n, found({"loan_id": f"L-77{n}"}), tool("renew", loan_id=f"L-77{n}"), success=True)
        for n in range(5)
    ]
    guess = tool("renew", "No such loan", loan_id="L-001")
    return good + [run(n, guess, success=False) for n in range(5, 8)]


def test_a_value_must_come_from_a_result_or_from_the_user():
    (lesson,) = mine(loans())
    renew = tool("renew", loan_id="L-5")
    assert fires(lesson.check, renew)
    assert fires(lesson.check, found({"loan_id": "L-55"}), renew)
    assert not fires(lesson.check, found({"loan_id": "L-5"}), renew)
    assert not fires(lesson.check, renew, task="Renew L-5.")


def test_a_tool_on_which_a_check_raises_false_alarms_is_left_out_of_it():
    def mailed(n):
        address = f"p{n}@firm.io"
        look_up = found({"address": address}, "find_person", who=f"p{n}")
        return run(n, look_up, tool("send", to=address), success=True)

    sent = [run(n, tool("send", "Bounced", to="x@made.up"), success=False) for n in range(20, 26)]
    lucky = [run(n, found([], "search", owner="x@made.up"), success=True) for n in (30, 31)]
    (lesson,) = (x for x in mine([*map(mailed, range(12)), *sent, *lucky]) if x.about_arguments)
    assert lesson.check.before == ("send",)


def test_a_refused_value_is_held_before_the_call():
    refused = tool("plan", "tier must be one of gold, silver", tier="top")
    (lesson,) = mine([run(n, refused, tool("plan", tier="gold")) for n in range(3)])
    assert fires(lesson.check, tool("plan", tier="golden"))
    assert not fires(lesson.check, tool("plan", tier="silver"))
    assert not fires(lesson.check, tool("plan"))


def test_one_scenario_may_give_a_guideline_but_no_check():
    (lesson,) = mine([run(0, tool("plan", "tier must be one of gold, silver", tier="top"))])
    assert lesson.check is None


def test_a_call_inside_code_gets_no_check_since_none_could_see_it():
    refused = python("app.plan(tier='top')", "Exception: tier must be one of gold, silver")
    (lesson,) = mine([run(n, refused) for n in range(3)])
    assert lesson.check is None


@pytest.mark.parametrize(("first", "ships"), [("get_permit", True), ("buy_permit", False)])
def test_a_warning_asks_only_for_a_look_up(first, ships):
    def steps(n):
        return tool("dig", "E9", plot=n), tool(first, plot=n), tool("dig", plot=n)

    (lesson,) = mine([run(n, *steps(n)) for n in range(4)])
    assert first in lesson.text and (lesson.check is not None) == ships
    if ships:
        assert fires(lesson.check, tool(first, plot=1), tool("dig", plot=2))
        assert not fires(lesson.check, tool(first, plot=2), tool("dig", plot=2))


def order(n, status, error=""):
    shown = found({"status": status, "wrap": "red" if error else "blue"}, "get_order", order_id=n)
    return run(n, shown, tool("cancel_order", error, order_id=n), success=not error)


def test_a_state_in_which_a_call_is_refused():
    refused = [order(n, "shipped", "Only pending orders can be cancelled") for n in range(3)]
    fine = [order(n, "pending") for n in range(3, 6)]
    (lesson,) = mine(refused + fine)
    assert 'get_order shows `status` "shipped"' in lesson.text
    assert fires(lesson.check, *order(9, "shipped").steps)
    assert not fires(lesson.check, *order(9, "pending").steps)
    assert not fires(lesson.check, order(8, "shipped").steps[0], tool("cancel_order", order_id=9))
    assert not any("shows" in text for text in texts([*refused, *fine, order(7, "shipped")]))


@pytest.mark.parametrize("giving_up_passes", [False, True])
def test_a_reply_is_held_only_where_leaving_a_failed_call_undone_loses_runs(giving_up_passes):
    failed = [tool("post", f"glitch {word}", n=1) for word in ("one", "two", "six", "ten")]
    gave_up = [run(n, failed[n], REPLY, success=giving_up_passes) for n in range(4)]
    redone = [run(n, failed[0], tool("post", n=1), REPLY, success=n > 4) for n in range(4, 12)]
    lessons = mine(gave_up + redone)
    assert len(lessons) == (not giving_up_passes)
    for each in lessons:
        assert fires(each.check, failed[0], REPLY)
        assert not fires(each.check, failed[0], tool("post", n=2), REPLY)


def test_a_change_is_held_when_it_is_about_to_be_made_twice():
    once = [run(n, tool("charge", room=n), success=True) for n in range(6)]
    twice = [run(n, *[tool("charge", room=n)] * 2, success=False) for n in range(6, 10)]
    (lesson,) = mine(once + twice)
    charge = tool("charge", room=1)
    assert fires(lesson.check, charge, charge)
    assert not fires(lesson.check, charge, tool("charge", room=2))
    assert not fires(lesson.check, replace(charge, error=True), charge)
    assert not fires(lesson.check, charge, Step("user", "Again."), charge)


@pytest.mark.parametrize("flagged", [False, True])
def test_our_own_warnings_teach_nothing(flagged):
    warning = format_warning(["tier must be one of gold, silver."])
    held = Step("call", f"Denied by hook: {warning}", "plan", {"tier": "top"}, flagged)
    asked = Step("user", format_warning(["Redo the call."], reply=True))
    runs = [run(n, held, tool("plan", tier="gold"), REPLY, asked, REPLY) for n in range(5)]
    assert mine(runs) == []
    (index,) = load_indexes(MemoryCorpus(runs)).values()
    assert (len(index.runs[0].calls), len(index.runs[0].turns)) == (1, 1)


def test_mining_again_reads_only_the_new_runs_and_equals_mining_at_once():
    runs = list(generate(KENNEL, 210))
    corpus = MemoryCorpus(runs[:208])
    RuleMiner().mine(corpus, SILENT)
    corpus.by_id |= {each.id: each for each in runs[208:]}
    corpus.read.clear()
    lessons = RuleMiner().mine(corpus, SILENT).lessons
    assert lessons == RuleMiner().mine(MemoryCorpus(runs), SILENT).lessons
    assert any(lesson.check for lesson in lessons)
    assert set(corpus.read) == {each.id for each in runs[208:]}


SCALARS = st.one_of(
    st.sampled_from(["2031-01-02", "a@b.io", "é_b", "A.txt", "a b", "/x", "12", "+1", "a,b", "5s"]),
    st.text("aZé1 _-/.(", max_size=4),
    st.integers(-3, 60),
    st.booleans(),
)
STATED = st.sampled_from(
    [
        *(REQUIRED, ABSENT, Constraint.of("max", 50), Constraint.of("min", 0)),
        *(Constraint.of("longest", 2, "characters"), Constraint.of("one_of", "a b", "12", "(")),
        Constraint.of("type", "list"),
    ]
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data(), SCALARS, st.sampled_from(["x", "odd name", "box.x", "boxes[].x"]), st.booleans())
def test_a_constraints_check_agrees_with_the_search_that_proposed_it(data, value, path, present):
    constraint = data.draw(STATED | st.sampled_from(sorted(forms_of(data.draw(SCALARS)))))
    inner = {path.rpartition(".")[2]: value} if present else {}
    arguments = {"box.x": {"box": inner}, "boxes[].x": {"boxes": [inner]}}.get(path, inner)
    (index,) = load_indexes(MemoryCorpus([run(0, tool("t", **arguments))])).values()
    kept = index.runs[0].calls[0].keeps(path, constraint)
    if kept is not None and (tests := breach_tests(path, constraint)):
        check = Check.from_json({"before": "t", "if": tests})
        assert check.fires(History(), Call("t", arguments)) == (not kept)


@dataclass(frozen=True)
class NoSundays(Rule):
    """A kind that the engine has never heard of."""

    @classmethod
    def propose(cls, index, errors):
        return [cls()]

    key = ("sunday",)
    checks = (Check.from_json({"before": "ship", "if": [{"arg": "day", "matches": "^sun"}]}),)

    def test(self, index, firings):
        for call in index.calls("ship"):
            yield RuleOutcome(call, not firings.fires(self.checks[0], call), call.run.success)

    def is_supported(self, evidence):
        return evidence.breaking_fails()

    def describe(self, evidence, index):
        return lesson("Ship on a weekday.", "calling ship", ["ship"])


def test_a_new_kind_needs_no_change_to_the_engine():
    days = ["sun", "mon", "sun", "tue", "sun", "fri"]
    runs = [run(n, tool("ship", day=day), success=day != "sun") for n, day in enumerate(days)]
    (mined,) = RuleMiner([NoSundays]).mine(MemoryCorpus(runs), SILENT).lessons
    assert mined.check == NoSundays.checks[0]
    assert [citation.run for citation in mined.citations] == ["r0", "r2", "r4"]


@pytest.mark.parametrize("name", ["plan", "reply", " "])
@pytest.mark.parametrize("path", ["filter[tier]", "tier`", 'the "tier"', "étage", "tier[][0]"])
def test_any_name_in_a_log_gives_a_working_check_or_none(name, path):
    def call(value, error=""):
        return Step("call", error or "ok", name, {path: value}, bool(error))

    refused = call("top", "'top' is not one of ['gold', 'silver']")
    (lesson,) = mine([run(n, refused, call("gold")) for n in range(3)])
    assert (lesson.check is not None) == (name == "plan")
    if lesson.check:
        assert fires(lesson.check, call("tin")) and not fires(lesson.check, call("silver"))
