"""Simulated models with a known right dose, for testing the rule. No real model is involved."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from memdose_dosing.records import Outcome, Task

DOSES = ("none", "curated", "full")
TOKENS = (110_000, 116_000, 166_000)
MODELS = {
    "selective": (39.9, 56.0, 48.0),
    "headroom": (79.8, 82.0, 89.3),
    "saturated": (87.5, 87.5, 87.5),
    "harmed": (45.0, 44.0, 33.0),
    "floor": (2.0, 2.0, 2.0),
}


@dataclass(frozen=True)
class World:
    """How outcomes come about. Spreads are standard deviations in log odds."""

    scenario: float = 3.0
    variant: float = 1.2
    effect: float = 0.5
    """Of a dose's effect from one scenario to the next."""
    shared_luck: float = 0.0
    """The chance that an episode's luck is the task's own, the same under every dose."""
    scenario_luck: float = 0.0
    """The chance that a scenario's variants all have the same luck under one dose."""
    credit: str = ""
    """Partial credit for a failure: by how `near` it came, at `random`, or `biased` to memory."""
    token_noise: float = 0.0
    uneven: bool = False


WORLDS = {
    "base": World(),
    "deterministic": World(scenario=1.8, shared_luck=0.85, token_noise=0.1),
    "near-credit": World(credit="near", token_noise=0.3),
    "random-credit": World(scenario=2.5, effect=0.7, credit="random", token_noise=0.3),
    "biased-credit": World(credit="biased"),
    "noisy": World(scenario=1.5, variant=0.7, token_noise=0.3),
    "clustered": World(effect=1.0, scenario_luck=0.5, uneven=True),
}


def right_dose(rates, margin=3.0):
    return next(d for d, rate in zip(DOSES, rates, strict=True) if rate >= max(rates) - margin)


def simulate(world, rates, seed, scenarios=56):
    """Tasks drawn from a population where the doses' TGC is `rates`, and a `run` for them."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3, 6], scenarios) if world.uneven else np.full(scenarios, 3)
    of = np.repeat(np.arange(scenarios), sizes)
    count, shape = len(of), (len(of), len(DOSES))
    spread = float(np.sqrt(world.scenario**2 + world.variant**2 + world.effect**2))
    ease = (
        np.array([_intercept(rate / 100, spread) for rate in rates])
        + rng.normal(0, world.scenario, (scenarios, 1))[of]
        + rng.normal(0, world.variant, (count, 1))
        + rng.normal(0, world.effect, (scenarios, len(DOSES)))[of]
    )
    luck = rng.logistic(size=shape)
    together = (rng.random((scenarios, 1)) < world.scenario_luck)[of]
    luck = np.where(together, rng.logistic(size=(scenarios, len(DOSES)))[of], luck)
    luck = np.where(rng.random(shape) < world.shared_luck, rng.logistic(size=(count, 1)), luck)
    passed = ease + luck > 0
    near = 1.6 * expit((ease + luck) / 2)
    credit = {
        "": np.full(shape, None),
        "near": np.where(passed, 1.0, near),
        "random": np.where(passed, 1.0, 0.8 * rng.random(shape)),
        "biased": np.where(passed, 1.0, near * 0.7 + [0.0, 0.2, 0.3]),
    }[world.credit].tolist()
    length = rng.lognormal(0, 0.4, (count, 1)) * rng.lognormal(0, world.token_noise, shape)
    tokens, passes = (length * TOKENS).astype(int).tolist(), passed.tolist()

    def run(task, dose):
        row, column = int(task.id), DOSES.index(dose)
        return Outcome(passes[row][column], tokens[row][column], credit[row][column])

    return [Task(str(row), f"s{scenario}") for row, scenario in enumerate(of)], run


@cache
def _intercept(rate, spread):
    points, weights = np.polynomial.hermite_e.hermegauss(61)
    low, high = -30.0, 30.0
    for _ in range(40):
        middle = (low + high) / 2
        below = expit(middle + spread * points) @ weights / weights.sum() < rate
        low, high = (middle, high) if below else (low, middle)
    return low
