"""The outcomes of one calibration, and what is still needed to take a dose further."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dosing.rule.belief import ScoreTable
from dosing.rule.intervals import Floats, ratio_interval
from dosing.rule.partial_credit import blend
from dosing.rule.schedule import Row
from dosing.task import Outcome, Task

Shown = Callable[[Task, str], Hashable]
"""What a dose shows for a task. Doses that show the same share their episodes."""

_IDENTICAL_REPEATS = 20
_CHEAPER_TAIL = 0.05


@dataclass(frozen=True, slots=True)
class Request:
    task: Task
    dose: str
    trial: int


class Scoreboard:
    """Every dose goes through the rows in one order, so any two are paired on a prefix."""

    def __init__(self, rows: Sequence[Row], doses: Sequence[str], shown: Shown):
        self.rows, self.doses, self._shown = rows, doses, shown
        self.reach = dict.fromkeys(doses, 0)
        """Rows done by each dose, counting on into repeats."""
        self.arms: dict[str, dict[str, list[Outcome]]] = {dose: {} for dose in doses}
        self.outcomes: dict[Hashable, Outcome] = {}
        numbers: dict[str, int] = {}
        self._scenario = np.array([numbers.setdefault(r[0].scenario, len(numbers)) for r in rows])
        # For each row and dose, summed over its trials: passes, credit, usd, tokens.
        self._totals = np.zeros((4, len(rows), len(doses)))
        self._trials = np.zeros((len(rows), len(doses)))

    def needed(self, doses: Sequence[str], reach: int) -> list[Request]:
        """Grouped by dose, so that each one's fixed prefix stays in the provider's cache."""
        requests: dict[Hashable, Request] = {}
        for dose in doses:
            for step in range(self.reach[dose], reach):
                trial, row = divmod(step, len(self.rows))
                for task in self.rows[row]:
                    if (key := self._key(task, dose, trial)) not in self.outcomes:
                        requests.setdefault(key, Request(task, dose, trial))
        return list(requests.values())

    def record(
        self, doses: Sequence[str], reach: int, answers: Iterable[tuple[Request, Outcome]]
    ) -> None:
        self.outcomes.update((self._key(r.task, r.dose, r.trial), o) for r, o in answers)
        for dose in doses:
            steps, column = range(self.reach[dose], reach), self.doses.index(dose)
            if steps:
                cells = np.array(steps) % len(self.rows), column
                np.add.at(
                    self._totals.transpose(1, 2, 0), cells, [self._take(s, dose) for s in steps]
                )
                np.add.at(self._trials, cells, 1)
                self.reach[dose] = reach

    def scores(self) -> ScoreTable:
        passes, credit = self._means()[:2]
        matrix, bias = blend(passes, credit)
        return ScoreTable(matrix, self._scenario[: len(matrix)], float(np.nanmean(passes)), bias)

    def by_cost(self) -> list[int]:
        """From the cheapest. A larger dose goes first only if it is probably cheaper to run."""
        costs = self._means()[2:]
        order: list[int] = []
        for dose in range(len(self.doses)):
            dearer = (i for i, other in enumerate(order) if self._cheaper(costs, dose, other))
            order.insert(next(dearer, len(order)), dose)
        return order

    def deterministic(self) -> bool:
        if max(self.reach.values()) <= len(self.rows):
            return False
        repeated = [each for arm in self.arms.values() for each in arm.values() if len(each) > 1]
        # Cost is left out: a repeat is cheaper when its prompt is still in the cache.
        return len(repeated) >= _IDENTICAL_REPEATS and all(
            len({(o.success, o.score, o.tokens) for o in each}) == 1 for each in repeated
        )

    def _means(self) -> Floats:
        """NaN where a dose has not run, and for a cost that is unknown."""
        rows = max(self.reach.values())
        return self._totals[:, :rows] / np.where(self._trials[:rows], self._trials[:rows], np.nan)

    def _cheaper(self, costs: Floats, dose: int, other: int) -> bool:
        """In money where both have every price, and otherwise in tokens."""
        rows = min(self.reach[self.doses[dose]], self.reach[self.doses[other]], len(self.rows))
        scenario = self._scenario[:rows]
        for own, others in zip(costs[:, :rows, dose], costs[:, :rows, other], strict=True):
            if not own.sum() + others.sum() > 0:
                continue
            if own.sum() >= others.sum():
                return False
            own, others = (np.bincount(scenario, each).astype(float) for each in (own, others))
            interval = ratio_interval(own, others, _CHEAPER_TAIL)
            return interval is None or interval[1] < 1
        return False

    def _take(self, step: int, dose: str) -> tuple[float, float, float, float]:
        """Adds one trial of a row to the dose's arm, and returns its figures."""
        trial, row = divmod(step, len(self.rows))
        passed, credit, usd, tokens = True, 0.0, 0.0, 0.0
        for task in self.rows[row]:
            outcome = self.outcomes[self._key(task, dose, trial)]
            self.arms[dose].setdefault(task.id, []).append(outcome)
            passed &= outcome.success
            credit += outcome.success if outcome.score is None else outcome.score
            usd += math.nan if outcome.cost is None else outcome.cost
            tokens += math.nan if outcome.tokens is None else outcome.tokens
        return passed, credit / len(self.rows[row]), usd, tokens

    def _key(self, task: Task, dose: str, trial: int) -> Hashable:
        return task.id, self._shown(task, dose), trial
