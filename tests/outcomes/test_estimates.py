"""An estimate is marked, counts for less, gives way, and stays out of every measurement."""

import json
from dataclasses import replace

import pytest
from werkzeug.test import Client

from memdose.ui.server import create_app
from memdose_distill.library import decisions, mining, outcomes
from memdose_distill.library.explain import explain
from memdose_distill.library.failures import failures
from memdose_distill.library.judging import judge, next_to_label
from memdose_distill.library.runs import dosed_runs, put_estimate, put_late_outcome
from memdose_distill.library.store import Store
from memdose_distill.replay import replay
from memdose_dosing.checks import Check
from memdose_eval.experiments.live import compare_live
from tests.outcomes.logs import fill, order_run
from tests.support.library import about, advice, seat_run
from tests.support.teaching import loan_check, loan_run
from tests.ui.libraries import ORIGIN, TOKEN


def estimate(store, estimates):
    digests = store.minable()
    with store.database.writing() as connection:
        for id, success in estimates.items():
            put_estimate(connection, id, digests[id], success)


def test_it_is_marked_wherever_the_run_is_shown(store, cli):
    fill(store, labels=0, runs=4)
    estimate(store, {"run001": False})
    check = json.dumps({"before": "pack", "if": [{"called": "weigh", "not": True}]})
    cli("mine")
    id = cli("add", "Weigh first.", "--check", check, "--cite", "run001:1", "--json").json["id"]

    assert "failed (estimated)" in cli("show", "run001").out
    shown = cli("show", "run001", "--json").json
    assert (shown["success"], shown["estimate"]) == (None, False)
    assert "failed (estimated)" in cli("why", id).out
    assert cli("why", id, "--json").json["replay"] == {"failed": 0, "passed": 0, "unknown": 4}
    assert (failures(store).failed, failures(store).unknown) == (0, 4)
    client = Client(create_app(store, TOKEN))
    for path in ("runs", "runs?outcome=next", "run?id=run001", f"guidelines/{id}"):
        assert "failed (estimated)" in client.get(f"/{TOKEN}/{path}", base_url=ORIGIN).text, path
    first = client.get(f"/{TOKEN}/runs/0?outcome=next", base_url=ORIGIN)
    assert f"id={next_to_label(store, 1)[0]}" in first.location


@pytest.mark.parametrize("success", [True, False])
def test_a_dump_marks_it_and_no_library_reads_it_as_an_outcome(store, cli, tmp_path, success):
    fill(store, labels=0, runs=1)
    estimate(store, {"run000": success})
    (line,) = cli("dump", "--json").json["records"]
    assert line["estimate"] is success and "success" not in line

    cli("dump", "-o", "all.jsonl")
    cli("mine", "all.jsonl", "--library", "other")
    with Store.open(tmp_path / "other") as other:
        assert [(run.success, run.estimate) for run in other.runs()] == [(None, None)]


def late(store):
    with store.database.writing() as connection:
        put_late_outcome(connection, "run001", True, None)


@pytest.mark.parametrize(
    "change, success",
    [
        (lambda store: outcomes.label(store, "run001", True), True),
        (late, True),
        (lambda store: store.add_runs([order_run(1, False, success=True)]), True),
        (lambda store: store.add_runs([order_run(1, True)]), None),
    ],
    ids=["label", "late outcome", "outcome in the log", "more steps"],
)
def test_it_survives_reading_the_log_again_and_gives_way_to_news(store, change, success):
    fill(store, labels=0, runs=2)
    estimate(store, {"run001": False})
    assert store.add_runs([order_run(1, False)], given=True).known == 1
    assert store.run("run001").estimate is False

    change(store)
    (mined,) = store.runs_to_mine(["run001"])
    assert (mined.success, mined.estimate) == (success, None)


