"""Which dose the scores point to, and how likely that is to be the right one.

Scores are a matrix with a column for each dose, and NaN where a dose has not run. Only differences
within a row are used, so a task's difficulty drops out.

The choice follows the measured leads alone: any prior that helps one kind of model costs another
kind points. Priors only say how far to trust it. They are mixtures of normals, which keeps the
posterior in closed form.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dosing.rule.intervals import Floats

# Sizes are in units of sqrt(p(1-p)) at the pass rate p, as there is less room near 0 and 1. At a
# pass rate of a half, 0.2 is ten points.
SPREADS = np.array([0.02, 0.12, 0.12, 0.4, 0.9])
"""How far apart two doses may be: from working alike to anything at all."""
GAINS = np.array([0.0, 0.06, 0.06, 0.25, 0.2])
LINKS = np.array([0.5, 0.0, 0.5, 0.5, 0.5])
"""The gain over the smallest dose that goes with each spread, on average."""
PRIORS = np.array([[0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0.5, 0, 0, 0.4, 0.1]])
"""The chance of each spread, for one who expects small gains and for one who expects none."""
NOISE = 0.9
"""The variance of one row's difference between two doses, before any is seen."""
NOISE_WEIGHT = 5
"""How many rows that guess is worth."""
KINSHIP = 0.2
"""The correlation of that difference between a scenario's variants, before any is seen."""
KINSHIP_WEIGHT = 10
"""How many pairs of variants that guess is worth."""
_DRAWS = 256
_NODES = np.sqrt(3) * np.array([-1, 0, 1])
_NODE_WEIGHTS = np.array([1, 4, 1]) / 6


@dataclass(frozen=True, slots=True)
class ScoreTable:
    matrix: Floats
    scenario: NDArray[np.intp]
    """The number of each row's scenario."""
    rate: float
    """The pass rate over all doses."""
    bias: float = 0.0
    """The variance of a dose's error that no number of scenarios would remove."""


