"""Scores, paired gains, intervals and tests. None of them uses a prior on the gains.

The scenario is the independent unit, because its variants tend to pass or fail together. The
interval functions take, for each scenario, a total and a size (its number of tasks). Their `tail`
is the chance of error on each side.
"""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from math import comb
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtr, stdtrit

from memdose_dosing.calibration import thresholds
from memdose_dosing.calibration.results import Comparison, Interval, Metric, Summary
from memdose_dosing.errors import InputError
from memdose_dosing.records import Outcome, Task

Floats = NDArray[np.float64]
Arm = Mapping[str, Sequence[Outcome]]
"""Each task's outcomes by its id, in the order of their trials."""
Unit = Literal["usd", "tokens"]
Measure = Callable[[Outcome], float | None]

COSTS: Mapping[Unit, Measure] = {"usd": lambda o: o.cost, "tokens": lambda o: o.tokens}


def summarise(tasks: Sequence[Task], arm: Arm, sgc_of: Container[str] | None = None) -> Summary:
    """Compute the scores and costs of one arm.

    Args:
        tasks: Every variant, whether it ran or not, so that incomplete scenarios are known.
        arm: The outcomes.
        sgc_of: If given, SGC counts only these scenarios.
    """
    ran, complete = _scenarios(tasks, sgc_of, arm)
    outcomes = [outcome for ids in ran for id in ids for outcome in arm[id]]
    passes, sizes = _totals(ran, arm, _passed), _sizes(ran)
    solved = _solved(complete, arm)
    return Summary(
        episodes=len(outcomes),
        passes=sum(outcome.success for outcome in outcomes),
        tasks=int(sizes.sum()),
        scenarios=len(ran),
        tgc=_percent(passes.sum() / sizes.sum()),
        tgc_interval=_percents(rate_interval(passes, sizes)),
        sgc=_percent(solved.mean()) if complete else None,
        sgc_interval=_percents(rate_interval(solved, np.ones(len(complete)))) if complete else None,
        tokens_per_task=_per_task(ran, arm, COSTS["tokens"]),
        cost_per_task=_per_task(ran, arm, COSTS["usd"]),
        pass_k=_pass_k(ran, arm),
    )


def compare_arms(
    tasks: Sequence[Task],
    baseline: Arm,
    arm: Arm,
    *,
    tail: float = thresholds.TAIL,
    metric: Metric = "tgc",
    sgc_of: Container[str] | None = None,
) -> Comparison:
    """Compare an arm with a baseline, on the tasks that both ran.

    Args:
        tasks: Every variant, whether it ran or not.
        baseline: The outcomes to compare with.
        arm: The outcomes whose gain is measured.
        tail: The chance of error on each side of an interval. For several arms, use `tail_for`.
        metric: The score on which a gain or a loss counts as proven.
        sgc_of: If given, SGC counts only these scenarios.
    """
    ran, complete = _scenarios(tasks, sgc_of, baseline, arm)
    before, after, sizes = _totals(ran, baseline, _passed), _totals(ran, arm, _passed), _sizes(ran)
    interval = gain_interval(after - before, sizes, tail)
    solved = _solved(complete, arm) - _solved(complete, baseline)
    sgc_interval = gain_interval(solved, np.ones(len(complete)), tail) if complete else None
    low, high = interval if metric == "tgc" else sgc_interval or (-1.0, 1.0)
    changes = [_mean(arm[id], _passed) - _mean(baseline[id], _passed) for ids in ran for id in ids]
    outcomes = [o for ids in ran for id in ids for o in (*baseline[id], *arm[id])]
    unit = cost_unit(outcomes)
    cost_change, cost_interval = _cost_change(ran, baseline, arm, unit, tail)
    counted = all(o.tokens is not None for o in outcomes)
    token_change, token_interval = _cost_change(
        ran, baseline, arm, "tokens" if counted else None, tail
    )
    return Comparison(
        tasks=len(changes),
        scenarios=len(ran),
        tgc=_percent(after.sum() / sizes.sum()),
        baseline_tgc=_percent(before.sum() / sizes.sum()),
        gain=_percent(fmean(changes)),
        interval=_percents(interval),
        sgc_scenarios=len(complete),
        sgc_gain=_percent(solved.mean()) if complete else None,
        sgc_interval=_percents(sgc_interval) if sgc_interval else None,
        cost_change=cost_change,
        cost_interval=cost_interval,
        cost_unit=unit,
        token_change=token_change,
        token_interval=token_interval,
        fixed=sum(change > 1e-9 for change in changes),
        broken=sum(change < -1e-9 for change in changes),
        gain_proven=low > 0,
        harm_proven=high < 0,
    )


