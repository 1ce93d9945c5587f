"""What came of keeping and of breaking a rule in a log."""

from collections.abc import Iterable
from functools import cached_property
from math import comb
from typing import NamedTuple

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.index import IndexedCall, Location, count_scenarios, recurs
from memdose_distill.records import Checked


class RuleOutcome(NamedTuple):
    """A call or a turn to which a rule applies."""

    at: Location
    kept: bool
    """The agent obeyed the rule here."""
    worked: bool | None
    """The call succeeded or, for a mistake that gives no error, the run passed. None where what
    came of it says nothing about the rule."""


class Evidence:
    """A rule's outcomes, sorted by whether the rule was kept and whether things then worked."""

    def __init__(self, outcomes: Iterable[RuleOutcome]) -> None:
        self.kept_worked: list[Location] = []
        self.kept_failed: list[Location] = []
        self.broke_worked: list[Location] = []
        self.broke_failed: list[Location] = []
        for at, kept, worked in outcomes:
            if worked:
                (self.kept_worked if kept else self.broke_worked).append(at)
            elif worked is not None:
                (self.kept_failed if kept else self.broke_failed).append(at)

    @cached_property
    def counts(self) -> Checked:
        """The same in distinct scenarios."""
        cells = self.kept_worked, self.broke_failed, self.broke_worked, self.kept_failed
        kept_worked, broke_failed, broke_worked, kept_failed = map(count_scenarios, cells)
        return Checked(kept_worked, broke_failed, broke_worked, kept_failed)

    @property
    def breaking_calls(self) -> list[IndexedCall]:
        """The calls that broke the rule and went badly."""
        return [at for at in self.broke_failed if isinstance(at, IndexedCall)]

    def breaking_fails(self, ratio: float = limits.MIN_FAILURE_RATIO) -> bool:
        """Say whether breaking the rule failed, and seldom worked."""
        counts = self.counts
        return counts.broke_failed > 0 and counts.broke_failed >= ratio * counts.broke_worked

    def harm_recurs(self) -> bool:
        """Say whether breaking the rule went badly more than once, and so is not one slip."""
        return recurs(self.broke_failed)

    def lost_a_run(self) -> bool:
        return any(at.run.success is False for at in self.broke_failed)

    def usually_kept(self) -> bool:
        """Say whether what worked nearly always kept the rule."""
        counts = self.counts
        in_favour = counts.kept_worked + counts.broke_failed
        return (
            counts.kept_worked > 0
            and in_favour >= limits.MIN_FAILURE_RATIO * counts.broke_worked
            and len(self.kept_worked) >= limits.MIN_KEPT_CALLS_RATIO * len(self.broke_worked)
        )

    def has_lapsed(self) -> bool:
        """Say whether the rule held for a time, and has been broken with no harm ever since."""
        later, earlier = self.counts.broke_worked, self.counts.broke_failed
        if not earlier or later < limits.MIN_SCENARIOS:
            return False
        last_failure = max(at.run.order for at in self.broke_failed)
        all_later = all(at.run.order > last_failure for at in self.broke_worked)
        return all_later and 1 / comb(later + earlier, later) <= limits.MAX_CHANCE


def fisher_test(hits: int, among: int, other_hits: int, others: int) -> float:
    """Return the one-sided chance of at least `hits`, if the two groups did not differ."""
    total = hits + other_hits
    ways = sum(comb(among, k) * comb(others, total - k) for k in range(hits, min(total, among) + 1))
    return ways / comb(among + others, total)
