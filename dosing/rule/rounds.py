"""The sequential rule: ask for a round of episodes, look, drop doses, and stop."""

from collections.abc import Sequence

import numpy as np

from dosing.rule.belief import Belief, believe
from dosing.rule.intervals import tail_for
from dosing.rule.paired import compare_arms
from dosing.rule.schedule import plan_looks, shuffle, tail_at_each_look
from dosing.rule.scoreboard import Request, Scoreboard, Shown
from dosing.rule.settings import Rule, check_tasks
from dosing.task import Outcome, Task

DROP_BELOW = 0.08
"""A dose rests while the chance that it matters to the choice is below this."""
_PROOF_WITHIN = 1.5
"""Go on for a proof that is expected within this many times the scenarios so far."""


def _by_name(task: Task, dose: str) -> str:
    return dose


class Rounds:
    """Call `ask`, run what it returns, `tell` the outcomes, and repeat until it returns nothing.

    The same tasks, rule and outcomes always give the same rounds, so an interrupted calibration
    replays its saved episodes and goes on where it was.
    """

    def __init__(self, tasks: Sequence[Task], rule: Rule, shown: Shown = _by_name) -> None:
        check_tasks(tasks)
        self.tasks, self.rule = tasks, rule
        first: dict[tuple[object, ...], str] = {}
        self.twins = {
            dose: first.setdefault(tuple(shown(task, dose) for task in tasks), dose)
            for dose in rule.by_size()
        }
        """For each dose, the smallest that shows the same on every task: usually itself."""
        self.doses = list(first.values())
        self.scoreboard = Scoreboard(shuffle(tasks, rule.seed), self.doses, shown)
        self.looks = plan_looks([len(each) for each in self.scoreboard.scenarios], rule.trials)
        self.done = 0
        """Rounds that are finished."""
        self.active = list(self.doses)
        """The doses of the next round; empty when there is none."""

    def ask(self) -> list[Request]:
        while self.active:
            if requests := self.scoreboard.needed(self.active, self.looks[self.done]):
                return requests
            self.tell([], [])
        return []

    def tell(self, requests: Sequence[Request], outcomes: Sequence[Outcome]) -> None:
        self.scoreboard.record(
            self.active, self.looks[self.done], zip(requests, outcomes, strict=True)
        )
        self.done += 1
        if self.done == len(self.looks) or self.scoreboard.deterministic():
            self.active = []
        elif not self.rule.grid:
            self.active = self._worth_running()

    def belief(self, times: float = 1.0) -> Belief:
        """Its doses are in the order of `Scoreboard.by_cost`."""
        scores = self.scoreboard.scores(self.rule.metric)
        return believe(scores, self.rule.margin, self.scoreboard.by_cost(), times)

    def tail(self) -> float:
        """Each side's chance of error for one dose's interval, at any look."""
        tail = tail_for(len(self.doses) - 1)
        if self.rule.grid and not self.active:
            return tail
        return tail_at_each_look(self.looks, tail)

    def _worth_running(self) -> list[str]:
        if len(self.doses) == 1:
            return []
        belief, names = self.belief(), [self.doses[i] for i in self.scoreboard.by_cost()]
        best, confidence = belief.choice()
        choice = names[best]
        if confidence >= self.rule.confidence:
            return [self.doses[0], choice] if self._proof_is_near(choice) else []
        stakes = belief.stakes()
        cut = min(DROP_BELOW, np.sort(stakes)[-2])
        return [dose for dose in self.doses if stakes[names.index(dose)] >= cut]

    def _proof_is_near(self, choice: str) -> bool:
        """Whether the gain is unproven, but would be proven by a little more of the same."""
        baseline, arms = self.doses[0], self.scoreboard.arms
        if choice == baseline:
            return False
        metric = self.rule.metric
        seen = compare_arms(
            self.tasks, arms[baseline], arms[choice], tail=self.tail(), metric=metric
        )
        gain, interval = seen.on(metric)
        if seen.gain_proven or gain is None or interval is None or gain <= 0:
            return False
        needed = seen.scenarios * ((gain - interval[0]) / gain) ** 2
        reach = self.looks[self.done - 1]
        return needed <= min(_PROOF_WITHIN * reach, len(self.scoreboard.scenarios))
