"""Measure a dose in production: compare the recorded runs that had it with those held out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from memdose_distill.run import Run
from memdose_dosing.calibration.results import Interval
from memdose_eval.experiments import thresholds
from memdose_eval.experiments.anytime import (
    Estimate,
    Ints,
    Sample,
    rate_gain,
    relative_change,
    share_changes,
)


@dataclass(frozen=True, slots=True)
class LiveArm:
    """The totals of the runs with a dose, or of those held out."""

    runs: int
    scored: int
    """Those with an outcome."""
    passes: int
    tokens_per_run: float | None
    """Over those that reported their tokens."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Live:
    """The comparison for one model, pack and dose. Gains are points, and shares are percentages."""

    model: str
    pack: str
    dose: str
    none: LiveArm
    dosed: LiveArm
    held_out_share: float
    gain: float | None
    """`None` until both arms have an outcome."""
    interval: Interval | None
    gain_proven: bool
    harm_proven: bool
    token_change: float | None
    token_interval: Interval | None
    last: str
    """When the latest run began."""
    warnings: tuple[str, ...]


def compare_live(runs: Iterable[Run]) -> list[Live]:
    """Compare each dose with `none`, for each model and pack. The latest in use comes last.

    Runs that name no dose are left out.
    """
    groups = defaultdict(list)
    for run in sorted((run for run in runs if run.dose), key=lambda run: run.time):
        groups[run.model, run.pack].append(run)
    found = []
    for group in groups.values():
        doses = dict.fromkeys(run.dose for run in reversed(group) if run.dose != "none")
        for dose in reversed(doses or {"none": None}):
            found.append(_compare([run for run in group if run.dose in ("none", dose)], dose))
    return sorted(found, key=lambda live: live.last)


def current(comparisons: Sequence[Live]) -> dict[str, Live]:
    """Return each model's latest comparison."""
    return {live.model: live for live in comparisons}


def live_sentence(live: Live) -> str:
    """Put a comparison into plain words."""
    runs = f"{live.dosed.runs:,} runs with it and {live.none.runs:,} held out"
    if live.dose == "none":
        return f"All {live.none.runs:,} runs had the dose none, so there is nothing to compare."
    if live.gain is None or live.interval is None:
        return f"{live.dose} cannot be compared with none yet: {runs}."
    proof = "no gain proven"
    if live.gain_proven or live.harm_proven:
        proof = "a proven gain" if live.gain_proven else "a proven loss"
    tokens = "Tokens are unknown."
    if live.token_change is not None:
        tokens = f"Tokens a run: {live.token_change:+.0f}%{_bounds(live.token_interval, '+.0f')}."
    return (
        f"{live.dose} scores {live.gain:+.1f} points{_bounds(live.interval, '+.1f')} against none, "
        f"{proof}, on {runs} ({live.held_out_share:.0f}%). {tokens}"
    )


def _compare(runs: Sequence[Run], dose: str) -> Live:
    dosed = np.array([run.dose != "none" for run in runs], dtype=np.intp)
    cuts = share_changes(dosed, [run.time[:10] for run in runs])
    period, cluster = np.searchsorted(cuts, np.arange(len(runs)), side="right"), _clusters(runs)

    def sample(value: Callable[[Run], float | None]) -> Sample:
        return Sample(np.array([value(run) for run in runs], dtype=float), dosed, period, cluster)

    none, treated = (_arm([run for run in runs if (run.dose != "none") == is_]) for is_ in (0, 1))
    gain, warnings = rate_gain(sample(lambda run: run.success)), []
    if dose != "none":
        warnings = _assignment_warnings(runs, cuts, none, treated)
    if _missing_unevenly(none, treated):
        gain = gain and _allowing_for_missing(gain, none, treated)
        warnings.append(
            f"Outcomes are missing for {_missing(treated):.0%} of runs with {dose} and "
            f"{_missing(none):.0%} of those held out. The interval allows for the excess having "
            "all passed, or all failed. Record an outcome for every run."
        )
    change, bounds = relative_change(sample(lambda run: run.tokens)) or (None, None)
    interval = _percents(*gain[1:]) if gain else None
    return Live(
        model=runs[0].model,
        pack=runs[0].pack,
        dose=dose,
        none=none,
        dosed=treated,
        held_out_share=_percent(none.runs / len(runs)),
        gain=_percent(gain[0]) if gain else None,
        interval=interval,
        gain_proven=interval is not None and interval[0] > 0,
        harm_proven=interval is not None and interval[1] < 0,
        token_change=None if change is None else _percent(change),
        token_interval=_percents(*bounds) if bounds else None,
        last=next(run.time for run in reversed(runs) if run.dose == dose),
        warnings=tuple(warnings),
    )


