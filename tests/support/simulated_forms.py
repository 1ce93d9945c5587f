"""Simulated models that gain from prose, checks or examples. No real model is involved."""

import numpy as np
from scipy.special import expit

from memdose_dosing.records import Outcome, Task

TOKENS = {
    "none": 100,
    "none:checks=on": 104,
    "none:examples=2": 107,
    "curated": 110,
    "curated:checks=on": 114,
    "curated:checks=on,examples=2": 121,
    "full": 150,
}
"""The doses that `calibrate` tries for a pack with checks and examples, from the cheapest."""
_SPREAD = np.hypot(2.0, 1.0)


def simulate_forms(seed, prose, checks, examples=None, scenarios=56):
    """Return tasks, a `run` for them, and each dose's true pass rate. Effects are log odds.

    Without an effect of `examples`, the pack has none, and their two doses are left out.
    """
    rng = np.random.default_rng(seed)
    doses = [dose for dose in TOKENS if examples is not None or "examples" not in dose]
    parts = {"curated": prose, "full": prose / 2, "checks": checks, "examples": examples}
    effects = np.array([sum(parts[part] for part in parts if part in dose) for dose in doses])
    of = np.repeat(np.arange(scenarios), 3)
    ease = rng.normal(0, 2.0, scenarios)[of] + rng.normal(0, 1.0, len(of))
    luck = rng.logistic(size=(len(of), len(doses)))
    passed = (ease[:, None] + effects + luck > 0).tolist()
    points, weights = np.polynomial.hermite_e.hermegauss(61)
    rates = 100 * expit(effects[:, None] + _SPREAD * points) @ weights / weights.sum()

    def run(task, dose):
        return Outcome(passed[int(task.id)][doses.index(dose)], TOKENS[dose])

    tasks = [Task(str(number), f"s{scenario}") for number, scenario in enumerate(of)]
    return tasks, run, dict(zip(doses, rates.tolist(), strict=True))


def right_dose(rates, margin=3.0):
    return next(dose for dose, rate in rates.items() if rate >= max(rates.values()) - margin)
