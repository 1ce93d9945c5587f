"""The worlds in which the calibration rule is judged, and which of them it may be tuned on.

A world deals a `Case`: tasks, their outcomes under each dose, and each dose's true TGC. SIMULATED
worlds draw them from `tests/support/simulated_models.py`. REPLAYED worlds draw scenarios, with
replacement, from real results whose arms stand for the doses; the truth is the whole file's score.
"""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import permutations
from pathlib import Path

import numpy as np

from memdose_dosing.records import Outcome, Task
from tests.support.simulated_models import DOSES, MODELS, TOKENS, WORLDS, simulate

PAIRED = Path(os.environ.get("MEMDOSE_SAMPLES", "samples")) / "paired-results"
PRACTICE = Path(__file__).resolve().parents[2] / "eval/results/practice"
TUNING_ARMS = {"claude-2_all", "gpt-3.5_domains", "gpt-4_all", "mistral-8x7B_all"}


@dataclass(frozen=True)
class Case:
    tasks: list[Task]
    run: Callable[[Task, str], Outcome]
    rates: tuple[float, ...]
    by_cost: tuple[int, ...] = (0, 1, 2)


def five_models(noise, seed, scenarios):
    rates = list(MODELS.values())[seed % len(MODELS)]
    return Case(*simulate(WORLDS[noise], rates, seed, scenarios), rates)


def gaps(noise, mean, spread, seed, scenarios):
    rng = np.random.default_rng([seed, 1])
    rates = rng.uniform(15, 85) + np.array([0, *rng.normal(mean, spread, 2)])
    rates = tuple(
        (np.round(2 * rates) / 2).clip(1, 99) + np.array([0, 0.01, -0.01]) * np.sign(spread)
    )
    return Case(*simulate(WORLDS[noise], rates, seed, scenarios), rates)


def cheaper(loss, saving, seed, scenarios):
    """`curated` shortens the work, and scores `loss` points lower; `full` scores as `none` does."""
    rates = (60.0, 60.0 - loss, 60.0)
    tasks, run = simulate(replace(WORLDS["base"], token_noise=0.3), rates, seed, scenarios)
    scale = {"curated": (1 - saving) * TOKENS[0] / TOKENS[1]}

    def priced(task, dose):
        outcome = run(task, dose)
        return replace(outcome, tokens=int(outcome.tokens * scale.get(dose, 1)))

    return Case(tasks, priced, rates, (1, 0, 2))


def replay(tables, variants, seed, scenarios):
    """A table is a list of scenarios, each an array of tasks by doses that holds pass rates."""
    rng = np.random.default_rng([seed, 2])
    table = tables()[rng.integers(len(tables()))]
    if variants == 1:  # as many tasks as elsewhere, each a scenario of its own
        scenarios *= 3
    drawn = [table[i] for i in rng.integers(len(table), size=scenarios)]
    chances = np.concatenate([each[rng.permutation(len(each))[:variants]] for each in drawn])
    passed = (rng.random(chances.shape) < chances).tolist()

    def run(task, dose):
        column = DOSES.index(dose)
        return Outcome(passed[int(task.id)][column], TOKENS[column])

    tasks = [Task(str(row), f"s{row // variants}") for row in range(len(passed))]
    return Case(tasks, run, tuple(100 * np.mean([each.mean(axis=0) for each in table], axis=0)))


def _tables(rows, arm, triples):
    passes = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        passes[row["scenario"]][row["task_id"]][row[arm]] = float(row["success"])
    return [
        [
            np.array([[task[a] for a in triple] for task in each.values()])
            for each in passes.values()
        ]
        for triple in triples
    ]


def _read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@cache
def workbench(tuning):
    rows = _read(PAIRED / "workbench.csv")
    arms = {row["arm"] for row in rows}
    triples = permutations(sorted(arms), 3)
    return _tables(rows, "arm", [t for t in triples if TUNING_ARMS.issuperset(t) == tuning])


@cache
def practice():
    files = sorted(PRACTICE.glob("*/episodes.csv"))
    return [table for file in files for table in _tables(_read(file), "dose", [DOSES])]


@cache
def airline(identical):
    """tau2's airline tasks have four trials each, of which an episode is one, drawn at random."""
    rates = np.array(
        [
            [
                np.mean([trial["success"] for trial in task["trials"]])
                for task in sorted(
                    json.loads(file.read_text())["results"], key=lambda t: t["task_id"]
                )
            ]
            for file in sorted(PAIRED.glob("ace_*.json"))
        ]
    ).T
    triples = [(arm,) * 3 for arm in range(3)] if identical else permutations(range(3))
    return [list(rates[:, None, list(triple)]) for triple in triples]


TUNING = {
    "five models": partial(five_models, "base"),
    "random gaps": partial(gaps, "base", 3, 6),
    "identical arms": partial(gaps, "base", 0, 0),
    "WorkBench, four arms": partial(replay, partial(workbench, True), 3),
}
"""The rule's constants are to be chosen on these."""

PUT_ASIDE = {
    "random gaps, noisy": partial(gaps, "noisy", 3, 6),
    "random gaps, clustered": partial(gaps, "clustered", 3, 6),
    "random gaps, deterministic": partial(gaps, "deterministic", 3, 6),
    "random gaps, biased credit": partial(gaps, "biased-credit", 3, 6),
    "random losses": partial(gaps, "base", -3, 6),
    "wide gaps": partial(gaps, "base", 0, 12),
    "identical arms, clustered": partial(gaps, "clustered", 0, 0),
    "as good, 15% cheaper": partial(cheaper, 0, 0.15),
    "8 worse, 30% cheaper": partial(cheaper, 8, 0.3),
    "WorkBench, other arms": partial(replay, partial(workbench, False), 3),
    "WorkBench, single tasks": partial(replay, partial(workbench, False), 1),
    "tau2 airline": partial(replay, partial(airline, False), 1),
    "tau2 airline, identical arms": partial(replay, partial(airline, True), 1),
    "practice set": partial(replay, practice, 3),
}
