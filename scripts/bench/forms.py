"""How the dose rule does among prose, checks and their mixture, on SIMULATED models.

python scripts/bench/forms.py [--runs 200]
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose import choose_dose
from memdose.cli.console import table
from tests.support.simulated_forms import TOKENS, right_dose, simulate_forms

WORLDS = {
    "nothing helps": lambda rng: (0, 0),
    "prose helps": lambda rng: (1, 0),
    "checks help": lambda rng: (0, 1),
    "both help": lambda rng: (0.8, 0.8),
    "checks harm": lambda rng: (1, -1),
    "random effects": lambda rng: rng.normal(0.2, 0.45, 2),
}
"""The effects of prose and of checks, in log odds. One of 1 is about 14 points."""


def one_run(world, seed):
    tasks, run, rates = simulate_forms(seed, *world(np.random.default_rng([seed, 1])))
    verdict = choose_dose(tasks, run, TOKENS, seed=seed)
    wrong = verdict.dose != right_dose(rates)
    proven = [dose for dose, r in verdict.doses.items() if r.versus and r.versus.gain_proven]
    return {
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
    runs, rows = parser.parse_args().runs, []
    for name, world in WORLDS.items():
        results = [one_run(world, seed) for seed in range(runs)]
        columns = [[r[key] for r in results if r[key] is not None] for key in results[0]]
        rows.append([name, *(f"{fmean(column):.1f}" if column else "-" for column in columns)])
    print(table(["world", *results[0]], rows))
