"""Calibration with a real library and runner, and a scripted agent."""

import json
from dataclasses import replace

import pytest

import memdose
from memdose_distill.library.packing import pack_library
from memdose_distill.llm.budget import Budget
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.records import Outcome, Task
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.calibrate import calibrate_model
from memdose_eval.experiments.guards import mined_among
from memdose_eval.experiments.plan import Plan, dose_names
from tests.support.simulated_models import MODELS, WORLDS, simulate

REFUND = "Refund the amount of an order"


def refunds(scenarios, split="dev"):
    return [
        Task(f"{split}{s}_{v}", f"{split}{s}", REFUND, split=split)
        for s in range(scenarios)
        for v in range(3)
    ]


class Agent:
    def __init__(self, outcome=None):
        self.calls, self.outcome, self.broken = [], outcome, set()

    def __call__(self, asked):
        self.calls.append((asked["task"]["id"], asked["dose"]))
        if self.calls[-1] in self.broken:
            raise OSError("the worker died")
        if self.outcome:
            return self.outcome(asked)
        return Outcome("cents" in asked["guidelines"], 100 + len(asked["guidelines"]), cost=0.01)


def calibrate(store, agent, tasks, budget=None, context=8000, **plan):
    settings = ModelSettings("m", concurrency=1, context=context)
    runner = Runner(FunctionEnvironment(agent, settings, Budget(budget)), "m", store)
    return calibrate_model(runner, store, pack_library(store), tasks, Plan(**plan))


def test_the_python_entry_records_a_prescription_that_goes_stale(library):
    tasks, given = refunds(20, split=""), memdose.Library(library.folder)
    verdict = memdose.calibrate(tasks, Agent(), model="gpt-4.1", library=given)
    assert {episode.split for episode in library.episodes()} == {"dev"}
    assert (verdict.dose, verdict.conclusive, verdict.gain_proven) == ("curated", True, True)
    assert verdict.episodes < verdict.grid_episodes
    (recorded,) = pack_library(library).prescriptions
    assert (recorded.environment, recorded.library_version) == ("callable", library.version)
    assert not recorded.stale
    for dose, keys in recorded.evidence["episode_keys"].items():
        passes = sum(library.episode(key).success for key in keys)
        assert (len(keys), passes) == (
            verdict.doses[dose].own.episodes,
            verdict.doses[dose].own.passes,
        )

    before, draft = library.begin_change()
    entry = draft.entries["zones"]
    draft.entries["zones"] = replace(entry, guideline=replace(entry.guideline, text="Use UTC."))
    library.commit(before, draft, "edit")
    assert pack_library(library).prescriptions[0].stale


@pytest.mark.slow
def test_budget_stops_resume_to_the_same_verdict_without_paying_twice(library):
    tasks, run = simulate(WORLDS["base"], MODELS["headroom"], seed=3, scenarios=20)
    tasks = [replace(task, instruction=REFUND) for task in tasks]
    agent = Agent(lambda asked: replace(run(Task(asked["task"]["id"]), asked["dose"]), cost=0.01))
    stops = []
    while (result := calibrate(library, agent, tasks, budget=0.5)).incomplete:
        stops.append(result)
    assert stops[0].verdict is None
    assert stops[0].prescription is None
    assert not stops[1].verdict.conclusive
    assert stops[1].verdict.ended == "stopped"
    assert len(agent.calls) == len(set(agent.calls)) == result.episodes
    unbroken = memdose.choose_dose(tasks, lambda task, dose: replace(run(task, dose), cost=0.01))
    assert result.verdict == unbroken


@pytest.mark.slow
def test_an_unfinished_calibration_does_not_replace_a_finished_one(library):
    finished = calibrate(library, Agent(), refunds(20)).prescription
    again = calibrate(
        library, Agent(), refunds(20), budget=0.03, rule=CalibrationSettings(grid=True)
    )
    assert again.incomplete
    assert library.prescriptions() == [finished]


def test_a_broken_episode_is_reported_and_never_scored(library):
    agent = Agent()
    agent.broken = {("dev2_1", "none"), ("dev2_1", "curated")}
    result = calibrate(library, agent, refunds(10), rule=CalibrationSettings(grid=True))
    assert "dev2_1" in result.incomplete
    assert not result.verdict.conclusive
    assert not any(r.versus and r.versus.gain_proven for r in result.verdict.doses.values())
    assert result.episodes == result.verdict.episodes <= result.verdict.grid_episodes
    assert {r.own.tasks for r in result.verdict.doses.values()} == {27}
    assert result.verdict.doses["curated"].own.tgc == 100

    agent.broken, agent.calls = set(), []
    assert calibrate(
        library, agent, refunds(10), rule=CalibrationSettings(grid=True)
    ).verdict.conclusive
    assert agent.calls == [("dev2_1", "none"), ("dev2_1", "curated")]


def singles(count):
    return [Task(str(number), instruction=REFUND, split="dev") for number in range(count)]


@pytest.mark.slow
def test_a_dose_that_always_crashes_loses_and_is_not_paid_for_again(library):
    agent = Agent()
    agent.broken = {(task.id, "full") for task in singles(24)}
    result = calibrate(library, agent, singles(24))
    full = result.verdict.doses["full"]
    assert (result.verdict.dose, result.incomplete) == ("curated", "")
    assert full.crashes == full.own.episodes == 24
    assert "worker died" in result.notes[-1]
    agent.calls.clear()
    assert calibrate(library, agent, singles(24)).verdict == result.verdict
    assert not agent.calls


