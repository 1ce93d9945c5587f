"""What per-guideline credit finds among SIMULATED guidelines with planted effects.

python scripts/bench/credit.py [--runs 100]
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose.cli.console import table
from memdose_eval.experiments.credit import estimate_effects
from tests.support.simulated_guidelines import observe

CASES = {
    "56 scenarios, 2 trials": {},
    "56 scenarios, 4 trials": {"trials": 4},
    "56 scenarios, 2 trials, deterministic": {"deterministic": True},
    "20 scenarios, 4 trials": {"scenarios": 20, "trials": 4},
    "56 scenarios, 2 trials, all idle": {"planted": {}, "idle": 30},
}


def one_run(seed, case):
    observations, truth = observe(seed, **case)
    effects = estimate_effects(observations)
    decided = [e for e in effects if e.verdict != "undecided"]
    false = [e for e in decided if e.effect * truth[e.guideline] <= 0]
    large = [e for e in effects if e.guideline[:4] in ("help", "harm")]
    return (
        len(observations) / 100,
        fmean(abs(truth[e.guideline]) for e in large) / 100 if large else None,
        fmean(e in decided and e not in false for e in large) if large else None,
        len(false) / max(len(decided), 1),
        fmean(e.interval[0] <= truth[e.guideline] <= e.interval[1] for e in effects),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    print(f"SIMULATION: 30 guidelines, {runs} runs a row.\n")
    rows = []
    for name, case in CASES.items():
        columns = zip(*(one_run(seed, case) for seed in range(runs)), strict=True)
        rows.append([name, *("-" if None in c else f"{100 * fmean(c):.1f}" for c in columns)])
    head = ("episodes", "large effects, points", "found %", "false discoveries %", "coverage %")
    print(table(("", *head), rows))
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