def cost_unit(outcomes: Iterable[Outcome]) -> Unit | None:
    """Return `usd` if every outcome has a price, or else `tokens` if every one has a count."""
    listed = list(outcomes)
    for unit, measure in COSTS.items():
        values = [measure(outcome) for outcome in listed]
        if None not in values and any(values):
            return unit
    return None


def by_scenario(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    """Group tasks by their scenario, keeping their order."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.scenario, []).append(task)
    return groups


def tail_for(comparisons: int) -> float:
    """Return the tail that keeps the chance of any false proof under 5% (Bonferroni's bound)."""
    return min(thresholds.TAIL, 2 * thresholds.TAIL / max(comparisons, 1))


def rate_interval(
    totals: Floats, sizes: Floats, tail: float = thresholds.TAIL
) -> tuple[float, float]:
    """Return a Jeffreys interval for a pass rate, using the effective number of tasks."""
    rate = float(totals.sum() / sizes.sum())
    effective = _effective_scenarios(sizes)
    if 0 < rate < 1 and len(sizes) > 1:
        # Add one scenario whose variants all agree, so that a few equal scores do not look exact.
        spread = rate * (1 - rate)
        variance = _variance(totals, sizes) + spread / effective**2
        effective = min(max(spread / variance, effective), float(sizes.sum()))
    passes, failures = rate * effective + 0.5, (1 - rate) * effective + 0.5
    low, high = betaincinv(passes, failures, [tail, 1 - tail])
    return min(float(low), rate), max(float(high), rate)


def gain_interval(
    totals: Floats, sizes: Floats, tail: float = thresholds.TAIL
) -> tuple[float, float]:
    """Return a t interval for a mean gain. It excludes zero only if the sign-flip test agrees."""
    if len(sizes) < 2:
        return -1.0, 1.0
    gain = float(totals.sum() / sizes.sum())
    effective = _effective_scenarios(sizes)
    # Scenarios that all agree do not show that the next one would: allow for one that differs.
    variance = max(_variance(totals, sizes), 1 / effective**2)
    half_width = _quantile(effective, tail) * math.sqrt(variance)
    low, high = max(gain - half_width, -1.0), min(gain + half_width, 1.0)
    if low > 0 and sign_flip_p(totals) > tail:
        low = 0.0
    if high < 0 and sign_flip_p(-totals) > tail:
        high = 0.0
    return low, high


def ratio_interval(
    totals: Floats, baseline: Floats, tail: float = thresholds.TAIL
) -> tuple[float, float] | None:
    """Return an interval for the ratio of two sums, by the delta method on its logarithm."""
    count = len(totals)
    if count < 2 or totals.sum() <= 0:
        return None
    shares = totals / totals.sum() - baseline / baseline.sum()
    half_width = _quantile(count, tail) * math.sqrt(float(shares @ shares) * count / (count - 1))
    ratio, half_width = float(totals.sum() / baseline.sum()), min(half_width, 10.0)
    return ratio * math.exp(-half_width), ratio * math.exp(half_width)


def sign_flip_p(totals: Floats) -> float:
    """Return the chance of a sum this high if each scenario's difference had a random sign."""
    differences = totals[np.abs(totals) > 1e-9]
    if not len(differences):
        return 1.0
    if len(differences) > thresholds.MAX_EXACT_SCENARIOS:
        return float(ndtr(-differences.sum() / math.sqrt(differences @ differences)))
    # Twelfths are exact for up to four trials; very large scenarios get a coarser lattice.
    steps = np.rint(differences * min(12.0, 240 / np.abs(differences).max())).astype(int)
    chances = np.zeros(np.abs(steps).sum() + 1)
    chances[0] = 1.0
    for step in np.abs(steps[steps != 0]):
        chances[step:] = chances[step:] + chances[:-step]
        chances /= 2
    return float(chances[steps[steps > 0].sum() :].sum())


def _variance(totals: Floats, sizes: Floats) -> float:
    """Return the cluster-robust variance of the mean, corrected for large scenarios (CR2)."""
    count = sizes.sum()
    residuals = totals - sizes * totals.sum() / count
    return float((residuals**2 / (1 - sizes / count)).sum() / count**2)


def _effective_scenarios(sizes: Floats) -> float:
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _quantile(scenarios: float, tail: float) -> float:
    return float(stdtrit(max(scenarios - 1, 1.0), 1 - tail))


def _solved_share(ids: Sequence[str], arm: Arm) -> float:
    """The share of trials in which every variant of a scenario passed."""
    trials = zip(*(arm[id] for id in ids), strict=False)
    return fmean([all(outcome.success for outcome in trial) for trial in trials])


def _scenarios(
    tasks: Sequence[Task], sgc_of: Container[str] | None, *arms: Arm
) -> tuple[list[list[str]], list[list[str]]]:
    """Return the task ids that every arm ran, by scenario, and those of complete scenarios."""
    ran, complete = [], []
    for name, variants in by_scenario(tasks).items():
        ids = [task.id for task in variants if all(arm.get(task.id) for arm in arms)]
        if ids:
            ran.append(ids)
        if len(ids) == len(variants) and (sgc_of is None or name in sgc_of):
            complete.append(ids)
    if not ran:
        raise InputError("No task has a result in every arm, so there is nothing to compare.")
    return ran, complete


def _cost_change(
    ran: list[list[str]], baseline: Arm, arm: Arm, unit: Unit | None, tail: float
) -> tuple[float | None, Interval | None]:
    if unit is None:
        return None, None
    before, after = _totals(ran, baseline, COSTS[unit]), _totals(ran, arm, COSTS[unit])
    if before.sum() <= 0:
        return None, None
    ratios = ratio_interval(after, before, tail)
    interval = _percents((ratios[0] - 1, ratios[1] - 1)) if ratios else None
    return _percent(after.sum() / before.sum() - 1), interval


def _passed(outcome: Outcome) -> float:
    return float(outcome.success)


def _mean(outcomes: Sequence[Outcome], measure: Measure) -> float:
    if len(outcomes) == 1:  # the usual case, and the rule's inner loop
        return measure(outcomes[0]) or 0.0
    return sum(measure(outcome) or 0.0 for outcome in outcomes) / len(outcomes)


def _totals(scenarios: list[list[str]], arm: Arm, measure: Measure) -> Floats:
    return np.array([sum(_mean(arm[id], measure) for id in ids) for ids in scenarios])


def _sizes(scenarios: list[list[str]]) -> Floats:
    return np.array([len(ids) for ids in scenarios], dtype=float)


def _solved(scenarios: list[list[str]], arm: Arm) -> Floats:
    return np.array([_solved_share(ids, arm) for ids in scenarios])


def _per_task(scenarios: list[list[str]], arm: Arm, measure: Measure) -> float | None:
    trials = [arm[id] for ids in scenarios for id in ids]
    if any(measure(outcome) is None for outcomes in trials for outcome in outcomes):
        return None
    return fmean([_mean(outcomes, measure) for outcomes in trials])


def _pass_k(scenarios: list[list[str]], arm: Arm) -> tuple[float, ...]:
    counts = [(sum(o.success for o in arm[id]), len(arm[id])) for ids in scenarios for id in ids]
    most = min(trials for _, trials in counts)
    return tuple(
        _percent(fmean([comb(passes, k) / comb(trials, k) for passes, trials in counts]))
        for k in range(1, most + 1)
    )


def _percent(fraction: float) -> float:
    return round(100 * float(fraction), 2) + 0.0  # adding zero turns -0.0 into 0.0


def _percents(interval: tuple[float, float]) -> Interval:
    return _percent(interval[0]), _percent(interval[1])