@pytest.mark.slow
@pytest.mark.parametrize(("by_none", "winner"), [(32, "none"), (10, "full")])
def test_31_solved_and_9_crashes_lose_to_32_solved(library, by_none, winner):
    solved = {"none": by_none, "curated": 40, "full": 32}
    agent = Agent(lambda asked: Outcome(int(asked["task"]["id"]) < solved[asked["dose"]], 100))
    agent.broken = {(str(number), "curated") for number in range(31, 40)}
    verdict = calibrate(library, agent, singles(40), rule=CalibrationSettings(grid=True)).verdict
    assert (verdict.dose, verdict.doses["curated"].own.passes) == (winner, 31)


@pytest.mark.slow
@pytest.mark.parametrize(("flaky", "crashes"), [({"curated"}, 8), ({"none", "curated"}, 0)])
def test_retries_are_free_only_where_none_needs_them_too(library, flaky, crashes):
    def outcome(asked):
        first_try = agent.calls.count(agent.calls[-1]) == 1
        if first_try and asked["dose"] in flaky and int(asked["task"]["id"]) % 3 == 0:
            raise TimeoutError("it loops")
        return Outcome(True, 100)

    agent = Agent(outcome)
    curated = calibrate(library, agent, singles(24)).verdict.doses["curated"]
    assert (curated.crashes, curated.own.passes) == (crashes, 24 - crashes)


@pytest.mark.slow
@pytest.mark.parametrize("length", [2, 14, 10_000])
def test_an_outage_during_one_doses_turn_is_never_scored(library, length):
    def outcome(asked):
        if 30 < len(agent.calls) <= 30 + length:
            raise RuntimeError("the provider is down")
        return Outcome(True, 100)

    agent = Agent(outcome)
    result = calibrate(library, agent, singles(24))
    assert bool(result.incomplete) == (length > 100)
    assert False not in {episode.success for episode in library.episodes()}


def test_an_agent_that_names_an_outage_is_believed(library):
    def outcome(asked):
        if (asked["task"]["id"], asked["dose"]) == ("1", "full"):
            raise ConnectionError("refused")
        return Outcome(True, 100)

    assert "refused" in calibrate(library, Agent(outcome), singles(4)).incomplete


def test_tasks_may_be_a_file_or_mappings_and_the_test_split_is_spared(library, tmp_path, caplog):
    lines = [{"id": s, "instruction": REFUND, "split": s} for s in ("dev", " DEV ", "test")]
    path = tmp_path / "tasks.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)))
    given, agent = {"model": "gpt-4.1", "library": library.folder}, Agent()
    assert memdose.calibrate(path, agent, **given) == memdose.calibrate(lines, agent, **given)
    assert {(e.task_id, e.split) for e in library.episodes()} == {("dev", "dev"), (" DEV ", "dev")}
    assert "test split" in caplog.text
    memdose.calibrate(lines[2:], agent, **given)
    assert "no longer an unbiased test" in caplog.text
    with pytest.raises(memdose.InputError, match=r"tasks\[0\]"):
        memdose.calibrate(["refund"], agent, **given)


def test_model_arguments_reach_the_agent_and_are_recorded(library):
    agent = Agent(lambda asked: Outcome("model_args" in asked))
    for args, tgc in ((None, 0), ({"reasoning_effort": "low"}, 100)):
        given = {"model": "gpt-4.1", "library": library.folder, "model_args": args}
        assert memdose.calibrate(singles(1), agent, **given).doses["none"].own.tgc == tgc
    assert library.prescriptions()[0].evidence["model_args"] == args


@pytest.mark.parametrize("task", [Task("new", "seen"), Task("seen_1", "new"), Task("far_2", "far")])
@pytest.mark.slow
def test_mined_scenarios_are_refused_unless_allowed_and_then_marked(library, task):
    agent, tasks = Agent(), [task, *refunds(2)]
    with pytest.raises(memdose.InputError, match="mined from"):
        calibrate(library, agent, tasks)
    assert not agent.calls
    assert calibrate(library, agent, tasks, allow_overlap=True).prescription.contaminated


def test_only_two_named_environments_are_known_to_differ(library):
    tasks = [Task("a", "seen"), Task("b", "far")]
    assert mined_among(library, "appworld", tasks) == ["seen"]
    assert mined_among(library, "tau", tasks) == ["far", "seen"]


@pytest.mark.slow
def test_what_cannot_work_is_refused_before_any_episode(library):
    agent = Agent()
    with pytest.raises(memdose.InputError, match="context"):
        calibrate(library, agent, refunds(3), context=20)
    with pytest.raises(memdose.InputError, match="--confirm"):
        calibrate(library, agent, refunds(3), confirm_on=refunds(1))
    before, draft = library.begin_change()
    draft.entries.clear()
    library.commit(before, draft, "emptied")
    with pytest.raises(memdose.InputError, match="no deliverable guidelines"):
        calibrate(library, agent, refunds(3))
    assert not agent.calls


def test_rungs_of_the_ladder_that_show_the_same_text_run_once(library):
    agent = Agent()
    verdict = calibrate(
        library, agent, refunds(4), rule=CalibrationSettings(doses=dose_names(search=True))
    ).verdict
    assert len(verdict.doses) == 6
    assert len(agent.calls) == verdict.episodes == 36
    assert verdict.doses["curated"].same_as == verdict.dose == "curated:core=0,top=1"


@pytest.mark.slow
def test_uses_of_the_test_split_are_counted_but_a_resume_is_not_one(library):
    def uses(dose):
        plan = {
            "rule": CalibrationSettings(doses=dose_names([dose])),
            "confirm_on": refunds(3, "test"),
        }
        return calibrate(library, Agent(), refunds(8), **plan).confirmation.uses

    assert [uses("curated"), uses("curated"), uses("full")] == [1, 1, 2]
    again = calibrate(
        library, Agent(), refunds(8), rule=CalibrationSettings(doses=("none", "full"))
    )
    assert again.prescription.evidence["confirmation"]["uses"] == 2