def _arm(runs: Sequence[Run]) -> LiveArm:
    outcomes = [run.success for run in runs if run.success is not None]
    tokens = [run.tokens for run in runs if run.tokens is not None]
    return LiveArm(len(runs), len(outcomes), sum(outcomes), fmean(tokens) if tokens else None)


def _clusters(runs: Sequence[Run]) -> Ints:
    """Number the independent units. A scenario that is all in one arm counts as one unit."""
    arms = defaultdict(set)
    for run in runs:
        arms[run.scenario_key].add(run.dose)
    numbers: dict[object, int] = {}
    keys = (r.scenario_key if len(arms[r.scenario_key]) == 1 else n for n, r in enumerate(runs))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _assignment_warnings(
    runs: Sequence[Run], cuts: list[int], none: LiveArm, dosed: LiveArm
) -> list[str]:
    if not none.runs:
        return ["Assignment is uneven: no run was held out. Give pack.assign a holdout above 0."]
    held = np.array([run.dose == "none" for run in runs], dtype=np.intp)
    if cuts:
        shares = ", then ".join(f"{part.mean():.0%}" for part in np.split(held, cuts))
        return [
            f"Assignment is uneven: the held-out share was {shares}. Runs are compared only with "
            "those of the same days."
        ]
    if share_changes(held, [run.time for run in runs]):
        return [
            "Assignment is uneven: the held-out share changed within a day, so whatever else "
            "changed then may look like a gain or a loss. Take each run's dose from pack.assign."
        ]
    if min(none.runs, dosed.runs) < thresholds.MIN_ARM_SHARE * len(runs):
        return [
            f"Assignment is uneven: {held.mean():.1%} of runs were held out. The smaller arm sets "
            "the interval's width; check that both are being recorded."
        ]
    return []


def _missing(arm: LiveArm) -> float:
    return 1 - arm.scored / arm.runs


def _missing_unevenly(none: LiveArm, dosed: LiveArm) -> bool:
    if not none.runs or not dosed.runs:
        return False
    share = 1 - (none.scored + dosed.scored) / (none.runs + dosed.runs)
    spread = math.sqrt(share * (1 - share) * (1 / none.runs + 1 / dosed.runs))
    return abs(_missing(dosed) - _missing(none)) > thresholds.MISSING_OUTCOME_ERRORS * spread


def _allowing_for_missing(gain: Estimate, none: LiveArm, dosed: LiveArm) -> Estimate:
    """Widen the interval, as if one arm's extra missing outcomes had all passed, or all failed."""
    fuller, emptier = sorted((none, dosed), key=_missing)
    excess = (_missing(emptier) - _missing(fuller)) / (1 - _missing(fuller))
    rate = emptier.passes / emptier.scored
    down, up = excess * rate, excess * (1 - rate)
    if emptier is none:
        down, up = up, down
    return gain[0], max(gain[1] - down, -1.0), min(gain[2] + up, 1.0)


def _percent(fraction: float) -> float:
    return round(100 * fraction, 1) + 0.0


def _percents(low: float, high: float) -> Interval:
    return _percent(low), _percent(high)


def _bounds(interval: Interval | None, style: str) -> str:
    return f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