def test_a_label_given_while_the_judge_works_is_not_overwritten(store):
    fill(store, labels=0, runs=1)
    seen = store.minable()["run000"]
    outcomes.label(store, "run000", True)
    with store.database.writing() as connection:
        put_estimate(connection, "run000", seen, False)
    assert [run.success for run in store.runs_to_mine(["run000"])] == [True]


def test_estimates_are_withdrawn_when_the_labels_no_longer_support_them(store):
    truth = fill(store)
    judge(store)
    for id in list(truth)[:30]:
        outcomes.label(store, id, None)
    assert judge(store).withdrawn == 40
    assert {run.estimate for run in store.runs()} == {None}


def test_a_live_test_is_the_same_with_estimates(store):
    doses = ("none", "full")
    known = [n % 2 == 0 for n in range(60)] + [None] * 40
    store.add_runs(
        order_run(n, n % 2 == 0, success=x, dose=doses[n % 3 == 0], pack="p", model="m")
        for n, x in enumerate(known)
    )
    before = compare_live(dosed_runs(store.database))
    assert before and judge(store).accuracy
    mining.mine(store)
    assert compare_live(dosed_runs(store.database)) == before


@pytest.mark.parametrize(
    "known, estimated, success, verdict",
    [
        (2, 0, False, "holds"),
        (0, 3, False, "untested"),
        (0, 4, False, "holds"),
        (1, 2, False, "holds"),
        (1, 0, True, "contradicted"),
        (0, 1, True, "untested"),
        (0, 2, True, "contradicted"),
    ],
)
def test_in_a_replay_two_estimates_count_as_one_outcome(known, estimated, success, verdict):
    fired = [loan_run(n, "recalled", success) for n in range(known + estimated)]
    runs = [*fired[:known], *(replace(run, estimate=success) for run in fired[known:])]
    runs += [loan_run(n, "open") for n in range(10, 20)]
    check = Check.from_json(json.dumps(loan_check("recalled")), "the test")
    assert replay([check], runs)[check].verdict() == verdict


def mine_repeats(store, failed, are_estimates):
    """Mine runs that passed, and some that shipped twice. Returns the guideline about that."""
    good = [order_run(n, 1, success=True) for n in range(12)]
    bad = [order_run(50 + n, 2, success=None if are_estimates else False) for n in range(failed)]
    store.add_runs([*good, *bad], redacted=True)
    estimate(store, {run.id: False for run in bad if are_estimates})
    mining.mine(store)
    return about(store, "the same call again")


def test_a_rule_from_estimates_is_less_confident_until_its_runs_are_labelled(store):
    before = mine_repeats(store, 6, are_estimates=True)
    assert before.deliverable
    assert "6 with only an estimated outcome" in explain(store, before.id).confidence

    for number in range(50, 56):
        outcomes.label(store, f"run{number:03}", False)
    mining.mine(store)
    assert explain(store, before.id).guideline.confidence > before.confidence


@pytest.mark.parametrize("are_estimates", [False, True])
def test_a_rule_from_few_estimates_waits_for_a_person(store, are_estimates):
    found = mine_repeats(store, 3, are_estimates)
    assert found.deliverable != are_estimates
    if are_estimates:
        assert "estimated outcomes" in explain(store, found.id).standing
        assert decisions.approve_many(store, [found.id])[0].deliverable


def test_an_estimate_never_holds_back_a_rule_that_a_label_supports(store):
    store.add_runs([order_run(40, 2, success=False)], redacted=True)
    assert mine_repeats(store, 2, are_estimates=True).deliverable


def test_a_rule_that_tool_errors_show_loses_nothing_to_estimates(store):
    runs = [replace(seat_run(task), success=None) for task in "abc"]
    store.add_runs(runs)
    mining.mine(store)
    before = [(g.id, g.status, g.confidence) for g in store.guidelines()]

    estimate(store, {run.id: True for run in runs})
    assert mining.mine(store).estimated == 3
    assert before and [(g.id, g.status, g.confidence) for g in advice(store)] == before
