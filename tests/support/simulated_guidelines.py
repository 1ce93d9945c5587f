"""Simulated episodes under guidelines with planted effects. No real model is involved."""

import numpy as np
from scipy.special import expit

from memdose_dosing.records import Task
from memdose_eval.experiments.credit import Observation, draw_masks

PLANTED = {"help-1": 1.6, "help-2": 1.6, "harm-1": -1.6, "harm-2": -1.6, "slight": 0.4}
"""Log odds. Every other guideline is idle."""


def observe(seed, planted=PLANTED, idle=25, scenarios=56, trials=2, deterministic=False):
    """Observations, and each guideline's true effect in TGC points on these tasks and masks."""
    rng = np.random.default_rng(seed)
    ids = [*planted, *(f"idle-{n}" for n in range(idle))]
    tasks = [Task(f"{s}_{v}", str(s)) for s in range(scenarios) for v in range(3)]
    masks = draw_masks(ids, tasks, trials, seed)
    scenario = np.repeat(np.arange(scenarios), 3 * trials)
    task = np.repeat(np.arange(len(tasks)), trials)
    shown = np.array([[id in mask.shown for id in ids] for mask in masks])
    sizes = np.array([planted.get(id, 0.0) for id in ids])
    # An effect is anything from nothing to double, by scenario.
    effects = (sizes * rng.uniform(0, 2, (scenarios, len(ids))))[scenario]
    ease = rng.normal(0, 1.8, scenarios)[scenario] + rng.normal(0, 0.7, len(tasks))[task]
    ease = ease + (effects * shown).sum(axis=1)
    luck = rng.logistic(size=len(tasks))[task] if deterministic else rng.logistic(size=len(masks))
    without = ease[:, None] - effects * shown
    truth = 100 * (expit(without + effects) - expit(without)).mean(axis=0)
    passed = (ease + luck > 0).tolist()
    observations = [Observation(mask, won) for mask, won in zip(masks, passed, strict=True)]
    return observations, dict(zip(ids, truth.tolist(), strict=True))
