"""The order of the tasks, and where each round ends.

The end of a round is a *look* at the data. Each look is another chance of a false proof, so
intervals are widened for the number of looks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from memdose_dosing.calibration import thresholds
from memdose_dosing.calibration.comparison import by_scenario
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.records import Task
from memdose_dosing.storage import digest

Row = Sequence[Task]
"""What gets one score under a dose: a task for TGC, and a whole scenario for SGC."""


@dataclass(frozen=True, slots=True)
class Schedule:
    """The order of the work, which is the same for every dose."""

    scenarios: Sequence[Sequence[Task]]
    """In an order that only their names and the seed decide, so that more can be added."""
    rows: Sequence[Row]
    """In the order that every dose takes them."""
    looks: tuple[int, ...]
    """After how many rows to look. Past the last row, the count goes on into repeats."""
    rows_for_sgc: int
    """After how many rows some scenarios have had all their variants."""


def make_schedule(tasks: Sequence[Task], settings: CalibrationSettings) -> Schedule:
    """Shuffle the tasks by the seed in `settings`, and divide them into rounds."""

    def position(*names: str) -> float:
        return int(digest(settings.seed, *names)[:12], 16) / 16**12

    groups = sorted((position(name), name, each) for name, each in by_scenario(tasks).items())
    scenarios = [sorted(each, key=lambda task: position("task", task.id)) for *_, each in groups]
    rows: Sequence[Row] = scenarios
    rows_for_sgc = 0
    if settings.metric == "tgc":
        order, rows_for_sgc = _interleave(scenarios, [start for start, *_ in groups])
        rows = [[task] for task in order]
    return Schedule(scenarios, rows, _looks(rows, settings.trials), rows_for_sgc)


def _interleave(
    scenarios: Sequence[Sequence[Task]], starts: Sequence[float]
) -> tuple[list[Task], int]:
    """Order the tasks, and count how many must run before some scenarios are complete.

    A new scenario says more than another variant, so each scenario's variants are evenly spaced.
    A scenario twice as large comes up twice as often, which makes any beginning of the order a
    fair sample of the tasks.
    """
    places = {
        task.id: (number + start) / len(variants)
        for variants, start in zip(scenarios, starts, strict=True)
        for number, task in enumerate(variants)
    }
    order = sorted(chain(*scenarios), key=lambda task: places[task.id])
    early = order[: min(len(scenarios), thresholds.SGC_AFTER_TASKS)]
    taken, finishing = {task.id for task in early}, list[Task]()
    for variants in scenarios[: thresholds.MIN_SCENARIOS]:
        rest = [task for task in variants if task.id not in taken]
        if len(finishing) + len(rest) > thresholds.MAX_TASKS_FOR_SGC:
            break
        finishing += rest
    taken |= {task.id for task in finishing}
    later = [task for task in order if task.id not in taken]
    return [*early, *finishing, *later], len(taken) if len(order) > len(scenarios) else 0


def _looks(rows: Sequence[Row], trials: int) -> tuple[int, ...]:
    count, first, tasks, scenarios = len(rows), 0, 0, set[str]()
    while first < count and (
        tasks < thresholds.MIN_FIRST_ROUND_TASKS or len(scenarios) < thresholds.MIN_SCENARIOS
    ):
        tasks += len(rows[first])
        scenarios.add(rows[first][0].scenario)
        first += 1
    looks = [first]
    while looks[-1] < count * trials:
        end_of_pass = (looks[-1] // count + 1) * count
        following = max(looks[-1] + 2, round(looks[-1] * thresholds.ROUND_GROWTH))
        looks.append(end_of_pass if following * 1.05 + 1 >= end_of_pass else following)
    return tuple(looks)


@cache
def tail_at_each_look(looks: tuple[int, ...], tail: float) -> float:
    """Return the tail for one look that gives `tail` over all of them (Pocock's boundary)."""
    if len(looks) == 1:
        return tail
    low, high = -float(ndtri(tail)), -float(ndtri(tail / len(looks)))
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if _crossing_chance(looks, middle) > tail else (low, middle)
    return float(ndtr(-high))


def _crossing_chance(looks: tuple[int, ...], bound: float) -> float:
    """Return the chance that a random walk's z score passes `bound` at some look."""
    edges = np.linspace(-5.0, bound, 121)
    middles = (edges[:-1] + edges[1:]) / 2
    edges[0] = -np.inf
    below = np.diff(ndtr(edges))
    for before, after in pairwise(looks):
        kept = math.sqrt(before / after)
        below = (
            np.diff(ndtr((edges[:, None] - kept * middles) / math.sqrt(1 - kept**2)), axis=0)
            @ below
        )
    return 1 - float(below.sum())