@dataclass(frozen=True, slots=True)
class Belief:
    """Its doses are numbered from the cheapest, and its scores are known up to a shift."""

    leads: Floats
    """As measured."""
    error: Floats
    """Their covariance."""
    draws: Floats
    """Plausible true scores: a row for each dose."""
    weights: Floats
    """Of the draws: a row for each of `PRIORS`."""
    margin: float

    def choice(self) -> tuple[int, float]:
        """The cheapest dose within the margin of the top score, and its lowest chance."""
        dose = int(self._right(self.leads))
        return dose, float((self.weights @ (self._right(self.draws) == dose)).min())

    def chance_of_change(self, share: float) -> float:
        """The chance that the choice would differ on all the data, of which `share` is in."""
        values, vectors = np.linalg.eigh(self.error)
        noise = vectors * np.sqrt(values.clip(0)) @ _noise(2 * len(values) - 1)[-len(values) :]
        final = share * self.leads[:, None] + (1 - share) * self.draws
        final += np.sqrt(share * (1 - share)) * np.tile(noise, final.shape[1] // _DRAWS)
        return float(self.weights[-1] @ (self._right(final) != self.choice()[0]))

    def stakes(self) -> Floats:
        """For each dose, the chance that the right choice would be another without it."""
        right = self._right(self.draws)
        stakes = []
        for dose in range(len(self.draws)):
            without = self.draws.copy()
            without[dose] = -np.inf
            stakes.append((self.weights @ (self._right(without) != right)).max())
        return np.array(stakes)

    def expected_lead(self, dose: int, other: int) -> float:
        """Unlike the measured lead, this is not flattered by picking the dose that came first."""
        return float(self.weights[-1] @ (self.draws[dose] - self.draws[other]))

    def times_to_settle(self, sureness: float) -> float:
        """How many times the data would, three times in four, put the truth clear of the margin.

        `sureness` is how clear, in standard errors.
        """
        right, columns = self._right(self.draws), np.arange(self.draws.shape[1])
        behind = self.draws.max(axis=0) - self.draws
        cheaper = np.where(np.arange(len(behind))[:, None] < right, behind, np.inf).min(axis=0)
        rivals = behind.copy()
        rivals[right, columns] = np.inf
        room = np.minimum(
            cheaper - self.margin, self.margin + rivals.min(axis=0) - behind[right, columns]
        )
        slack = np.quantile(room, 0.25, weights=self.weights[-1], method="inverted_cdf")
        own = np.diag(self.error)
        variances = (own[:, None] + own - 2 * self.error)[self.choice()[0]]
        return float(np.sort(variances)[1] * (sureness / max(slack, 1e-3)) ** 2)

    def _right(self, scores: Floats) -> NDArray[np.intp]:
        return np.asarray(np.argmax(scores >= scores.max(axis=0) - self.margin - 1e-9, axis=0))


def believe(scores: ScoreTable, margin: float, by_cost: list[int], share: float = 1.0) -> Belief:
    doses = scores.matrix.shape[1]
    seen = np.count_nonzero(~np.isnan(scores.matrix))
    rate = (scores.rate * seen + 2) / (seen + 4)
    unit, pairs = rate * (1 - rate), np.eye(doses - 1) + 1
    estimate, error = _contrasts(scores.matrix, NOISE * unit)
    widening = np.sqrt(_design_effects(scores))
    error = error * np.outer(widening, widening)
    freedom = max(scores.scenario.max(), 3) / share
    scales = np.exp(1 / freedom + _NODES * np.sqrt(2 / freedom))
    errors = share * scales[:, None, None] * error + scores.bias * pairs
    error = share * error + scores.bias * pairs

    links = LINKS[:, None, None, None]
    priors = SPREADS[:, None, None, None] ** 2 * unit * (links + (1 - links) * np.eye(doses - 1))
    centres = GAINS[:, None, None, None] * np.sqrt(unit)
    inverse, surprise = np.linalg.inv(priors + errors), estimate[:, None] - centres
    fit = (np.linalg.slogdet(inverse)[1] - (surprise * (inverse @ surprise)).sum(axis=(2, 3))) / 2
    gain = priors @ inverse
    roots = np.linalg.cholesky(gain @ errors + 1e-12 * np.eye(doses - 1))
    gains = centres + gain @ surprise + roots @ _noise(2 * doses - 1)[: doses - 1]
    draws = np.zeros((doses, fit.size * _DRAWS))
    draws[1:] = np.moveaxis(gains, 2, 0).reshape(doses - 1, -1)
    chances = np.vstack([PRIORS, PRIORS.mean(axis=0)])[:, :, None] * _NODE_WEIGHTS
    fit = np.where(chances > 0, fit, -np.inf)
    shares = chances * np.exp(fit - fit.max(axis=(1, 2), keepdims=True))
    shares = shares.reshape(len(shares), -1)
    weights = np.repeat(shares / shares.sum(axis=1, keepdims=True) / _DRAWS, _DRAWS, axis=1)
    padded = np.zeros((doses, doses))
    padded[1:, 1:] = error
    leads = np.append(0.0, estimate)
    return Belief(leads[by_cost], padded[by_cost][:, by_cost], draws[by_cost], weights, margin)


def _design_effects(scores: ScoreTable) -> Floats:
    """How much the variance of each dose's lead grows because variants move together."""
    products = pairs = 0.0
    company = []
    for column in scores.matrix.T[1:]:
        gaps = column - scores.matrix[:, 0]
        gaps = gaps[~np.isnan(gaps)]
        scenario, gaps = scores.scenario[: len(gaps)], gaps - gaps.mean()
        sizes, sums = np.bincount(scenario), np.bincount(scenario, gaps)
        company.append(sizes @ sizes / len(gaps) - 1)
        if (squares := gaps @ gaps) > 1e-9:
            products += (sums @ sums - squares) / (2 * squares / len(gaps))
            pairs += company[-1] * len(gaps) / 2
    kinship = (products + KINSHIP * KINSHIP_WEIGHT) / (pairs + KINSHIP_WEIGHT)
    return np.array([1 + max(kinship, 0.0) * each for each in company])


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


def _noise(dimensions: int) -> Floats:
    """Evenly spread normal draws, the same every time: a verdict depends on the data alone."""
    steps = 2 ** (np.arange(1, dimensions + 1) / (dimensions + 1))
    half = ndtri(np.outer(steps, np.arange(1, _DRAWS // 2 + 1)) % 1)
    noise = np.hstack([half, -half])
    return np.linalg.solve(np.linalg.cholesky(noise @ noise.T / _DRAWS), noise).astype(np.float64)
