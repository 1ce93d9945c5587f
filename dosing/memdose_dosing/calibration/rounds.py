"""Run a calibration in rounds: request episodes, record them, pause doses, and stop."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from memdose_dosing.calibration import thresholds
from memdose_dosing.calibration.comparison import (
    Arm,
    Floats,
    compare_arms,
    ratio_interval,
    tail_for,
)
from memdose_dosing.calibration.posterior import (
    Posterior,
    ScoreTable,
    blend_partial_credit,
    fit_posterior,
)
from memdose_dosing.calibration.results import Comparison, Metric
from memdose_dosing.calibration.schedule import Row, make_schedule, tail_at_each_look
from memdose_dosing.calibration.settings import CalibrationSettings, check_tasks
from memdose_dosing.records import Outcome, Task

ShownText = Callable[[Task, str], Hashable]
"""What a dose shows for a task. Doses that show the same share their episodes."""


@dataclass(frozen=True, slots=True)
class EpisodeRequest:
    """An episode that the caller should run. Trials are numbered from 0."""

    task: Task
    dose: str
    trial: int


class Scoreboard:
    """The outcomes so far. Doses take the rows in one order, so any two share their first rows."""

    def __init__(self, rows: Sequence[Row], doses: Sequence[str], shown: ShownText):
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

    def needed(self, doses: Sequence[str], reach: int) -> list[EpisodeRequest]:
        """List the episodes that `doses` still need to complete `reach` rows.

        They are grouped by dose, so that each dose's fixed prefix stays in the provider's cache.
        """
        requests: dict[Hashable, EpisodeRequest] = {}
        for dose in doses:
            for step in range(self.reach[dose], reach):
                trial, row = divmod(step, len(self.rows))
                for task in self.rows[row]:
                    if (key := self._key(task, dose, trial)) not in self.outcomes:
                        requests.setdefault(key, EpisodeRequest(task, dose, trial))
        return list(requests.values())

    def record(
        self, doses: Sequence[str], reach: int, answers: Iterable[tuple[EpisodeRequest, Outcome]]
    ) -> None:
        """Store the outcomes of the episodes that `needed` listed for the same arguments."""
        self.outcomes.update((self._key(r.task, r.dose, r.trial), o) for r, o in answers)
        for dose in doses:
            steps, column = range(self.reach[dose], reach), self.doses.index(dose)
            if steps:
                cells = np.array(steps) % len(self.rows), column
                np.add.at(
                    self._totals.transpose(1, 2, 0),
                    cells,
                    [self._add_trial(s, dose) for s in steps],
                )
                np.add.at(self._trials, cells, 1)
                self.reach[dose] = reach

    def scores(self) -> ScoreTable:
        """Return the scores that the posterior is fitted to."""
        passes, credit = self._means()[:2]
        matrix, bias = blend_partial_credit(passes, credit)
        return ScoreTable(matrix, self._scenario[: len(matrix)], float(np.nanmean(passes)), bias)

    def by_cost(self) -> list[int]:
        """Order the doses by cost. A larger one goes first only if it is shown to be cheaper."""
        costs = self._means()[2:]
        order: list[int] = []
        for dose in range(len(self.doses)):
            more_expensive = (
                i for i, other in enumerate(order) if self._cheaper(costs, dose, other)
            )
            order.insert(next(more_expensive, len(order)), dose)
        return order

    def deterministic(self) -> bool:
        """Say whether enough repeats have run, and all came out the same."""
        if max(self.reach.values()) <= len(self.rows):
            return False
        repeated = [each for arm in self.arms.values() for each in arm.values() if len(each) > 1]
        # Cost is left out: a repeat is cheaper when its prompt is still in the cache.
        return len(repeated) >= thresholds.MIN_IDENTICAL_REPEATS and all(
            len({(o.success, o.score, o.tokens) for o in each}) == 1 for each in repeated
        )

    def _means(self) -> Floats:
        """Average the totals over trials. NaN marks a row not run, or an unknown cost."""
        rows = max(self.reach.values())
        return self._totals[:, :rows] / np.where(self._trials[:rows], self._trials[:rows], np.nan)

    def _cheaper(self, costs: Floats, dose: int, other: int) -> bool:
        """Say whether `dose` is cheaper: in money if all prices are known, or else in tokens."""
        rows = min(self.reach[self.doses[dose]], self.reach[self.doses[other]], len(self.rows))
        scenario = self._scenario[:rows]
        for own, others in zip(costs[:, :rows, dose], costs[:, :rows, other], strict=True):
            if not own.sum() + others.sum() > 0:
                continue
            if own.sum() >= others.sum():
                return False
            own, others = (np.bincount(scenario, each).astype(float) for each in (own, others))
            interval = ratio_interval(own, others, thresholds.CHEAPER_TAIL)
            return interval is None or interval[1] < 1
        return False

    def _add_trial(self, step: int, dose: str) -> tuple[float, float, float, float]:
        """Add one trial of a row to the dose's arm, and return its figures."""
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


