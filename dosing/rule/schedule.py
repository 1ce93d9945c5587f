"""The order of the work, when the rule looks at it, and what looking often costs a proof."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from dosing.digest import digest
from dosing.rule.paired import by_scenario
from dosing.rule.settings import Rule
from dosing.task import Task

FEWEST_SCENARIOS = 8
"""Below this, nothing is dropped and no verdict is conclusive."""
_FEWEST_TASKS = 24
_GROWTH = 1.1
_SPREAD_FIRST = 64
_FOR_SGC = 16
"""After one task of each scenario, or of `_SPREAD_FIRST`, this many go to finishing a few."""

Row = Sequence[Task]
"""What gets one score under a dose: a task for TGC, and a whole scenario for SGC."""


@dataclass(frozen=True, slots=True)
class Schedule:
    scenarios: Sequence[Sequence[Task]]
    """In an order that only their names and the seed decide, so that more can be added."""
    rows: Sequence[Row]
    """In the order that every dose takes them."""
    looks: tuple[int, ...]
    """After how many rows to look. Past the last row, the count goes on into repeats."""
    with_sgc: int
    """After how many rows some scenarios are whole."""


def plan(tasks: Sequence[Task], rule: Rule) -> Schedule:
    def chance(*names: str) -> float:
        return int(digest(rule.seed, *names)[:12], 16) / 16**12

    groups = sorted((chance(name), name, each) for name, each in by_scenario(tasks).items())
    scenarios = [sorted(each, key=lambda task: chance("task", task.id)) for *_, each in groups]
    rows: Sequence[Row] = scenarios
    with_sgc = 0
    if rule.metric == "tgc":
        order, with_sgc = _spread(scenarios, [start for start, *_ in groups])
        rows = [[task] for task in order]
    return Schedule(scenarios, rows, _looks(rows, rule.trials), with_sgc)


def _spread(scenarios: Sequence[Sequence[Task]], starts: Sequence[float]) -> tuple[list[Task], int]:
    """A new scenario says more than another variant, so each one's variants are evenly spaced.

    A scenario twice as large comes up twice as often, which makes any beginning of the order a
    fair sample of the tasks.
    """
    places = {
        task.id: (number + start) / len(variants)
        for variants, start in zip(scenarios, starts, strict=True)
        for number, task in enumerate(variants)
    }
    order = sorted(chain(*scenarios), key=lambda task: places[task.id])
    early = order[: min(len(scenarios), _SPREAD_FIRST)]
    taken, finishing = {task.id for task in early}, list[Task]()
    for variants in scenarios[:FEWEST_SCENARIOS]:
        rest = [task for task in variants if task.id not in taken]
        if len(finishing) + len(rest) > _FOR_SGC:
            break
        finishing += rest
    taken |= {task.id for task in finishing}
    later = [task for task in order if task.id not in taken]
    return [*early, *finishing, *later], len(taken) if len(order) > len(scenarios) else 0


def _looks(rows: Sequence[Row], trials: int) -> tuple[int, ...]:
    count, first, tasks, scenarios = len(rows), 0, 0, set[str]()
    while first < count and (tasks < _FEWEST_TASKS or len(scenarios) < FEWEST_SCENARIOS):
        tasks += len(rows[first])
        scenarios.add(rows[first][0].scenario)
        first += 1
    looks = [first]
    while looks[-1] < count * trials:
        end_of_pass = (looks[-1] // count + 1) * count
        following = max(looks[-1] + 2, round(looks[-1] * _GROWTH))
        looks.append(end_of_pass if following * 1.05 + 1 >= end_of_pass else following)
    return tuple(looks)


@cache
def tail_at_each_look(looks: tuple[int, ...], tail: float) -> float:
    """Pocock's boundary: the level to test at so that all the looks together err `tail`."""
    if len(looks) == 1:
        return tail
    low, high = -float(ndtri(tail)), -float(ndtri(tail / len(looks)))
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if _crossing(looks, middle) > tail else (low, middle)
    return float(ndtr(-high))


def _crossing(looks: tuple[int, ...], bound: float) -> float:
    """The chance that a random walk's z score passes `bound` at some look."""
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
