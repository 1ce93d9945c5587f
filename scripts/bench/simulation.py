"""How the dose rule does in SIMULATED and REPLAYED worlds, beside a grid of as many episodes.

python scripts/bench/simulation.py [--put-aside] [--runs 300] [--scenarios 19 56] [--world NAME ...]

The replayed worlds read `paired-results` in the folder that MEMDOSE_SAMPLES names.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import fmean

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose import choose_dose
from memdose.cli.console import table
from scripts.bench.worlds import PUT_ASIDE, TUNING
from tests.support.simulated_models import DOSES

MARGIN = 3.0
GRIDS = 16
"""The grid's figures are means over this many orders of the scenarios."""


def cheapest_near_best(scores, by_cost):
    scores = np.asarray(scores)[..., by_cost]
    near = scores >= scores.max(axis=-1, keepdims=True) - MARGIN - 1e-9
    return np.array(by_cost)[near.argmax(axis=-1)]


def grid_choices(case, episodes, seed):
    """Every dose on whole scenarios, until it has had as many episodes as the rule took."""
    passed = np.array([[case.run(task, dose).success for dose in DOSES] for task in case.tasks])
    _, of = np.unique([task.scenario for task in case.tasks], return_inverse=True)
    places = np.random.default_rng([seed, 3]).random((GRIDS, of.max() + 1))[:, of]
    taken = places.argsort(axis=1, kind="stable")[:, : -(-episodes // len(DOSES))]
    return cheapest_near_best(100 * passed[taken].mean(axis=1), list(case.by_cost))


def one_run(world, seed, scenarios):
    case = world(seed, scenarios)
    verdict = choose_dose(case.tasks, case.run, seed=seed)
    rates, chosen = np.array(case.rates), DOSES.index(verdict.dose)
    right = cheapest_near_best(rates, list(case.by_cost))
    grid, gains = grid_choices(case, verdict.episodes, seed), rates - rates[0]
    versus = [verdict.doses[dose].versus for dose in DOSES]
    saturated = verdict.pattern == "saturated"
    return {
        "episodes": verdict.episodes,
        "right %": 100 * (chosen == right),
        "grid right %": 100 * np.mean(grid == right),
        "regret": rates.max() - rates[chosen],
        "grid regret": rates.max() - rates[grid].mean(),
        "conclusive %": 100 * verdict.conclusive,
        "wrong %": 100 * (chosen != right) if verdict.conclusive else None,
        "stated %": 100 * (1 - verdict.confidence) if verdict.conclusive else None,
        "saturated %": 100 * saturated,
        "hide 5 %": 100 * (gains.max() > 5) if saturated else None,
        "false proof %": 100 * any(versus[d].gain_proven and gains[d] <= 0 for d in (1, 2)),
        "false harm %": 100 * (verdict.pattern == "harmed" and gains.min() >= 0),
        "seen too high": versus[chosen].gain - gains[chosen] if chosen else None,
        "quoted too high": verdict.expected_gain - gains[chosen] if chosen else None,
    }


def means(runs):
    columns = {key: [run[key] for run in runs if run[key] is not None] for key in runs[0]}
    return {
        key: format(fmean(values), ".2f" if "regret" in key else ".1f") if values else "-"
        for key, values in columns.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300, help="for each row")
    parser.add_argument("--scenarios", type=int, nargs="+", default=[19, 56])
    parser.add_argument("--put-aside", action="store_true", help="never tune on these")
    parser.add_argument("--world", nargs="+", choices=TUNING | PUT_ASIDE)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds, rows = range(options.seed, options.seed + options.runs), {}
    for name in options.world or (PUT_ASIDE if options.put_aside else TUNING):
        for size in options.scenarios:
            runs = [one_run((TUNING | PUT_ASIDE)[name], seed, size) for seed in seeds]
            rows[name, size] = means(runs)
    print(f"SIMULATED and REPLAYED: no model is called. {options.runs} runs a row.\n")
    head = ["world", "scenarios", *next(iter(rows.values()))]
    print(table(head, [[*key, *row.values()] for key, row in rows.items()]))
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