def _dose_name(task: Task, dose: str) -> str:
    return dose


class Rounds:
    """The state of one calibration.

    Call `ask`, run the episodes that it returns, pass their outcomes to `tell`, and repeat until
    `ask` returns nothing.

    The same tasks, settings and outcomes always give the same rounds, so an interrupted calibration
    replays its saved episodes and goes on where it was.

    Args:
        tasks: The tasks to calibrate on.
        rule: The settings.
        shown: Identifies the text that a dose shows for a task.
        crashing: Doses that break the agent.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        rule: CalibrationSettings,
        shown: ShownText = _dose_name,
        crashing: Collection[str] = (),
    ) -> None:
        check_tasks(tasks)
        self.tasks, self.rule = tasks, rule
        self.crashing = crashing
        """Doses that break the agent, and so never win on price."""
        first: dict[tuple[object, ...], str] = {}
        self.twins = {
            dose: first.setdefault(tuple(shown(task, dose) for task in tasks), dose)
            for dose in rule.by_size()
        }
        """For each dose, the smallest that shows the same on every task: usually itself."""
        self.doses = list(first.values())
        self.schedule = make_schedule(tasks, rule)
        self.scoreboard = Scoreboard(self.schedule.rows, self.doses, shown)
        self.done = 0
        """Rounds that are finished."""
        self.active = list(self.doses)
        """The doses of the next round; empty when there is none."""

    def ask(self) -> list[EpisodeRequest]:
        """Return the episodes of the next round, or an empty list if the work is done."""
        while self.active:
            if requests := self.scoreboard.needed(self.active, self._round_end()):
                return requests
            self.tell([], [])
        return []

    def tell(self, requests: Sequence[EpisodeRequest], outcomes: Sequence[Outcome]) -> None:
        """Record the outcomes of a round, and decide which doses run in the next."""
        scoreboard, reach = self.scoreboard, self._round_end()
        scoreboard.record(self.active, reach, zip(requests, outcomes, strict=True))
        self.done += 1
        wanted = self.doses if self.rule.grid else self._next_doses()
        # When the tasks have run out, a dose that was paused and matters again still catches up.
        behind = [dose for dose in wanted if scoreboard.reach[dose] < self._round_end()]
        self.active = [] if scoreboard.deterministic() else behind

    def posterior(self, share_done: float = 1.0) -> tuple[list[str], Posterior]:
        """Return the doses from the cheapest, and their posterior. See `fit_posterior`."""
        order = sorted(self.scoreboard.by_cost(), key=lambda i: self.doses[i] in self.crashing)
        posterior = fit_posterior(self.scoreboard.scores(), self.rule.margin, order, share_done)
        return [self.doses[i] for i in order], posterior

    def tail(self) -> float:
        """Return the chance of error on each side of one dose's interval, at any look."""
        tail = tail_for(len(self.doses) - 1)
        if self.rule.grid and not self.active:
            return tail
        return tail_at_each_look(self.schedule.looks, tail)

    def useful_gain(self) -> float:
        """Return the gain, in points, that must be ruled out for a model to be saturated."""
        return max(thresholds.USEFUL_GAIN, 100 * self.rule.margin)

    def versus(self, dose: str) -> Comparison:
        """Compare a dose with the baseline, allowing for every dose and look."""
        arms = self.scoreboard.arms
        pair = arms[self.doses[0]], arms[dose]
        return compare_arms(
            self.tasks,
            *pair,
            tail=self.tail(),
            metric=self.rule.metric,
            sgc_of=self.complete_scenarios(*pair),
        )

    def complete_scenarios(self, *arms: Arm) -> set[str]:
        """Return the scenarios before the first that is unfinished in one of these arms.

        Small ones are finished soonest and are the easiest to solve, so SGC may not count them all.
        """
        finished = takewhile(
            lambda variants: all(task.id in arm for task in variants for arm in arms),
            self.schedule.scenarios,
        )
        return {variants[0].scenario for variants in finished}

    def _round_end(self) -> int:
        return self.schedule.looks[min(self.done, len(self.schedule.looks) - 1)]

    def _next_doses(self) -> list[str]:
        """Return the doses that are worth another round. An empty list ends the calibration."""
        if len(self.doses) == 1:
            return []
        names, posterior = self.posterior()
        if posterior.confidence >= self.rule.confidence or self._is_futile(posterior):
            return self._doses_for_proof(names[posterior.choice])
        influence = posterior.influence()
        influence[posterior.choice] = np.inf
        rival = np.sort(influence)[-2]
        cut = min(rival, max(thresholds.PAUSE_BELOW, thresholds.PAUSE_BELOW_RIVAL_SHARE * rival))
        return [dose for dose in self.doses if influence[names.index(dose)] >= cut]

    def _is_futile(self, posterior: Posterior) -> bool:
        """Say whether the remaining work would probably neither change nor confirm the choice."""
        share_done = max(self.scoreboard.reach.values()) / self.schedule.looks[-1]
        if share_done == 1 or posterior.chance_of_change(share_done) > 1 - self.rule.confidence:
            return False
        _, forecast = self.posterior(share_done)
        return forecast.confidence < self.rule.confidence

    def _doses_for_proof(self, choice: str) -> list[str]:
        """Return the doses that need a little more work for an SGC, or to prove a pattern."""
        baseline, reach = self.doses[0], self.scoreboard.reach
        if choice != baseline and min(reach[baseline], reach[choice]) < self.schedule.rows_for_sgc:
            return [baseline, choice]
        seen = {dose: self.versus(dose) for dose in self.doses[1:]}
        if any(each.harm_proven for each in seen.values()) and choice == baseline:
            return []
        if all(max(each.tgc, each.baseline_tgc) < thresholds.FLOOR_TGC for each in seen.values()):
            return []
        gains = choice in seen and seen[choice].gain > 100 * self.rule.margin
        within = (
            thresholds.MAX_WORK_FOR_PROOF
            if any(each.fixed + each.broken for each in seen.values())
            else thresholds.MAX_WORK_FOR_PROOF_IF_TIED
        )
        most, wanted = min(within * max(reach.values()), len(self.schedule.rows)), []
        for dose in [choice] if gains else seen:
            times = growth_to_prove(seen[dose], self.rule.metric, self.useful_gain())
            if times == 1:
                continue
            if times * min(reach[baseline], reach[dose]) > most:
                return []
            wanted.append(dose)
        return [baseline, *wanted] if wanted else []


def growth_to_prove(versus: Comparison, metric: Metric, useful: float) -> float:
    """Forecast how many times the present data would prove a gain or rule out a useful one."""
    gain, interval = versus.on(metric)
    if gain is None or interval is None:
        return math.inf
    low, high = interval
    if low > 0 or high <= useful:
        return 1.0
    if not versus.fixed + versus.broken:
        return thresholds.TIED_FORECAST_ALLOWANCE * high / useful
    room = max(gain, useful - gain)
    return max(((gain - low if room == gain else high - gain) / room) ** 2, 1.01)
