"""The checker. Whatever proposed a rule, the log decides whether it holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import comb
from typing import NamedTuple, Protocol

from memdose_distill.lesson import Checked
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Moment, scenarios


class Occasion(NamedTuple):
    """A call or a turn to which a rule applies."""

    at: Moment
    kept: bool
    worked: bool | None
    """`None` where what came of it says nothing about the rule."""


class Rule(Protocol):
    """A rule as data: the tool, the condition, and what to do."""

    def replay(self, log: Log) -> Iterable[Occasion]: ...


@dataclass
class Record:
    kept_worked: list[Moment] = field(default_factory=list)
    broke_failed: list[Moment] = field(default_factory=list)
    broke_worked: list[Moment] = field(default_factory=list)
    kept_failed: list[Moment] = field(default_factory=list)

    @cached_property
    def counts(self) -> Checked:
        cells = self.kept_worked, self.broke_failed, self.broke_worked, self.kept_failed
        kept_worked, broke_failed, broke_worked, kept_failed = map(scenarios, cells)
        return Checked(kept_worked, broke_failed, broke_worked, kept_failed)

    @property
    def needed(self) -> bool:
        """Breaking it failed, and seldom worked."""
        return bool(self.broke_failed) and 4 * self.counts.broke_worked <= self.counts.broke_failed

    @property
    def usual(self) -> bool:
        """What worked nearly always kept it, whether or not anything ever broke it and failed."""
        counts = self.counts
        return bool(self.kept_worked) and (
            4 * counts.broke_worked <= counts.kept_worked + counts.broke_failed
            and 3 * len(self.broke_worked) <= len(self.kept_worked)
        )

    @property
    def lapsed(self) -> bool:
        """It held for a time, and has been broken with no harm ever since."""
        if not self.broke_failed or self.counts.broke_worked < 2:
            return False
        last = max(moment.trace.order for moment in self.broke_failed)
        since = all(moment.trace.order > last for moment in self.broke_worked)
        return since and all_later(self.counts.broke_worked, self.counts.broke_failed) <= 0.05


def check(rules: Sequence[Rule], log: Log) -> Record:
    record = Record()
    cells = {
        (True, True): record.kept_worked,
        (False, False): record.broke_failed,
        (False, True): record.broke_worked,
        (True, False): record.kept_failed,
    }
    for rule in rules:
        for at, kept, worked in rule.replay(log):
            if worked is not None:
                cells[kept, worked].append(at)
    return record


def all_later(later: int, earlier: int) -> float:
    """The chance that so many of one kind all come after so many of another."""
    return 1 / comb(later + earlier, later)


def fisher(hits: int, among: int, other_hits: int, others: int) -> float:
    """The one-sided chance of at least `hits`, if the two groups did not differ."""
    total = hits + other_hits
    ways = sum(comb(among, k) * comb(others, total - k) for k in range(hits, min(total, among) + 1))
    return ways / comb(among + others, total)
