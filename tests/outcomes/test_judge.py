"""What `judge` estimates, when it abstains, and which runs `label --next` offers."""

from dataclasses import replace
from random import Random

import pytest

from memdose_distill.library import outcomes
from memdose_distill.library.judging import judge, next_to_label
from memdose_distill.records import Step
from tests.outcomes.logs import fill, order_run, scenario_log
from tests.support.library import record, write_runs


def test_it_estimates_what_the_labels_teach_and_never_promises_certainty(store, cli):
    truth = fill(store)
    dry = cli("judge", "--dry-run", "--json").json
    assert not any(run.estimate is not None for run in store.runs())
    found = cli("judge", "--json").json

    assert found["runs"] == [{"id": id, "success": truth[id]} for id in list(truth)[60:]]
    assert dry["runs"] == found["runs"] and 0.9 < found["accuracy"] < 1
    assert "or more to be right" in cli("judge").out


@pytest.mark.parametrize("seed", range(3))
def test_outcomes_that_only_repeat_within_a_scenario_do_not_pass_the_test(store, seed):
    store.add_runs(scenario_log(seed), redacted=True)
    judged = judge(store)
    assert set(judged.runs.values()) == {None} and judged.accuracy is None


@pytest.mark.parametrize("seed, pass_rate", [(0, 0.5), (1, 0.5), (2, 0.8), (3, 0.85)])
def test_random_outcomes_get_no_estimate_even_where_guessing_would_do_well(store, seed, pass_rate):
    random = Random(seed)
    known = [random.random() < pass_rate for _ in range(80)] + [None] * 20
    store.add_runs((order_run(n, n % 2, success=x) for n, x in enumerate(known)), redacted=True)
    judged = judge(store)
    assert not judged.shortfall.labels and set(judged.runs.values()) == {None}


def test_it_abstains_on_a_kind_of_run_that_goes_either_way(store):
    def unclear(number, success):
        run = order_run(number, True, success=success)
        return replace(run, steps=(run.steps[0], Step("call", "held", "hold"), run.steps[-1]))

    fill(store)
    store.add_runs([*(unclear(200 + n, n % 2 == 0) for n in range(20)), unclear(300, None)])
    runs = judge(store).runs
    assert runs["run300"] is None and runs["run098"] is True


def test_with_too_few_labels_it_says_how_many_more_and_that_many_are_enough(store, cli):
    truth = fill(store, labels=12)
    found = cli("judge", "--json").json
    assert found["accuracy"] is None and {run["success"] for run in found["runs"]} == {None}
    assert "at least 28 more labels, among them 2 that passed" in cli("judge").out

    for run in cli("label", "--next", found["labels_needed"], "--json").json["runs"]:
        outcomes.label(store, run["id"], truth[run["id"]])
    assert judge(store).accuracy


def test_labels_of_one_outcome_or_one_scenario_are_not_enough(store):
    runs = [order_run(n, True, success=n < 50 or None, scenario="one") for n in range(60)]
    store.add_runs(runs, redacted=True)
    lacking = judge(store).shortfall
    assert (lacking.runs, lacking.passed, lacking.failed, lacking.scenarios) == (0, 0, 8, 7)


def test_other_agents_and_held_out_runs_get_no_estimate(store):
    fill(store)
    store.add_runs([order_run(200, True, agent="other"), order_run(201, True, split="test")])
    judged = judge(store)
    assert judged.runs["run200"] is None and judged.unlabelled_agents == 1
    assert "run201" not in judged.runs and "run201" not in next_to_label(store, 1000)


def test_the_next_runs_cover_the_scenarios_with_fewest_labels_first(store):
    sizes = {"labelled": 9, "large": 5, "small": 2}
    names = [name for name, size in sizes.items() for _ in range(size)]
    store.add_runs(order_run(n, True, scenario=name) for n, name in enumerate(names))
    outcomes.label(store, "run000", True)

    ids = next_to_label(store, 100)
    assert [run.scenario for run in store.runs(ids[:3])] == ["large", "small", "labelled"]
    assert len(set(ids)) == 15 and "run000" not in ids


@pytest.mark.parametrize("arguments", [(), ("run001",), ("run001", "pass", "--next", 3)])
def test_label_takes_either_a_verdict_or_next(store, cli, arguments):
    fill(store, labels=0, runs=2)
    assert "either" in cli("label", *arguments, code=2).err
    assert store.run("run001").success is None


def test_an_empty_library_has_nothing_to_judge_or_label(store, cli):
    assert cli("judge", "--json").json["runs"] == []
    assert "No run" in cli("judge").out and "No run" in cli("label", "--next", 5).out


@pytest.mark.parametrize("success", [None, True])
def test_mine_says_what_missing_outcomes_cost_only_if_they_are_missing(store, cli, success):
    runs = [record(f"t{n}", [("look", {}, "Fine")], success) for n in range(3)]
    said = cli("mine", write_runs(store.folder.parent / "log.jsonl", runs)).out
    assert ("memdose label --next" in said) == ("had no outcome" in said) == (success is None)
