"""How likely each dose is to be the right one, given the scenarios run so far.

Scores are a matrix with a row for each scenario and a column for each dose, and NaN where a dose
has not run. Only differences within a row are used, so a scenario's difficulty drops out.

The prior is a mixture of normals, which keeps the posterior in closed form. It says what dose
studies find: doses either score about the same, or differ by a good deal. That is why a lead of
four points on forty tasks does not buy a dearer dose, as it would by taking the top score.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dosing.rule.intervals import Floats

# Sizes are in units of sqrt(p(1-p)) at the pass rate p, as there is less room near 0 and 1. At a
# pass rate of a half, 0.2 is ten points.
ALIKE = 0.028
"""The spread between doses that work alike."""
APART = ((0.72, 0.23, 0.15), (0.18, -0.23, 0.15), (0.1, 0.0, 0.8))
"""Weight, mean and spread of the lead of doses that stand out: a gain, a loss, or anything."""
UNRELATED = ((0.85, 0.1, 0.28), (0.15, 0.0, 0.8))
"""The same where every dose has an effect of its own."""
SHAPES = (0.25, 0.58, 0.17)
"""The chances that all doses are alike, that some neighbours stand out, and that all differ."""
NOISE = 1.4
"""The variance of one task's difference between two doses, before any is seen."""
NOISE_WEIGHT = 5
"""How many scenarios that guess is worth."""
NEAR_TIE = 0.04
"""A choice that is this much beyond the margin is wrong, but not by much."""
_DRAWS = 2048


@dataclass(frozen=True, slots=True)
class Belief:
    draws: Floats
    """Plausible true scores, up to a shift: a row for each dose, from the cheapest."""
    unaided: Floats
    """The same from the data alone, with a flat prior."""
    margin: float

    def choice(self) -> tuple[int, float]:
        """The dose most likely to be the cheapest within the margin of the best, and how surely.

        The prior may not settle it alone: the confidence is no higher than the data's own that no
        other dose is much better.
        """
        votes = np.bincount(self._right(self.draws))
        dose = int(votes.argmax())
        shortfall = self.unaided.max(axis=0) - self.unaided[dose]
        return dose, min(
            float(votes[dose] / _DRAWS), float(np.mean(shortfall <= self.margin + NEAR_TIE))
        )

    def stakes(self) -> Floats:
        """For each dose, the chance that the right choice would be another without it."""
        right = self._right(self.draws)
        stakes = []
        for dose in range(len(self.draws)):
            without = self.draws.copy()
            without[dose] = -np.inf
            stakes.append(np.count_nonzero(self._right(without) != right) / _DRAWS)
        return np.array(stakes)

    def beats(self, dose: int, other: int, by: float = 0.0) -> float:
        return float(np.mean(self.draws[dose] - self.draws[other] > by))

    def _right(self, draws: Floats) -> NDArray[np.intp]:
        return np.asarray(np.argmax(draws >= draws.max(axis=0) - self.margin, axis=0))


@dataclass(frozen=True, slots=True)
class ScoreTable:
    matrix: Floats
    rate: float
    """The pass rate over all doses."""
    size: float
    """Tasks in a scenario, on average."""
    bias: float = 0.0
    """The variance of a dose's error that no number of scenarios would remove."""


def believe(scores: ScoreTable, margin: float, by_cost: list[int], times: float = 1.0) -> Belief:
    """The posterior. With `times`, what it would be if that many times the data said the same."""
    doses = scores.matrix.shape[1]
    seen = np.count_nonzero(~np.isnan(scores.matrix))
    rate = (scores.rate * seen + 1) / (seen + 2)
    unit = rate * (1 - rate)
    estimate, error = _contrasts(scores.matrix, NOISE * unit / scores.size)
    error = error / times + scores.bias * (np.eye(doses - 1) + 1)

    weights, centres, priors = _prior(doses)
    centres, priors = centres * np.sqrt(unit), priors * unit
    surprise = estimate - centres
    inverse = np.linalg.inv(priors + error)
    distance = np.einsum("ci,cij,cj->c", surprise, inverse, surprise)
    fit = np.log(weights) + (np.linalg.slogdet(inverse)[1] - distance) / 2
    shares = np.cumsum(np.exp(fit - fit.max()))
    gain = priors @ inverse
    means = centres + np.einsum("cij,cj->ci", gain, surprise)
    roots = np.linalg.cholesky(gain @ error + 1e-12 * np.eye(doses - 1))

    ends = np.rint(shares / shares[-1] * _DRAWS).astype(int)
    noise, draws = _noise(doses - 1), np.zeros((doses, _DRAWS))
    for mean, root, start, end in zip(means, roots, [0, *ends], ends, strict=False):
        draws[1:, start:end] = mean[:, None] + root @ noise[:, start:end]
    unaided = np.vstack([np.zeros(_DRAWS), estimate[:, None] + np.linalg.cholesky(error) @ noise])
    return Belief(draws[by_cost], unaided[by_cost], margin)


