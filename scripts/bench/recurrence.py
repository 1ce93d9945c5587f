"""Do guidelines of higher confidence recur more? Mine half of the tasks and look in the rest."""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from scipy.stats import spearmanr

from distill.calls.templates import error_template
from distill.consolidation.confidence import confidence
from distill.miners.evidence.mine import mine_evidence
from distill.readers.options import ReadOptions, ReadReport
from distill.readers.read import read_runs
from distill.run import Run


def errors(run: Run, positions: Sequence[int] | None = None) -> set[str]:
    steps = run.steps if positions is None else [run.steps[position] for position in positions]
    return {error_template(step.text) for step in steps if step.error}


def split_once(runs: Sequence[Run], seed: int) -> Iterator[tuple[float, int]]:
    """Each guideline's confidence, and the unseen scenarios that meet an error that it cites."""
    scenarios = sorted({run.scenario_key for run in runs})
    seen = set(random.Random(seed).sample(scenarios, len(scenarios) // 2))
    mined = {run.id: run for run in runs if run.scenario_key in seen}
    unseen = [(run.scenario_key, errors(run)) for run in runs if run.id not in mined]
    for lesson in mine_evidence(mined.values):
        cited = set().union(*(errors(mined[c.run], c.steps) for c in lesson.citations))
        support, against = (
            len({mined[citation.run].scenario_key for citation in citations})
            for citations in (lesson.citations, lesson.against)
        )
        if cited:
            yield confidence(support, against), len({key for key, met in unseen if met & cited})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="logs in any format that memdose reads")
    parser.add_argument("--splits", type=int, default=40)
    options = parser.parse_args()
    runs = list(read_runs(options.paths, ReadOptions(), ReadReport()))
    rows = [row for seed in range(options.splits) for row in split_once(runs, seed)]
    bands: dict[float, list[int]] = defaultdict(list)
    for value, recurrences in rows:
        bands[round(value, 2)].append(recurrences)
    print("confidence  guidelines  recurred  unseen scenarios (mean)")
    for value, counts in sorted(bands.items()):
        share, mean = sum(map(bool, counts)) / len(counts), sum(counts) / len(counts)
        print(f"{value:10.2f}  {len(counts):10}  {share:8.0%}  {mean:8.2f}")
    if len(bands) > 1:
        # The splits share their tasks, so a p-value over these rows would mean nothing.
        print(f"Spearman's rank correlation: {spearmanr(*zip(*rows, strict=True))[0]:.2f}")


if __name__ == "__main__":
    main()
