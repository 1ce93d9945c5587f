"""Recall and precision of the evidence miner on simulated domains."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support import planted_domains
from tests.support.evidence_runs import mine
from tests.support.planted import Domain, generate, score


def accuracy(runs: int, seeds: int, verbose: bool) -> None:
    print(f"{'domain':10} {'form':7} {'rules':>5} {'recall':>7} {'precision':>10}")
    for domain in (d for d in vars(planted_domains).values() if isinstance(d, Domain)):
        found = extra = 0
        for seed in range(seeds):
            lessons = mine(generate(domain, runs, seed))
            result = score(domain, lessons)
            found, extra = found + result.found, extra + len(result.extra)
            if verbose:
                for rule in result.missed:
                    print(f"  seed {seed} missed: {rule.kind} {rule.tool} {rule.subject}")
                for text in result.extra:
                    print(f"  seed {seed} extra: {text}")
        recall, precision = found / (seeds * len(domain.rules)), found / max(found + extra, 1)
        print(
            f"{domain.name:10} {domain.form:7} {len(domain.rules):5} {recall:7.1%} "
            f"{precision:10.1%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="runs of each domain")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--verbose", action="store_true", help="print what is missed or extra")
    options = parser.parse_args()
    accuracy(options.runs, options.seeds, options.verbose)
