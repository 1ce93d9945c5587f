"""Differences between two arms of traffic, with intervals that hold however often one looks.

Each interval is a normal-mixture confidence sequence: the chance that it ever leaves out the truth
is about 5%. It is half as wide again as one that may be read only once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memdose_dosing.calibration.comparison import Floats

Ints = NDArray[np.intp]
Estimate = tuple[float, float, float]
"""A value, and the two ends of its interval."""

_ERROR = 0.05
_TYPICAL_GAIN, _TYPICAL_LOG_RATIO = 0.1, 0.2
"""The intervals are narrowest around when a difference of this size is proven."""
_FEWEST_FOR_RATIO = 10
_SHIFT = 4.0
"""Standard errors by which the held-out share must move. High, as every moment is a candidate."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One entry for each run."""

    values: Floats
    dosed: Ints
    period: Ints
    """Arms are compared within periods, so that a good week cannot pass for a gain."""
    cluster: Ints

    def known(self) -> Self:
        kept = ~np.isnan(self.values)
        return type(self)(
            self.values[kept], self.dosed[kept], self.period[kept], self.cluster[kept]
        )


class _Cells:
    """Counts and means for each period and arm."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.at = sample.period, sample.dosed
        self.counts, self.sums = np.zeros((2, sample.period.max(initial=0) + 1, 2))
        np.add.at(self.counts, self.at, 1)
        np.add.at(self.sums, self.at, sample.values)
        worth = self.counts.prod(axis=1) / np.maximum(self.counts.sum(axis=1), 1)
        self.comparable = bool(worth.any())
        self.weights = worth / (worth.sum() or 1)
        self.counts = np.maximum(self.counts, 1)
        self.means = self.sums / self.counts

    def variance(self, scales: Floats) -> float:
        """Of the arms' means, times `scales` and added up, with a cluster as one unit."""
        residuals = (self.sample.values - self.means[self.at]) / self.counts[self.at]
        pulls = residuals * self.weights[self.sample.period] * scales[self.sample.dosed]
        clustered = np.bincount(self.sample.cluster, pulls)
        return float(max(pulls @ pulls, clustered @ clustered))


def rate_gain(sample: Sample) -> Estimate | None:
    """For values of 0 and 1. `None` until both arms have one in the same period."""
    cells = _Cells(sample.known())
    if not cells.comparable:
        return None
    gain = float(cells.weights @ (cells.means[:, 1] - cells.means[:, 0]))
    # A small arm that has had only passes shows no variance of its own, so it gets the larger of
    # that of both arms together, and its own with a pass and a failure added.
    own = (cells.sums + 1) / (cells.counts + 2)
    both = (cells.sums.sum(axis=1, keepdims=True) + 1) / (
        cells.counts.sum(axis=1, keepdims=True) + 2
    )
    least = (np.maximum(own * (1 - own), both * (1 - both)) / cells.counts).sum(axis=1)
    variance = max(cells.variance(np.array([-1.0, 1.0])), float(cells.weights**2 @ least))
    reach = _reach(variance, _TYPICAL_GAIN)
    return gain, max(gain - reach, -1.0), min(gain + reach, 1.0)


def relative_change(sample: Sample) -> tuple[float, tuple[float, float] | None] | None:
    """Of the mean of positive values, as a fraction, with its interval where there are enough."""
    cells = _Cells(sample.known())
    means = cells.weights @ cells.means
    if not means.all():
        return None
    ratio = float(means[1] / means[0])
    if cells.counts.sum(axis=0).min() < _FEWEST_FOR_RATIO:
        return ratio - 1, None
    reach = min(_reach(cells.variance(np.array([-1, 1]) / means), _TYPICAL_LOG_RATIO), 10.0)
    return ratio - 1, (ratio * math.exp(-reach) - 1, ratio * math.exp(reach) - 1)


def shifts(dosed: Ints, moments: Sequence[str]) -> list[int]:
    """Where the share of dosed runs changes. Runs are in order, and a moment's stay together."""
    cuts = np.array([n for n in range(1, len(dosed)) if moments[n] != moments[n - 1]], dtype=int)
    if not len(cuts) or dosed.min() == dosed.max():
        return []
    count, share, before = len(dosed), dosed.mean(), np.cumsum(dosed)[cuts - 1]
    spread = np.sqrt(share * (1 - share) * cuts * (count - cuts) / count)
    # With one run of slack, or a rare arm's run at either end would look like a change.
    surprise = (np.abs(before - cuts * share) - 1) / spread
    if surprise.max() < _SHIFT:
        return []
    cut = int(cuts[surprise.argmax()])
    later = shifts(dosed[cut:], moments[cut:])
    return [*shifts(dosed[:cut], moments[:cut]), cut, *(cut + each for each in later)]


def _reach(variance: float, typical: float) -> float:
    if variance <= 0:
        return 0.0
    evidence = math.log1p(typical**2 / variance) - 2 * math.log(_ERROR)
    return math.sqrt(variance * (1 + variance / typical**2) * evidence)
