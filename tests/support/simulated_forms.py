"""Simulated models that gain from prose, checks, both or neither. No real model is involved."""

import numpy as np
from scipy.special import expit

from memdose_dosing.records import Outcome, Task

TOKENS = {
    "none": 100,
    "none:checks=on": 104,
    "curated": 110,
    "curated:checks=on": 114,
    "full": 150,
}
"""The doses that `calibrate` tries for a pack with checks, from the cheapest."""
_SPREAD = np.hypot(2.0, 1.0)


def simulate_forms(seed, prose, checks, scenarios=56):
    """Return tasks, a `run` for them, and each dose's true pass rate. Effects are log odds."""
    rng = np.random.default_rng(seed)
    effects = np.array([0, checks, prose, prose + checks, prose / 2])
    of = np.repeat(np.arange(scenarios), 3)
    ease = rng.normal(0, 2.0, scenarios)[of] + rng.normal(0, 1.0, len(of))
    luck = rng.logistic(size=(len(of), len(TOKENS)))
    passed = (ease[:, None] + effects + luck > 0).tolist()
    points, weights = np.polynomial.hermite_e.hermegauss(61)
    rates = 100 * expit(effects[:, None] + _SPREAD * points) @ weights / weights.sum()

    def run(task, dose):
        return Outcome(passed[int(task.id)][list(TOKENS).index(dose)], TOKENS[dose])

    tasks = [Task(str(number), f"s{scenario}") for number, scenario in enumerate(of)]
    return tasks, run, dict(zip(TOKENS, rates.tolist(), strict=True))


def right_dose(rates, margin=3.0):
    return next(dose for dose, rate in rates.items() if rate >= max(rates.values()) - margin)
