"""Differences between two arms of traffic, with intervals that hold however often one looks.

Each interval is a normal-mixture confidence sequence: the chance that it ever leaves out the truth
is about 5%. It is 1.5 times as wide as one that may be read only once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memdose_dosing.calibration.comparison import Floats
from memdose_eval.experiments import thresholds

Ints = NDArray[np.intp]
Estimate = tuple[float, float, float]
"""A value, and the two ends of its interval."""


@dataclass(frozen=True, slots=True)
class Sample:
    """The runs to compare. Each array has one entry for each run."""

    values: Floats
    dosed: Ints
    period: Ints
    """Arms are compared within periods, so that a good week cannot pass for a gain."""
    cluster: Ints

    def known(self) -> Self:
        """Return the runs whose value is known."""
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
        precision = self.counts.prod(axis=1) / np.maximum(self.counts.sum(axis=1), 1)
        self.comparable = bool(precision.any())
        self.weights = precision / (precision.sum() or 1)
        self.counts = np.maximum(self.counts, 1)
        self.means = self.sums / self.counts

    def variance(self, scales: Floats) -> float:
        """Return the variance of the arms' means, summed with `scales`. Clusters are the units."""
        residuals = (self.sample.values - self.means[self.at]) / self.counts[self.at]
        contributions = residuals * self.weights[self.sample.period] * scales[self.sample.dosed]
        clustered = np.bincount(self.sample.cluster, contributions)
        return float(max(contributions @ contributions, clustered @ clustered))


def rate_gain(sample: Sample) -> Estimate | None:
    """Estimate the gain in a pass rate. It is `None` until one period has runs of both arms."""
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
    half_width = _half_width(variance, thresholds.TYPICAL_GAIN)
    return gain, max(gain - half_width, -1.0), min(gain + half_width, 1.0)


def relative_change(sample: Sample) -> tuple[float, tuple[float, float] | None] | None:
    """Estimate the change in a mean, as a fraction, with an interval if there are enough runs."""
    cells = _Cells(sample.known())
    means = cells.weights @ cells.means
    if not means.all():
        return None
    ratio = float(means[1] / means[0])
    if cells.counts.sum(axis=0).min() < thresholds.MIN_RUNS_FOR_RATIO:
        return ratio - 1, None
    variance = cells.variance(np.array([-1, 1]) / means)
    half_width = min(
        _half_width(variance, thresholds.TYPICAL_LOG_RATIO), thresholds.MAX_LOG_RATIO_WIDTH
    )
    return ratio - 1, (ratio * math.exp(-half_width) - 1, ratio * math.exp(half_width) - 1)


def share_changes(dosed: Ints, moments: Sequence[str]) -> list[int]:
    """Find the indexes at which the share of dosed runs changes.

    Args:
        dosed: 1 or 0 for each run, in the order of time.
        moments: The day or time of each run. No change is placed between runs that share one.
    """
    cuts = np.array([n for n in range(1, len(dosed)) if moments[n] != moments[n - 1]], dtype=int)
    if not len(cuts) or dosed.min() == dosed.max():
        return []
    count, share, before = len(dosed), dosed.mean(), np.cumsum(dosed)[cuts - 1]
    spread = np.sqrt(share * (1 - share) * cuts * (count - cuts) / count)
    # With one run of slack, or a rare arm's run at either end would look like a change.
    z_scores = (np.abs(before - cuts * share) - 1) / spread
    if z_scores.max() < thresholds.SHARE_CHANGE_ERRORS:
        return []
    cut = int(cuts[z_scores.argmax()])
    later = share_changes(dosed[cut:], moments[cut:])
    return [*share_changes(dosed[:cut], moments[:cut]), cut, *(cut + each for each in later)]


def _half_width(variance: float, typical: float) -> float:
    if variance <= 0:
        return 0.0
    evidence = math.log1p(typical**2 / variance) - 2 * math.log(thresholds.LIVE_ERROR_RATE)
    return math.sqrt(variance * (1 + variance / typical**2) * evidence)
