"""The outcomes of one calibration, and what is still needed to take a dose further."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dosing.rule.belief import ScoreTable
from dosing.rule.intervals import Floats, ratio_interval
from dosing.rule.paired import COSTS, Unit, cost_unit, solved_share
from dosing.rule.partial_credit import blend
from dosing.rule.results import Metric
from dosing.task import Outcome, Task

Shown = Callable[[Task, str], Hashable]
"""What a dose shows for a task. Doses that show the same share their episodes."""

_IDENTICAL_REPEATS = 20
_CHEAPER_TAIL = 0.002


@dataclass(frozen=True, slots=True)
class Request:
    task: Task
    dose: str
    trial: int


class Scoreboard:
    """Every dose goes through the scenarios in one order, so any two are paired on a prefix."""

    def __init__(self, scenarios: Sequence[Sequence[Task]], doses: Sequence[str], shown: Shown):
        self.scenarios, self.doses, self._shown = scenarios, doses, shown
        self.reach = dict.fromkeys(doses, 0)
        """Scenarios done by each dose, counting on into repeats."""
        self.arms: dict[str, dict[str, list[Outcome]]] = {dose: {} for dose in doses}
        self.outcomes: dict[Hashable, Outcome] = {}
        # For each scenario and dose: passes, credit, solved, usd, tokens.
        self._totals = np.full((5, len(scenarios), len(doses)), np.nan)

    def needed(self, doses: Sequence[str], reach: int) -> list[Request]:
        """Grouped by dose, so that each one's fixed prefix stays in the provider's cache."""
        requests: dict[Hashable, Request] = {}
        for dose in doses:
            for request in self._span(dose, reach):
                if (key := self._key(request)) not in self.outcomes:
                    requests.setdefault(key, request)
        return list(requests.values())

    def record(
        self, doses: Sequence[str], reach: int, answers: Iterable[tuple[Request, Outcome]]
    ) -> None:
        self.outcomes.update((self._key(request), outcome) for request, outcome in answers)
        for dose in doses:
            for request in self._span(dose, reach):
                outcome = self.outcomes[self._key(request)]
                self.arms[dose].setdefault(request.task.id, []).append(outcome)
            for step in range(self.reach[dose], reach):
                self._total(step % len(self.scenarios), dose)
            self.reach[dose] = reach

    def scores(self, metric: Metric) -> ScoreTable:
        rows = min(max(self.reach.values()), len(self.scenarios))
        passes, credit, solved = self._totals[:3, :rows]
        sizes = np.array([len(variants) for variants in self.scenarios[:rows]])
        if metric == "sgc":
            passes, credit, size = solved, credit / sizes[:, None], 1.0
            rate = float(np.nanmean(solved))
        else:
            size = float(sizes.mean())
            rate = float(np.nansum(passes) / (sizes @ ~np.isnan(passes)).sum())
            # Centred, or a large scenario would pass for an easy one.
            passes, credit = (
                (totals - sizes[:, None] * np.nansum(totals) / (sizes @ ~np.isnan(totals)).sum())
                / size
                for totals in (passes, credit)
            )
        matrix, bias = blend(passes, credit)
        return ScoreTable(matrix, rate, size, bias)

    def by_cost(self) -> list[int]:
        """From the cheapest. A larger dose goes first only if it is clearly cheaper to run."""
        unit = cost_unit(self.outcomes.values())
        order: list[int] = []
        for dose in range(len(self.doses)):
            dearer = (
                i for i, other in enumerate(order) if unit and self._cheaper(dose, other, unit)
            )
            order.insert(next(dearer, len(order)), dose)
        return order

    def deterministic(self) -> bool:
        if max(self.reach.values()) <= len(self.scenarios):
            return False
        repeated = [each for arm in self.arms.values() for each in arm.values() if len(each) > 1]
        # Cost is left out: a repeat is cheaper when its prompt is still in the cache.
        return len(repeated) >= _IDENTICAL_REPEATS and all(
            len({(o.success, o.score, o.tokens) for o in each}) == 1 for each in repeated
        )

    def _cheaper(self, dose: int, other: int, unit: Unit) -> bool:
        costs: Floats = self._totals[3 + list(COSTS).index(unit)][:, [dose, other]]
        own, others = costs[~np.isnan(costs).any(axis=1)].T
        if own.sum() >= others.sum():
            return False
        interval = ratio_interval(own, others, _CHEAPER_TAIL)
        return interval is None or interval[1] < 1

    def _total(self, row: int, dose: str) -> None:
        arm, ids = self.arms[dose], [task.id for task in self.scenarios[row]]
        outcomes = [outcome for id in ids for outcome in arm[id]]
        trials = len(outcomes) / len(ids)
        self._totals[:, row, self.doses.index(dose)] = (
            sum(o.success for o in outcomes) / trials,
            sum(o.success if o.score is None else o.score for o in outcomes) / trials,
            solved_share(ids, arm),
            *(sum(cost(o) or 0 for o in outcomes) / trials for cost in COSTS.values()),
        )

    def _span(self, dose: str, reach: int) -> Iterable[Request]:
        for step in range(self.reach[dose], reach):
            trial, row = divmod(step, len(self.scenarios))
            yield from (Request(task, dose, trial) for task in self.scenarios[row])

    def _key(self, request: Request) -> Hashable:
        return request.task.id, self._shown(request.task, request.dose), request.trial
