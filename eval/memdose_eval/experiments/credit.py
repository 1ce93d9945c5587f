"""Estimate each guideline's own effect, from episodes that show random halves of the guidelines."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from memdose_distill.library.decisions import record_credit
from memdose_distill.library.store import Store
from memdose_distill.records import Episode
from memdose_dosing.calibration.comparison import Floats, gain_interval, sign_flip_p
from memdose_dosing.calibration.results import Interval
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack
from memdose_dosing.records import Task
from memdose_dosing.render import render
from memdose_dosing.storage import digest
from memdose_eval.episodes.jobs import Job, make_job
from memdose_eval.episodes.runner import raise_for_errors
from memdose_eval.experiments import thresholds

_TRIES = "credit tries"


@dataclass(frozen=True, slots=True)
class Mask:
    """Which guidelines one episode shows, and which it hides."""

    task: Task
    trial: int
    shown: tuple[str, ...]
    hidden: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Observation:
    """A mask, and whether its episode passed."""

    mask: Mask
    success: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """The estimated effect of one guideline."""

    guideline: str
    effect: float | None
    """TGC points, on the tasks where it was a candidate. `None` if no episode could show it."""
    interval: Interval
    """95%, for this guideline alone. The verdict also allows for the number tested."""
    p_value: float
    verdict: Literal["helpful", "harmful", "undecided"] = "undecided"
    shown: int
    hidden: int
    scenarios: int


def masked_jobs(
    pack: Pack, model: str, dose: str, tasks: Sequence[Task], trials: int, seed: int
) -> list[tuple[Mask, Job]]:
    """Make jobs that each show a random half of the dose's guidelines, in their usual places."""
    known = {guideline.id: guideline for guideline in pack.guidelines}
    whole = {task.id: make_job(pack, model, dose, task).selection for task in tasks}
    candidates = {id: (*shown.core, *shown.retrieved) for id, shown in whole.items()}
    if not any(candidates.values()):
        raise InputError(
            f"The dose {dose} gives these tasks no guideline, so there is nothing to mask. "
            "--dose full tests all that are not withheld from this model."
        )
    jobs = []
    for mask in draw_masks(candidates, [t for t in tasks if candidates[t.id]], trials, seed):
        selection = whole[mask.task.id]
        core, retrieved = (
            [known[id] for id in part if id in mask.shown]
            for part in (selection.core, selection.retrieved)
        )
        # Two trials are a pair with opposite masks, so only the pair's number makes a repeat.
        jobs.append((mask, Job(mask.task, render(core, retrieved, "masked"), mask.trial // 2)))
    return jobs


def credit(
    store: Store, model: str, masks: Sequence[Mask], episodes: Sequence[Episode]
) -> tuple[list[Effect], float]:
    """Estimate each guideline's effect, and record those that are proven.

    A verdict stays, so enough tries with other seeds or tasks would prove anything. The false
    discovery rate of the n-th try is therefore divided by the square of n.

    Returns:
        The effects, and the false discovery rate that this try allowed.
    """
    raise_for_errors(episodes)
    fdr = thresholds.FALSE_DISCOVERY_RATE / _try_number(store, model, masks, episodes) ** 2
    effects = estimate_effects(
        [Observation(mask, bool(e.success)) for mask, e in zip(masks, episodes, strict=True)], fdr
    )
    helpful = [effect.guideline for effect in effects if effect.verdict == "helpful"]
    harmful = [effect.guideline for effect in effects if effect.verdict == "harmful"]
    if helpful or harmful:
        record_credit(store, model, helpful, harmful)
    return effects, fdr


def _try_number(
    store: Store, model: str, masks: Sequence[Mask], episodes: Sequence[Episode]
) -> int:
    """Count this model's tries of any of these guidelines. The same episodes are the same try."""
    key, this = digest(_TRIES, model), digest(sorted(episode.input_key for episode in episodes))
    tested = {id for mask in masks for id in (*mask.shown, *mask.hidden)}
    tries: list[tuple[str, list[str]]] = store.paid(key) or []
    related = [name for name, ids in tries if not tested.isdisjoint(ids)]
    if this in related:
        return related.index(this) + 1
    # Filed under a name of its own, so that forgetting runs does not sweep it away.
    store.save_paid(key, [*tries, (this, sorted(tested))], [_TRIES])
    return len(related) + 1


# The statistics, which run no episode


def draw_masks(
    guideline_ids: Collection[str] | Mapping[str, Collection[str]],
    tasks: Sequence[Task],
    trials: int = 2,
    seed: int = 0,
) -> list[Mask]:
    """Toss a coin for each guideline and task. Each odd trial shows what the one before it hid.

    A coin depends only on the seed and the names. So more trials or tasks keep the earlier masks,
    and their saved episodes.

    Args:
        guideline_ids: The candidates: the same for all tasks, or listed by task id.
        tasks: The tasks.
        trials: The masks for each task.
        seed: Fixes the coins.
    """
    masks = []
    for task in tasks:
        ids = guideline_ids[task.id] if isinstance(guideline_ids, Mapping) else guideline_ids
        for trial in range(trials):
            pair, reverse = divmod(trial, 2)
            coins = {id: int(digest(seed, task.id, pair, id), 16) % 2 != reverse for id in ids}
            shown = tuple(id for id, heads in coins.items() if heads)
            masks.append(Mask(task, trial, shown, tuple(id for id in coins if not coins[id])))
    return masks


def estimate_effects(
    observations: Sequence[Observation], fdr: float = thresholds.FALSE_DISCOVERY_RATE
) -> list[Effect]:
    """Estimate each guideline's effect, and list the most helpful first.

    Args:
        observations: One for each episode. Leave out those that ended in an error.
        fdr: The largest expected share of the decided guidelines that have no effect.
    """
    if not 0 < fdr < 1:
        raise InputError(f"The false discovery rate is {fdr}. Give a fraction, such as 0.05.")
    masks = [observation.mask for observation in observations]
    ids = sorted({id for mask in masks for id in (*mask.shown, *mask.hidden)})
    if not ids:
        return []
    column = {id: number for number, id in enumerate(ids)}
    signs = np.zeros((len(masks), len(ids)))
    for row, mask in zip(signs, masks, strict=True):
        row[[column[id] for id in mask.shown]] = 0.5
        row[[column[id] for id in mask.hidden]] = -0.5
    blocks, scenarios = _blocks(masks), [mask.task.scenario for mask in masks]
    passes = _centred(np.array([[float(o.success)] for o in observations]), blocks)
    contrast = _centred(signs, blocks)

    sizes = _sums(signs * contrast, scenarios)
    totals = _sums(signs * passes, scenarios)
    clear = (
        np.abs(totals.sum(axis=0))
        > thresholds.CLEAR_EFFECT_ERRORS * np.sqrt((totals**2).sum(axis=0)) + 1e-9
    )
    explained = contrast * clear * totals.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1e-9)
    # No guideline's residuals depend on its own coins, so its sign-flip test stays exact.
    residuals = passes - (explained.sum(axis=1, keepdims=True) - explained)
    totals = _sums(signs * residuals, scenarios)

    effects = [_effect(id, signs[:, i], totals[:, i], sizes[:, i]) for id, i in column.items()]
    level = _discovery_level([e.p_value for e in effects if e.effect is not None], fdr)
    return sorted((_judged(e, level) for e in effects), key=lambda e: -(e.effect or 0.0))


def _effect(id: str, signs: Floats, totals: Floats, sizes: Floats) -> Effect:
    informative = sizes > 1e-9
    totals, sizes = (
        2 * totals[informative],
        2 * sizes[informative],
    )  # a pair of episodes then counts as one task
    low, high = gain_interval(totals, sizes)
    return Effect(
        guideline=id,
        effect=_points(totals.sum() / sizes.sum()) if informative.any() else None,
        interval=(_points(low), _points(high)),
        p_value=min(1.0, 2 * sign_flip_p(totals if totals.sum() > 0 else -totals)),
        shown=int((signs > 0).sum()),
        hidden=int((signs < 0).sum()),
        scenarios=int(informative.sum()),
    )


def _discovery_level(p_values: Sequence[float], fdr: float) -> float:
    """Return the largest p-value that counts as a discovery, by Benjamini and Hochberg's rule."""
    ranked = enumerate(sorted(p_values), 1)
    return max((p for rank, p in ranked if p <= fdr * rank / len(p_values)), default=-1.0)


def _judged(effect: Effect, level: float) -> Effect:
    low, high = effect.interval
    if effect.p_value > level or low <= 0 <= high:
        return effect
    return replace(effect, verdict="helpful" if low > 0 else "harmful")


def _blocks(masks: Sequence[Mask]) -> list[str]:
    """Name the group that each episode is compared within: its task, its scenario or the rest."""
    by_task = Counter(mask.task.id for mask in masks)
    lone = Counter(mask.task.scenario for mask in masks if by_task[mask.task.id] == 1)

    def block(task: Task) -> str:
        if by_task[task.id] > 1:
            return f"task {task.id}"
        return f"scenario {task.scenario}" if lone[task.scenario] > 1 else "rest"

    return [block(mask.task) for mask in masks]


def _sums(values: Floats, groups: Sequence[str]) -> Floats:
    names, rows = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), values.shape[1]))
    np.add.at(sums, rows, values)
    return sums


def _centred(values: Floats, groups: Sequence[str]) -> Floats:
    _, rows, counts = np.unique(groups, return_inverse=True, return_counts=True)
    centred: Floats = values - (_sums(values, groups) / counts[:, None])[rows]
    return centred


def _points(fraction: float) -> float:
    return round(100 * min(max(float(fraction), -1.0), 1.0), 2) + 0.0