def _contrasts(matrix: Floats, guess: float) -> tuple[Floats, Floats]:
    """Each dose's lead over the first, and their covariance, by generalised least squares."""
    doses = matrix.shape[1]
    noise = _noise_covariance(matrix, guess)
    information, pull = np.zeros((doses, doses)), np.zeros(doses)
    reach = np.count_nonzero(~np.isnan(matrix), axis=0)
    ends = sorted(set(reach.tolist()))
    for start, end in zip([0, *ends], ends, strict=False):
        ran = np.flatnonzero(reach >= end)
        precision = np.linalg.inv(noise[np.ix_(ran, ran)])
        level = precision.sum(axis=0)
        precision -= np.outer(level, level) / level.sum()
        information[np.ix_(ran, ran)] += (end - start) * precision
        pull[ran] += precision @ matrix[start:end, ran].sum(axis=0)
    error: Floats = np.linalg.inv(information[1:, 1:]).astype(np.float64)
    return error @ pull[1:], error


def _noise_covariance(matrix: Floats, guess: float) -> Floats:
    """Built from each pair's variance, as two doses that often show the same text differ less."""
    doses = matrix.shape[1]
    gaps = matrix[:, :, None] - matrix[:, None, :]
    counts = np.count_nonzero(~np.isnan(gaps), axis=0)
    gaps = np.nan_to_num(gaps)
    squares = (gaps**2).sum(axis=0) - gaps.sum(axis=0) ** 2 / counts
    pairs = 1 - np.eye(doses)
    pooled = ((squares * pairs).sum() / pairs.sum() + NOISE_WEIGHT * guess) / (
        ((counts - 1) * pairs).sum() / pairs.sum() + NOISE_WEIGHT
    )
    variances = pairs * (squares + 2 * NOISE_WEIGHT * pooled) / (counts - 1 + 2 * NOISE_WEIGHT)
    centre = np.eye(doses) - 1 / doses
    values, vectors = np.linalg.eigh(-centre @ variances @ centre / 2 + pooled / doses)
    covariance: Floats = (vectors * np.maximum(values, pooled / 50)) @ vectors.T
    return covariance


@cache
def _prior(doses: int) -> tuple[Floats, Floats, Floats]:
    """The mixture's weights, and its means and covariances of each dose's lead over the first."""
    index = np.arange(1, doses)
    independent = (np.eye(doses - 1) + 1) / 2
    alike = ALIKE**2 * independent
    groups = [(index >= first) & (index <= last) for first in index for last in index[first - 1 :]]
    odds = np.array([1.0 if group.sum() == 1 else 0.4 for group in groups])
    parts = [(SHAPES[0], np.zeros(doses - 1), alike)]
    parts += [
        (SHAPES[1] * share * weight, mean * group, alike + spread**2 * np.outer(group, group))
        for group, share in zip(groups, odds / odds.sum(), strict=True)
        for weight, mean, spread in APART
    ]
    parts += [
        (SHAPES[2] * weight, np.full(doses - 1, mean), spread**2 * independent)
        for weight, mean, spread in UNRELATED
    ]
    weights, means, covariances = map(np.array, zip(*parts, strict=True))
    return weights, means, covariances


@cache
def _noise(dimensions: int) -> Floats:
    """The same draws every time, in opposite pairs, so that a verdict depends on the data alone."""
    half = np.random.default_rng(0).standard_normal((dimensions, _DRAWS // 2))
    return np.stack([half, -half], axis=2).reshape(dimensions, _DRAWS)
