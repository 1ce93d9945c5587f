"""Libraries for the report's tests: mined from the sample runs, measured with a scripted agent."""

import random
from pathlib import Path

from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.llm.settings import ModelSettings, Price
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.records import Episode
from memdose_dosing.records import Task
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.calibrate import calibrate_model
from memdose_eval.experiments.plan import Plan

ROOT = Path(__file__).parents[2]
SAMPLE_RUNS = ROOT / "data" / "sample-runs.jsonl"


def mine_sample(store):
    mine(store, read_runs([str(SAMPLE_RUNS)], ReadOptions(), ReadReport()))


def tasks(split="dev", scenarios=20, mark="s"):
    return [
        Task(
            f"{mark}{split}{s}_{v}",
            f"{mark}{split}{s}",
            f"Use set_country on {mark}{s}",
            split=split,
            difficulty=s % 3,
        )
        for s in range(scenarios)
        for v in range(3)
    ]


def scripted(request):
    """No model: guidelines fix many tasks and break a few, by construction."""
    chance = random.Random(request["task"]["id"]).random()
    dosed = bool(request["guidelines"])
    extra = len(request["guidelines"])
    return {
        "success": 0.05 < chance < 0.9 if dosed else chance < 0.35,
        "tokens": {"input": 2000 + extra, "cached": 1200 + extra // 2, "output": 100},
        "messages": [{"role": "user", "content": request["task"]["instruction"]}],
    }


def calibrate(store, model="scripted", on=None, environment=None, agent=scripted, **plan):
    own = FunctionEnvironment(agent, ModelSettings(model, price=Price(2, 8, 0.5), context=10**6))
    own.name = environment or own.name
    runner = Runner(own, model, store)
    return calibrate_model(runner, store, pack_library(store), on or tasks(), Plan(**plan))


def save(store, **fields):
    fields = {"environment": "command", "model": "m", "split": "dev", "dose": "none"} | fields
    fields = {"task_id": "t", "success": True, "fingerprint": "first"} | fields
    key = repr(sorted(fields.items()))
    episode = Episode(key=key, input_key=key, **{"scenario": fields["task_id"]} | fields)
    store.save_episode(episode)
