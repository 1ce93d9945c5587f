"""One arm's scores, and its paired gain over another, with the scenario as the unit."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from math import comb
from statistics import fmean
from typing import Literal

import numpy as np

from dosing.errors import InputError
from dosing.rule.intervals import TAIL, Floats, gain_interval, rate_interval, ratio_interval
from dosing.rule.results import Comparison, Interval, Metric, Summary
from dosing.task import Outcome, Task

Arm = Mapping[str, Sequence[Outcome]]
"""Each task's outcomes by its id, in the order of their trials."""
Unit = Literal["usd", "tokens"]
Measure = Callable[[Outcome], float | None]

COSTS: Mapping[Unit, Measure] = {"usd": lambda o: o.cost, "tokens": lambda o: o.tokens}


def summarise(tasks: Sequence[Task], arm: Arm, sgc_of: Container[str] | None = None) -> Summary:
    """`tasks` lists every variant, run or not: that is how an incomplete scenario is known.

    `sgc_of` limits SGC to those scenarios.
    """
    ran, whole = _scenarios(tasks, sgc_of, arm)
    outcomes = [outcome for ids in ran for id in ids for outcome in arm[id]]
    passes, sizes = _totals(ran, arm, _passed), _sizes(ran)
    solved = _solved(whole, arm)
    return Summary(
        episodes=len(outcomes),
        passes=sum(outcome.success for outcome in outcomes),
        tasks=int(sizes.sum()),
        scenarios=len(ran),
        tgc=_percent(passes.sum() / sizes.sum()),
        tgc_interval=_percents(rate_interval(passes, sizes)),
        sgc=_percent(solved.mean()) if whole else None,
        sgc_interval=_percents(rate_interval(solved, np.ones(len(whole)))) if whole else None,
        tokens_per_task=_per_task(ran, arm, COSTS["tokens"]),
        cost_per_task=_per_task(ran, arm, COSTS["usd"]),
        pass_k=_pass_k(ran, arm),
    )


def compare_arms(
    tasks: Sequence[Task],
    baseline: Arm,
    arm: Arm,
    *,
    tail: float = TAIL,
    metric: Metric = "tgc",
    sgc_of: Container[str] | None = None,
) -> Comparison:
    """Pairs by task. `tail` is each side's chance of error: see `tail_for` for several arms."""
    ran, whole = _scenarios(tasks, sgc_of, baseline, arm)
    before, after, sizes = _totals(ran, baseline, _passed), _totals(ran, arm, _passed), _sizes(ran)
    interval = gain_interval(after - before, sizes, tail)
    solved = _solved(whole, arm) - _solved(whole, baseline)
    sgc_interval = gain_interval(solved, np.ones(len(whole)), tail) if whole else None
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
        sgc_scenarios=len(whole),
        sgc_gain=_percent(solved.mean()) if whole else None,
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
    """Money where every outcome has a price, else tokens where every one has a count."""
    listed = list(outcomes)
    for unit, measure in COSTS.items():
        values = [measure(outcome) for outcome in listed]
        if None not in values and any(values):
            return unit
    return None


def by_scenario(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.scenario, []).append(task)
    return groups


def _solved_share(ids: Sequence[str], arm: Arm) -> float:
    """The share of trials in which every variant of a scenario passed."""
    trials = zip(*(arm[id] for id in ids), strict=False)
    return fmean([all(outcome.success for outcome in trial) for trial in trials])


def _scenarios(
    tasks: Sequence[Task], sgc_of: Container[str] | None, *arms: Arm
) -> tuple[list[list[str]], list[list[str]]]:
    """The ids that every arm ran, by scenario; and those of the scenarios that ran whole."""
    ran, whole = [], []
    for name, variants in by_scenario(tasks).items():
        ids = [task.id for task in variants if all(arm.get(task.id) for arm in arms)]
        if ids:
            ran.append(ids)
        if len(ids) == len(variants) and (sgc_of is None or name in sgc_of):
            whole.append(ids)
    if not ran:
        raise InputError("No task has a result in every arm, so there is nothing to compare.")
    return ran, whole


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
