"""Which dose the scores point to, and how likely it is to be the right one.

The right dose is the cheapest whose true score is within the margin of the best true score. The
choice applies that definition to the measured scores, with no prior, because a prior that helps one
kind of model harms another. Priors only say how far to trust the choice.

A posterior chance stays valid under any rule for stopping, but only if its prior describes the
world. So the stated confidence is the lowest over several priors. It then holds for each of them,
and for any mixture of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from memdose_dosing.calibration import thresholds
from memdose_dosing.calibration.comparison import Floats
from memdose_dosing.calibration.thresholds import GainPrior

# Three-point Gauss-Hermite quadrature, for averaging over a normal variable.
_NODES = np.sqrt(3) * np.array([-1, 0, 1])
_NODE_WEIGHTS = np.array([1, 4, 1]) / 6


@dataclass(frozen=True, slots=True)
class ScoreTable:
    """The scores so far. Only differences within a row are used, so difficulty drops out."""

    matrix: Floats
    """A row for each task (or scenario, for SGC) and a column for each dose. NaN if not run."""
    scenario: NDArray[np.intp]
    """The number of each row's scenario."""
    rate: float
    """The pass rate over all doses."""
    bias: float = 0.0
    """The variance of the error from partial credit, which more scenarios would not remove."""


@dataclass(frozen=True, slots=True)
class Posterior:
    """What the scores say about the true gains. Doses are numbered from the cheapest."""

    gains: Floats
    """Each dose's measured gain over the smallest dose."""
    error: Floats
    """The covariance of the errors in `gains`."""
    draws: Floats
    """Plausible true gains: a row for each dose and a column for each draw."""
    weights: Floats
    """The chance of each draw, with a row for each prior."""
    pooled_weights: Floats
    """The same under an equal mixture of the priors. Forecasts use these."""
    margin: float

    @property
    def choice(self) -> int:
        """The cheapest dose whose measured score is within the margin of the best."""
        return int(self._right_dose(self.gains))

    @property
    def confidence(self) -> float:
        """The chance that `choice` is right, under the prior that makes it lowest."""
        return float((self.weights @ (self._right_dose(self.draws) == self.choice)).min())

    def chance_of_change(self, share_done: float) -> float:
        """Return the chance that `choice` would be different after the remaining work.

        Args:
            share_done: The share of all the possible work that the scores come from.
        """
        doses, draws = self.draws.shape
        values, vectors = np.linalg.eigh(self.error)
        noise = vectors * np.sqrt(values.clip(0)) @ _normal_draws(doses)[1]
        noise = np.tile(noise, draws // thresholds.DRAWS)
        final = share_done * self.gains[:, None] + (1 - share_done) * self.draws
        final += np.sqrt(share_done * (1 - share_done)) * noise
        return float(self.pooled_weights @ (self._right_dose(final) != self.choice))

    def influence(self) -> Floats:
        """Return, for each dose, the highest chance that leaving it out changes the right dose."""
        right = self._right_dose(self.draws)
        chances = []
        for dose in range(len(self.draws)):
            without = self.draws.copy()
            without[dose] = -np.inf
            chances.append((self.weights @ (self._right_dose(without) != right)).max())
        return np.array(chances)

    def expected_gain(self, dose: int, baseline: int) -> float:
        """Return the mean true gain. Unlike the measured one, picking the winner adds no bias."""
        return float(self.pooled_weights @ (self.draws[dose] - self.draws[baseline]))

    def growth_to_settle(self, confidence: float) -> float:
        """Forecast how many times the present data would make the choice this confident."""
        right, columns = self._right_dose(self.draws), np.arange(self.draws.shape[1])
        behind = self.draws.max(axis=0) - self.draws
        cheaper = np.where(np.arange(len(behind))[:, None] < right, behind, np.inf).min(axis=0)
        rivals = behind.copy()
        rivals[right, columns] = np.inf
        # For each draw, how far a score must move before another dose becomes the right one.
        distances = np.minimum(
            cheaper - self.margin, self.margin + rivals.min(axis=0) - behind[right, columns]
        )
        power = thresholds.FORECAST_POWER
        distance = np.quantile(
            distances, 1 - power, weights=self.pooled_weights, method="inverted_cdf"
        )
        own = np.diag(self.error)
        variances = (own[:, None] + own - 2 * self.error)[self.choice]
        standard_errors = float(ndtri(confidence) + ndtri(power))
        return float(np.sort(variances)[1] * (standard_errors / max(distance, 1e-3)) ** 2)

    def _right_dose(self, scores: Floats) -> NDArray[np.intp]:
        return np.asarray(np.argmax(scores >= scores.max(axis=0) - self.margin - 1e-9, axis=0))


def fit_posterior(
    scores: ScoreTable, margin: float, by_cost: list[int], share_done: float = 1.0
) -> Posterior:
    """Combine the scores with the priors.

    Args:
        scores: The scores so far, with one column for each dose. Column 0 is the baseline.
        margin: How far below the best a cheaper dose may score, as a fraction.
        by_cost: The column numbers of `scores`, the cheapest dose first.
        share_done: If below 1, forecast the posterior after all the work, supposing that these
            scores are this share of it and that the measured gains stay as they are.
    """
    doses = scores.matrix.shape[1]
    seen = np.count_nonzero(~np.isnan(scores.matrix))
    rate = (scores.rate * seen + 2) / (seen + 4)  # Agresti and Coull's estimate is never 0 or 1.
    task_variance = rate * (1 - rate)
    measured, error = _estimate_gains(scores.matrix, thresholds.NOISE_VARIANCE * task_variance)
    widening = np.sqrt(_design_effects(scores))
    error = error * np.outer(widening, widening)
    bias = scores.bias * (np.eye(doses - 1) + 1)

    # The size of the error is itself estimated from the scenarios. Averaging over its possible
    # sizes, whose logarithm is about normal, approximates Student's t distribution.
    degrees_of_freedom = max(scores.scenario.max(), 3) / share_done
    scales = np.exp(1 / degrees_of_freedom + _NODES * np.sqrt(2 / degrees_of_freedom))
    errors = share_done * scales[:, None, None] * error + bias

    parts = [part for prior in thresholds.PRIORS for part in prior]
    gains, log_likelihood = _update(parts, task_variance, measured, errors)
    pooled = {part: chance for prior in thresholds.PRIORS for part, chance in prior.items()}
    return Posterior(
        gains=np.append(0.0, measured)[by_cost],
        error=np.pad(share_done * error + bias, (1, 0))[by_cost][:, by_cost],
        draws=np.vstack([np.zeros(gains.shape[1]), gains])[by_cost],
        weights=np.array([_weigh(prior, parts, log_likelihood) for prior in thresholds.PRIORS]),
        pooled_weights=_weigh(pooled, parts, log_likelihood),
        margin=margin,
    )


def _update(
    parts: list[GainPrior], task_variance: float, measured: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """Apply Bayes' rule to each normal prior, with each possible covariance of the error.

    Returns the draws of all these posteriors side by side, and the log likelihood of each.
    """
    count = len(measured)
    table = np.array([(part.mean, part.deviation, part.correlation) for part in parts])
    means, deviations, correlations = table.T[:, :, None, None, None]
    means = means * np.sqrt(task_variance)
    priors = deviations**2 * task_variance * (correlations + (1 - correlations) * np.eye(count))
    precision, residual = np.linalg.inv(priors + errors), measured[:, None] - means
    distance = (residual * (precision @ residual)).sum(axis=(2, 3))
    shrinkage = priors @ precision
    roots = np.linalg.cholesky(shrinkage @ errors + 1e-12 * np.eye(count))
    draws = means + shrinkage @ residual + roots @ _normal_draws(count + 1)[0]
    log_likelihood = (np.linalg.slogdet(precision)[1] - distance) / 2
    return np.moveaxis(draws, 2, 0).reshape(count, -1), log_likelihood


def _weigh(
    prior: Mapping[GainPrior, float], parts: list[GainPrior], log_likelihood: Floats
) -> Floats:
    """Return the posterior chance of each draw under one mixture of `parts`."""
    chances = np.outer([prior.get(part, 0.0) for part in parts], _NODE_WEIGHTS)
    log_likelihood = np.where(chances > 0, log_likelihood, -np.inf)
    chances = (chances * np.exp(log_likelihood - log_likelihood.max())).ravel()
    return np.repeat(chances / chances.sum() / thresholds.DRAWS, thresholds.DRAWS)


def _normal_draws(doses: int) -> tuple[Floats, Floats]:
    """Return independent standard normal draws for the true gains and for future scores.

    They are evenly spread (a Kronecker sequence) and fixed, so a verdict depends on the data alone.
    """
    steps = 2 ** (np.arange(1, 2 * doses) / (2 * doses))
    half = ndtri(np.outer(steps, np.arange(1, thresholds.DRAWS // 2 + 1)) % 1)
    draws = np.hstack([half, -half])
    draws = np.linalg.solve(np.linalg.cholesky(draws @ draws.T / thresholds.DRAWS), draws)
    return draws[: doses - 1], draws[doses - 1 :]


def _design_effects(scores: ScoreTable) -> Floats:
    """Return the factor by which correlated variants raise the variance of each dose's gain."""
    products = pairs = 0.0
    siblings = []
    for column in scores.matrix.T[1:]:
        differences = column - scores.matrix[:, 0]
        differences = differences[~np.isnan(differences)]
        scenario, differences = (
            scores.scenario[: len(differences)],
            differences - differences.mean(),
        )
        sizes, sums = np.bincount(scenario), np.bincount(scenario, differences)
        siblings.append(sizes @ sizes / len(differences) - 1)
        if (squares := differences @ differences) > 1e-9:
            products += (sums @ sums - squares) / (2 * squares / len(differences))
            pairs += siblings[-1] * len(differences) / 2
    correlation = (
        products
        + thresholds.WITHIN_SCENARIO_CORRELATION * thresholds.WITHIN_SCENARIO_CORRELATION_WEIGHT
    ) / (pairs + thresholds.WITHIN_SCENARIO_CORRELATION_WEIGHT)
    return np.array([1 + max(correlation, 0.0) * each for each in siblings])


def _estimate_gains(matrix: Floats, prior_variance: float) -> tuple[Floats, Floats]:
    """Estimate each dose's gain over the first, and their covariance.

    This is generalised least squares, over blocks of rows that the same doses ran.
    """
    doses = matrix.shape[1]
    noise = _noise_covariance(matrix, prior_variance)
    information, weighted_sums = np.zeros((doses, doses)), np.zeros(doses)
    rows_done = np.count_nonzero(~np.isnan(matrix), axis=0)
    ends = sorted(set(rows_done.tolist()))
    for start, end in zip([0, *ends], ends, strict=False):
        ran = np.flatnonzero(rows_done >= end)
        precision = np.linalg.inv(noise[np.ix_(ran, ran)])
        level = precision.sum(axis=0)
        precision -= np.outer(level, level) / level.sum()
        information[np.ix_(ran, ran)] += (end - start) * precision
        weighted_sums[ran] += precision @ matrix[start:end, ran].sum(axis=0)
    error: Floats = np.linalg.inv(information[1:, 1:]).astype(np.float64)
    return error @ weighted_sums[1:], error


def _noise_covariance(matrix: Floats, prior_variance: float) -> Floats:
    """Estimate the covariance of one row's scores from the variance of each pair's difference.

    Pairs are kept apart because two doses that often show the same text differ less.
    """
    doses = matrix.shape[1]
    differences = matrix[:, :, None] - matrix[:, None, :]
    counts = np.count_nonzero(~np.isnan(differences), axis=0)
    differences = np.nan_to_num(differences)
    squares = (differences**2).sum(axis=0) - differences.sum(axis=0) ** 2 / counts
    pairs = 1 - np.eye(doses)
    pooled = (
        (squares * pairs).sum() / pairs.sum() + thresholds.NOISE_VARIANCE_WEIGHT * prior_variance
    ) / (((counts - 1) * pairs).sum() / pairs.sum() + thresholds.NOISE_VARIANCE_WEIGHT)
    variances = (
        pairs
        * (squares + 2 * thresholds.NOISE_VARIANCE_WEIGHT * pooled)
        / (counts - 1 + 2 * thresholds.NOISE_VARIANCE_WEIGHT)
    )
    centre = np.eye(doses) - 1 / doses
    values, vectors = np.linalg.eigh(-centre @ variances @ centre / 2 + pooled / doses)
    covariance: Floats = (
        vectors * np.maximum(values, pooled * thresholds.MIN_NOISE_SHARE)
    ) @ vectors.T
    return covariance


def blend_partial_credit(passes: Floats, credit: Floats) -> tuple[Floats, float]:
    """Mix partial credit into the passes, as a control variate.

    A near miss says more than a plain failure, but a dose can also raise credit and solve nothing.
    So credit is used only as far as it lowers the error, counting that possible bias, and its
    weight falls as scenarios add up. No reported score or proof uses it.

    Returns:
        Scores on the scale of passes, and the variance of the bias that the credit adds.
    """
    rows_done = np.count_nonzero(~np.isnan(passes), axis=0)
    rows, columns = slice(rows_done.max()), rows_done == rows_done.max()
    x, y = passes[rows][:, columns], credit[rows][:, columns]
    slope = _credit_per_pass(x, y)
    if slope is None:
        return passes, 0.0
    count, doses = x.shape
    contrast, excess = _within_rows(x), _within_rows(x - y / slope)
    offset = excess.mean(axis=0)
    contrast, excess = contrast - contrast.mean(axis=0), excess - offset
    scale = count * (count - 1) * (doses - 1)
    noise, shared = (excess**2).sum() / scale, (contrast * excess).sum() / scale
    bias = thresholds.CREDIT_BIAS**2 / 2 + max(offset @ offset / (doses - 1) - noise, 0.0)
    weight = min(shared / (noise + bias), 1.0)
    if (
        weight * shared <= thresholds.MIN_CREDIT_BENEFIT * (contrast**2).sum() / scale
        or weight <= 0
    ):
        return passes, 0.0
    return passes - weight * (passes - credit / slope), float(weight**2 * bias)


def _credit_per_pass(passes: Floats, credit: Floats) -> float | None:
    """Estimate how much credit rises with a pass, or return `None` if that is unclear.

    It compares easy and hard rows. The other doses say which are easy, since their luck is
    independent of this dose's.
    """
    if min(passes.shape) < 2:
        return None
    own = passes - passes.mean(axis=0)
    others = own.sum(axis=1, keepdims=True) - own
    agreement = (own * others).sum()
    if agreement <= thresholds.MIN_DIFFICULTY_CORRELATION * np.sqrt(
        (own**2).sum() * (others**2).sum()
    ):
        return None
    slope = float((credit * others).sum() / agreement)
    return slope if slope > thresholds.MIN_CREDIT_PER_PASS else None


def _within_rows(matrix: Floats) -> Floats:
    centred: Floats = matrix - matrix.mean(axis=1, keepdims=True)
    return centred
