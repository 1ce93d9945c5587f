"""Whether a habit goes with passing, within groups of runs that are otherwise alike."""

from bisect import bisect_left
from collections.abc import Sequence
from math import comb, erfc, sqrt
from typing import NamedTuple

LEVEL = 0.05
"""A bound on the chance that an environment with no real habit, or no real ban, yields one."""


class Table(NamedTuple):
    """One group's runs."""

    runs: int
    passes: int
    having: int
    having_passes: int

    @property
    def informative(self) -> bool:
        return 0 < self.passes < self.runs and 0 < self.having < self.runs

    @property
    def excess(self) -> float:
        """Passes among the runs with the habit, beyond those that chance would give them."""
        return self.having_passes - self.having * self.passes / self.runs


def p_value(tables: Sequence[Table]) -> float:
    """The two-sided Cochran-Mantel-Haenszel test: exact, unless the runs are many."""
    excess = sum(table.excess for table in tables)
    variance = sum(k * (n - k) * m * (n - m) / (n * n * (n - 1)) for n, m, k, _ in tables)
    if not variance:
        return 1.0
    approximate = erfc(max(abs(excess) - 0.5, 0) / sqrt(2 * variance))
    if approximate > 0.1 or sum(table.runs for table in tables) > 400:
        return approximate
    chances = [1.0]
    for n, m, k, _ in tables:
        ways = [comb(m, x) * comb(n - m, k - x) / comb(n, k) for x in range(min(m, k) + 1)]
        summed = [0.0] * (len(chances) + len(ways) - 1)
        for total, chance in enumerate(chances):
            for x, way in enumerate(ways):
                summed[total + x] += chance * way
        chances = summed
    seen = sum(table.having_passes for table in tables)
    return min(1.0, 2 * sum(chances[seen:] if excess > 0 else chances[: seen + 1]))


def least_p(tables: Sequence[Table]) -> float:
    """A floor under the p-value, whichever of these runs had passed."""
    least = 1.0
    for n, m, k, _ in tables:
        ends = (min(m, k), max(0, k - (n - m)))
        least *= min(comb(m, x) * comb(n - m, k - x) for x in ends) / comb(n, k)
    return least


def threshold(floors: Sequence[float], level: float) -> float:
    """Bonferroni's, counting only the tests that could reach it at all (Tarone, 1990)."""
    ordered = sorted(floors)
    count = 1
    while bisect_left(ordered, level / count) > count:
        count += 1
    return level / count
