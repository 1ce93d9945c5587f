"""With scripted agents, in this process where that tests the same."""

import json
import shlex
import sys
import threading

import pytest

from memdose_distill.library.store import Store
from memdose_distill.llm.errors import ModelError, ProviderDown
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.progress import Progress
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline, Task
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.jobs import make_jobs
from memdose_eval.episodes.metrics import score
from memdose_eval.episodes.protocol import EpisodeError
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.credit import credit, masked_jobs

TASKS = [Task(str(n), instruction="Do it", split="dev") for n in range(40)]
PACK = build_pack([Guideline(id="g1", text="Give amounts in cents.")], embedder=None)


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path / ".memdose", create=True) as opened:
        yield opened


def runner_for(agent, store):
    return Runner(FunctionEnvironment(agent, ModelSettings("m", concurrency=1)), "m", store)


def jobs(dose="none", tasks=TASKS):
    return make_jobs(PACK, "m", dose, tasks)


def test_an_agent_whose_provider_goes_down_midway_stops_the_job(store):
    runner = runner_for(lambda asked: {"success": int(asked["task"]["id"]) < 3 or None}, store)
    with pytest.raises(ProviderDown, match="12 episodes in a row"):
        runner.run(jobs())
    assert runner.launched == len(store.episodes()) < len(TASKS)


def test_broken_tasks_at_the_start_do_not_block_the_rest_for_ever(store):
    def agent(asked):
        return {"success": int(asked["task"]["id"]) >= 6 or None}

    with pytest.raises(ProviderDown):
        runner_for(agent, store).run(jobs())
    assert score(runner_for(agent, store).run(jobs())).episodes == 34


def test_a_cost_alone_leaves_the_tokens_unknown(store):
    episodes = runner_for(lambda asked: {"success": True, "cost": 0.5}, store).run(jobs()[:2])
    assert (score(episodes).tokens_per_task, score(episodes).cost_per_task) == (None, 0.5)
    assert episodes[0].outcome().tokens is None


def test_an_estimate_goes_by_the_same_dose(store):
    runner = runner_for(
        lambda a: {"success": True, "tokens": 900 if a["guidelines"] else 90}, store
    )
    runner.run([*jobs("none")[:5], jobs("full")[0]])
    assert [runner.estimate(jobs(d)[-1:]).tokens for d in ("none", "full")] == [90, 900]


def test_credit_gets_stricter_with_each_try_and_identical_repeats_add_nothing(store):
    def agent(asked):
        return {"success": "cents" in asked["guidelines"] and int(asked["task"]["id"]) < 5}

    def tried(trials):
        masks, masked = zip(*masked_jobs(PACK, "m", "full", TASKS[:8], trials, 0), strict=True)
        (effect,), fdr = credit(store, "m", masks, runner_for(agent, store).run(masked, True))
        return fdr, (effect.effect, effect.interval, effect.p_value, effect.verdict)

    rates, effects = zip(*map(tried, (2, 2, 4, 10, 2)), strict=True)
    assert rates == pytest.approx([0.05, 0.05, 0.05 / 4, 0.05 / 9, 0.05])
    assert len(set(effects)) == 1 and effects[0][-1] == "undecided"


def test_a_stopped_run_gives_what_finished_and_a_later_price_applies(cli, tmp_path):
    lines = [json.dumps({"id": n, "instruction": "Do it"}) for n in range(6)]
    (tmp_path / "tasks.jsonl").write_text("\n".join(lines))
    result = json.dumps({"success": True, "tokens": {"input": 900_000, "output": 100_000}})
    agent = shlex.join([sys.executable, "-S", "-c", f"print({result!r})"])
    run = "run", "--env", "command", "--tasks", "tasks.jsonl", "--command", agent
    run += "--model", "sim", "--split", "dev"

    assert cli(*run, "--limit", 1, "--json").json["cost_per_task"] is None
    done = cli(*run, "--price", "1,1", "--budget", 3.5, "--json", code=1).json

    assert (done["episodes"], done["planned"], done["resumed"], done["tgc"]) == (3, 6, 1, 100)
    assert done["cost_per_task"] == 1 and "budget" in done["stopped"]


@pytest.mark.parametrize("failure", [EpisodeError, ModelError])
def test_an_episode_that_an_interruption_cuts_off_keeps_its_paid_replies(store, failure):
    under_way, closed, notes, threads = threading.Event(), threading.Event(), [], []

    class CutOff(FunctionEnvironment):
        def attempt(self, request):
            if request.job.task is TASKS[0]:
                under_way.wait()
                return super().attempt(request)
            store.save_paid("first step", "a reply", [request.key])
            threads.append(threading.current_thread())
            under_way.set()
            closed.wait()
            raise failure("It was shut down.")

    class CtrlC(Progress):
        note = staticmethod(notes.append)

        def advance(self, units=1):
            raise KeyboardInterrupt

    environment = CutOff(lambda asked: {"success": True}, ModelSettings("m", concurrency=2))
    with pytest.raises(KeyboardInterrupt):
        Runner(environment, "m", store, CtrlC()).run(jobs()[:2])
    closed.set()
    threads[0].join()

    assert (store.paid("first step"), notes) == ("a reply", [])
    assert [episode.success for episode in store.episodes()] == [True]


def test_each_slot_of_a_local_model_gets_one_stretch_of_the_batch(store):
    started, together = [], threading.Barrier(2, timeout=30)
    tasks = [Task(f"t{number}") for number in range(8)]

    def agent(request):
        started.append(request["task"]["id"])
        together.wait()
        return {"success": True}

    runner = runner_for(agent, store)
    runner.environment.concurrency, runner.environment.costs_only_time = 2, True
    runner.run(jobs(tasks=tasks))

    pairs = [sorted(started[n : n + 2]) for n in range(0, 8, 2)]
    assert pairs == [["t0", "t4"], ["t1", "t5"], ["t2", "t6"], ["t3", "t7"]]
