"""The sequential rule: ask for a round of episodes, look, drop doses, and stop."""

import math
from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np

from dosing.rule.belief import Belief, believe
from dosing.rule.intervals import tail_for
from dosing.rule.paired import Arm, compare_arms
from dosing.rule.results import Comparison, Metric
from dosing.rule.schedule import plan, tail_at_each_look
from dosing.rule.scoreboard import Request, Scoreboard, Shown
from dosing.rule.settings import Rule, check_tasks
from dosing.task import Outcome, Task

_REST_BELOW = 0.1
"""A dose rests while the chance that it matters to the choice is below this..."""
_REST_BEHIND = 0.25
"""...or below this share of the main rival's."""
FLOOR = 10.0
"""A model is at the floor when no dose takes its TGC to this."""
_USEFUL_GAIN = 6.0
_WITHIN = 1.15
"""Go on to prove a gain, or to rule one out, if this many times the work so far should do it."""
_WITHIN_IF_ALIKE = 3.0
"""The same where the doses have agreed on every task, as the forecast is then surer."""


def _by_name(task: Task, dose: str) -> str:
    return dose


class Rounds:
    """Call `ask`, run what it returns, `tell` the outcomes, and repeat until it returns nothing.

    The same tasks, rule and outcomes always give the same rounds, so an interrupted calibration
    replays its saved episodes and goes on where it was.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        rule: Rule,
        shown: Shown = _by_name,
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
        self.schedule = plan(tasks, rule)
        self.scoreboard = Scoreboard(self.schedule.rows, self.doses, shown)
        self.done = 0
        """Rounds that are finished."""
        self.active = list(self.doses)
        """The doses of the next round; empty when there is none."""

    def ask(self) -> list[Request]:
        while self.active:
            if requests := self.scoreboard.needed(self.active, self._reach()):
                return requests
            self.tell([], [])
        return []

    def tell(self, requests: Sequence[Request], outcomes: Sequence[Outcome]) -> None:
        scoreboard, reach = self.scoreboard, self._reach()
        scoreboard.record(self.active, reach, zip(requests, outcomes, strict=True))
        self.done += 1
        wanted = self.doses if self.rule.grid else self._worth_running()
        # When the tasks have run out, a dose that rested and matters again still catches up.
        behind = [dose for dose in wanted if scoreboard.reach[dose] < self._reach()]
        self.active = [] if scoreboard.deterministic() else behind

    def belief(self, share: float = 1.0) -> tuple[list[str], Belief]:
        """The doses from the cheapest, and the belief that numbers them so."""
        order = sorted(self.scoreboard.by_cost(), key=lambda i: self.doses[i] in self.crashing)
        belief = believe(self.scoreboard.scores(), self.rule.margin, order, share)
        return [self.doses[i] for i in order], belief

    def tail(self) -> float:
        """Each side's chance of error for one dose's interval, at any look."""
        tail = tail_for(len(self.doses) - 1)
        if self.rule.grid and not self.active:
            return tail
        return tail_at_each_look(self.schedule.looks, tail)

    def useful_gain(self) -> float:
        """In points: the least gain that a model must be shown not to have, to be saturated."""
        return max(_USEFUL_GAIN, 100 * self.rule.margin)

    def versus(self, dose: str) -> Comparison:
        arms = self.scoreboard.arms
        pair = arms[self.doses[0]], arms[dose]
        return compare_arms(
            self.tasks, *pair, tail=self.tail(), metric=self.rule.metric, sgc_of=self.whole(*pair)
        )

    def whole(self, *arms: Arm) -> set[str]:
        """The scenarios before the first that is unfinished in one of these arms.

        Small ones are finished soonest and are the easiest to solve, so SGC may not count them all.
        """
        finished = takewhile(
            lambda variants: all(task.id in arm for task in variants for arm in arms),
            self.schedule.scenarios,
        )
        return {variants[0].scenario for variants in finished}

    def _reach(self) -> int:
        return self.schedule.looks[min(self.done, len(self.schedule.looks) - 1)]

    def _worth_running(self) -> list[str]:
        if len(self.doses) == 1:
            return []
        names, belief = self.belief()
        best, confidence = belief.choice()
        if confidence >= self.rule.confidence:
            return self._to_finish(names[best])
        share = max(self.scoreboard.reach.values()) / self.schedule.looks[-1]
        if (
            share < 1
            and belief.chance_of_change(share) <= 1 - self.rule.confidence
            and self.belief(share)[1].choice()[1] < self.rule.confidence
        ):
            return self._to_finish(names[best])
        stakes = belief.stakes()
        stakes[best] = np.inf
        rival = np.sort(stakes)[-2]
        cut = min(rival, max(_REST_BELOW, _REST_BEHIND * rival))
        return [dose for dose in self.doses if stakes[names.index(dose)] >= cut]

    def _to_finish(self, choice: str) -> list[str]:
        """The choice is made. These would, with a little more, let the verdict say why."""
        baseline, reach = self.doses[0], self.scoreboard.reach
        if choice != baseline and min(reach[baseline], reach[choice]) < self.schedule.with_sgc:
            return [baseline, choice]
        seen = {dose: self.versus(dose) for dose in self.doses[1:]}
        if any(each.harm_proven for each in seen.values()) and choice == baseline:
            return []
        if all(max(each.tgc, each.baseline_tgc) < FLOOR for each in seen.values()):
            return []
        gains = choice in seen and seen[choice].gain > 100 * self.rule.margin
        within = (
            _WITHIN if any(each.fixed + each.broken for each in seen.values()) else _WITHIN_IF_ALIKE
        )
        most, wanted = min(within * max(reach.values()), len(self.schedule.rows)), []
        for dose in [choice] if gains else seen:
            times = times_to_tell(seen[dose], self.rule.metric, self.useful_gain())
            if times == 1:
                continue
            if times * min(reach[baseline], reach[dose]) > most:
                return []
            wanted.append(dose)
        return [baseline, *wanted] if wanted else []


def times_to_tell(versus: Comparison, metric: Metric, useful: float) -> float:
    """How many times the data, saying the same, would prove a gain or rule out a useful one."""
    gain, interval = versus.on(metric)
    if gain is None or interval is None:
        return math.inf
    low, high = interval
    if low > 0 or high <= useful:
        return 1.0
    if not versus.fixed + versus.broken:
        return 1.2 * high / useful  # the interval is at its floor, which falls faster than noise
    room = max(gain, useful - gain)
    return max(((gain - low if room == gain else high - gain) / room) ** 2, 1.01)
