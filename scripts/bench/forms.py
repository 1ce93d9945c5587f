"""How the dose rule does among prose, checks, examples and their mixtures, on SIMULATED models.

python scripts/bench/forms.py [--runs 200] [--examples]
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose import choose_dose
from memdose.cli.console import table
from tests.support.simulated_forms import right_dose, simulate_forms

WORLDS = {
    "nothing helps": lambda rng: (0, 0),
    "prose helps": lambda rng: (1, 0),
    "checks help": lambda rng: (0, 1),
    "both help": lambda rng: (0.8, 0.8),
    "checks harm": lambda rng: (1, -1),
    "random effects": lambda rng: rng.normal(0.2, 0.45, 2),
}
"""The effects of prose and of checks, in log odds. One of 1 is about 14 points."""
EXAMPLE_WORLDS = {
    "nothing helps": lambda rng: (0, 0, 0),
    "prose helps": lambda rng: (1, 0, 0),
    "examples help": lambda rng: (0, 0, 1),
    "all help": lambda rng: (0.6, 0.6, 0.6),
    "examples harm": lambda rng: (1, 0, -1),
    "random effects": lambda rng: rng.normal(0.2, 0.45, 3),
}
"""The same for a pack that also has examples, whose effect comes third."""


def one_run(world, seed):
    tasks, run, rates = simulate_forms(seed, *world(np.random.default_rng([seed, 1])))
    verdict = choose_dose(tasks, run, list(rates), seed=seed)
    wrong = verdict.dose != right_dose(rates)
    proven = [dose for dose, r in verdict.doses.items() if r.versus and r.versus.gain_proven]
    return {
        "episodes": verdict.episodes,
        "episodes, % of grid": 100 * verdict.episodes / verdict.grid_episodes,
        "right %": 100 * (not wrong),
        "conclusive %": 100 * verdict.conclusive,
        "of those, wrong %": 100 * wrong if verdict.conclusive else None,
        "stated %": 100 * (1 - verdict.confidence) if verdict.conclusive else None,
        "false proof %": 100 * any(rates[dose] <= rates["none"] for dose in proven),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--examples", action="store_true", help="try seven doses, and not five")
    options, rows = parser.parse_args(), []
    for name, world in (EXAMPLE_WORLDS if options.examples else WORLDS).items():
        results = [one_run(world, seed) for seed in range(options.runs)]
        columns = [[r[key] for r in results if r[key] is not None] for key in results[0]]
        rows.append([name, *(f"{fmean(column):.1f}" if column else "-" for column in columns)])
    print(table(["world", *results[0]], rows))
