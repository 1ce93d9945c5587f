"""SIMULATED production traffic, for the live comparison."""

import numpy as np

from memdose_distill.records import Run
from memdose_eval.experiments.live import compare_live


def traffic(count, without, with_dose, holdout=0.5, seed=0, day=1, model="m", pack="p"):
    """The dose takes 20% more tokens."""
    rng = np.random.default_rng([seed, day])
    held = rng.random(count) < holdout
    passed = rng.random(count) < np.where(held, without, with_dose)
    tokens = rng.lognormal(7, 0.5, count) * np.where(held, 1, 1.2)
    return [
        Run(
            **dict.fromkeys(("id", "task_id", "scenario", "task"), f"{model}{pack}{day}-{n}"),
            steps=(),
            model=model,
            pack=pack,
            dose="none" if held[n] else "curated",
            success=bool(passed[n]),
            tokens=int(tokens[n]),
            time=f"2026-01-{day:02}T09:00:00Z",
        )
        for n in range(count)
    ]


def ever_proven(runs, every=50):
    looks = range(every, len(runs) + 1, every)
    return any(compare_live(runs[:seen])[0].gain_proven for seen in looks)
