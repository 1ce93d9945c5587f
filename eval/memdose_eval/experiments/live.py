"""Measure in production: a dose against the runs held out, or a new pack against the old one."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from statistics import fmean

import numpy as np

from memdose_distill.records import Run
from memdose_dosing.calibration.results import Interval
from memdose_dosing.trial import trial_arm
from memdose_eval.experiments import thresholds
from memdose_eval.experiments.anytime import (
    Estimate,
    Ints,
    Sample,
    rate_gain,
    relative_change,
    share_changes,
)

CLOCK_TOLERANCE = timedelta(hours=1)
"""A run that is dated further ahead than this comes from a wrong clock, and its time is ignored."""
LATEST_RUNS = 5
"""A pack's last use is the median time of its latest few runs, so that no single run sets it."""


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
    """About when the latest runs began."""
    warnings: tuple[str, ...]
    against: str = ""
    """In a trial, the older pack. The arm `none` then holds the runs that were kept on it."""


def compare_live(runs: Iterable[Run]) -> list[Live]:
    """Compare each dose with `none`, for each model and pack. The latest in use comes last.

    Runs that name no dose are left out.
    """
    groups = defaultdict(list)
    for run in sorted((run for run in runs if run.dose), key=lambda run: run.time):
        pack = arm.pack if (arm := trial_arm(run.pack)) else run.pack
        groups[run.model, pack].append(replace(run, pack=pack) if arm else run)
    found = []
    for group in groups.values():
        doses = dict.fromkeys(run.dose for run in reversed(group) if run.dose != "none")
        for dose in reversed(doses or {"none": None}):
            found.append(_compare([run for run in group if run.dose in ("none", dose)], dose))
    return sorted(found, key=lambda live: live.last)


def compare_trials(runs: Iterable[Run]) -> list[Live]:
    """Compare the two packs of each `PackTrial`, for each model. The latest comes last.

    Only runs that a trial assigned count. Two packs that merely overlap, as in a slow rollout,
    may serve different users, and are not compared.
    """
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.time):
        if arm := trial_arm(run.pack):
            groups[run.model, arm.old, arm.new].append((arm.got_new, run))
    found = []
    for (_, old, new), group in groups.items():
        # Held-out runs saw neither pack. They stay in only if a pack's own dose is none.
        dosed = [(got_new, run) for got_new, run in group if run.dose != "none"]
        kept = dosed if len({got_new for got_new, _ in dosed}) == 2 else group
        arms = [replace(run, pack=new, dose="new" if got_new else "none") for got_new, run in kept]
        dose = next((run.dose for got_new, run in reversed(dosed) if got_new), "none")
        found.append(replace(_compare(arms, "new", against=old), dose=dose))
    return sorted(found, key=lambda live: live.last)


def current(comparisons: Sequence[Live]) -> dict[str, Live]:
    """Return each model's latest comparison."""
    return {live.model: live for live in comparisons}


def live_sentence(live: Live) -> str:
    """Put a comparison into plain words."""
    tried, baseline, others = live.dose, "none", "held out"
    if live.against:
        tried, baseline = f"pack {live.pack[:12]}", f"pack {live.against[:12]}"
        others = "with the older one"
    runs = f"{live.dosed.runs:,} runs with it and {live.none.runs:,} {others}"
    if tried == "none":
        return f"All {live.none.runs:,} runs had the dose none, so there is nothing to compare."
    if live.gain is None or live.interval is None:
        return f"{tried} cannot be compared with {baseline} yet: {runs}."
    proof = "no gain proven"
    if live.gain_proven or live.harm_proven:
        proof = "a proven gain" if live.gain_proven else "a proven loss"
    tokens = "Tokens are unknown."
    if live.token_change is not None:
        tokens = f"Tokens a run: {live.token_change:+.0f}%{_bounds(live.token_interval, '+.0f')}."
    return (
        f"{tried} scores {live.gain:+.1f} points{_bounds(live.interval, '+.1f')} against "
        f"{baseline}, {proof}, on {runs} ({live.held_out_share:.0f}%). {tokens}"
    )


def _compare(runs: Sequence[Run], dose: str, against: str = "") -> Live:
    dosed = np.array([run.dose != "none" for run in runs], dtype=np.intp)
    cuts = share_changes(dosed, [run.time[:10] for run in runs])
    period, cluster = np.searchsorted(cuts, np.arange(len(runs)), side="right"), _clusters(runs)

    def sample(value: Callable[[Run], float | None]) -> Sample:
        return Sample(np.array([value(run) for run in runs], dtype=float), dosed, period, cluster)

    none, treated = (_arm([run for run in runs if (run.dose != "none") == is_]) for is_ in (0, 1))
    gain, warnings = rate_gain(sample(lambda run: run.success)), []
    if dose != "none":
        warnings = _assignment_warnings(runs, cuts, none, treated, bool(against))
    if _missing_unevenly(none, treated):
        gain = gain and _allowing_for_missing(gain, none, treated)
        tried, others = ("the new pack", "with the older one") if against else (dose, "held out")
        warnings.append(
            f"Outcomes are missing for {_missing(treated):.0%} of runs with {tried} and "
            f"{_missing(none):.0%} of those {others}. The interval allows for the excess having "
            "all passed, or all failed. Record an outcome for every run."
        )
    latest_possible = (datetime.now(UTC) + CLOCK_TOLERANCE).strftime("%Y-%m-%dT%H:%M:%SZ")
    if ahead := [run for run in runs if run.time > latest_possible]:
        warnings.append(
            f"Runs dated in the future: {len(ahead):,}, such as {ahead[-1].id} ({ahead[-1].time}). "
            "They count all the same. Check the clock of the machine that recorded them."
        )
    times = [run.time for run in runs if run.dose == dose] or [runs[-1].time]
    latest = [time for time in times if time <= latest_possible][-LATEST_RUNS:] or [latest_possible]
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
        last=latest[(len(latest) - 1) // 2],
        warnings=tuple(warnings),
        against=against,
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
    runs: Sequence[Run], cuts: list[int], none: LiveArm, dosed: LiveArm, trial: bool
) -> list[str]:
    share, others = "held-out share", "held out"
    assign = "dose from pack.assign"
    if trial:
        share, others = "older pack's share", "kept on the older pack"
        assign = "pack from PackTrial.assign"
    elif not none.runs:
        return ["Assignment is uneven: no run was held out. Give pack.assign a holdout above 0."]
    held = np.array([run.dose == "none" for run in runs], dtype=np.intp)
    if cuts:
        shares = ", then ".join(f"{part.mean():.0%}" for part in np.split(held, cuts))
        return [
            f"Assignment is uneven: the {share} was {shares}. Runs are compared only with "
            "those of the same days."
        ]
    if share_changes(held, [run.time for run in runs]):
        return [
            f"Assignment is uneven: the {share} changed within a day, so whatever else "
            f"changed then may look like a gain or a loss. Take each run's {assign}."
        ]
    if min(none.runs, dosed.runs) < thresholds.MIN_ARM_SHARE * len(runs):
        return [
            f"Assignment is uneven: {held.mean():.1%} of runs were {others}. The smaller arm sets "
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
