"""Each guideline's own effect, from episodes that showed random halves of them.

See docs/credit.md. The functions are pure: the caller runs the episodes.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from memdose_dosing.calibration.comparison import Floats, gain_interval, sign_flip_p
from memdose_dosing.calibration.results import Interval
from memdose_dosing.digest import digest
from memdose_dosing.errors import InputError
from memdose_dosing.task import Task

_CLEAR = 2.5
"""Standard errors from which one guideline's effect is taken out of the others' noise."""


@dataclass(frozen=True, slots=True)
class Mask:
    task: Task
    trial: int
    shown: tuple[str, ...]
    hidden: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Observation:
    mask: Mask
    success: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    guideline: str
    effect: float | None
    """TGC points, on the tasks where it was a candidate. `None` if nothing told it apart."""
    interval: Interval
    """95%, for this guideline alone. The verdict also allows for the number tested."""
    p_value: float
    verdict: Literal["helpful", "harmful", "undecided"] = "undecided"
    shown: int
    hidden: int
    scenarios: int


def draw_masks(
    guideline_ids: Collection[str] | Mapping[str, Collection[str]],
    tasks: Sequence[Task],
    trials: int = 2,
    seed: int = 0,
) -> list[Mask]:
    """A coin for each guideline and task; each odd trial shows what the one before it hid.

    `guideline_ids` may map each task's id to its own candidates. A coin depends only on the seed
    and the names, so more trials or tasks keep the earlier masks, and their saved episodes.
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


def estimate_effects(observations: Sequence[Observation], fdr: float = 0.05) -> list[Effect]:
    """From the most helpful. On average, at most `fdr` of the decided ones have no effect.

    Leave out episodes that ended in an error.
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
    clear = np.abs(totals.sum(axis=0)) > _CLEAR * np.sqrt((totals**2).sum(axis=0)) + 1e-9
    explained = contrast * clear * totals.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1e-9)
    # No guideline's residuals depend on its own coins, so its sign-flip test stays exact.
    residuals = passes - (explained.sum(axis=1, keepdims=True) - explained)
    totals = _sums(signs * residuals, scenarios)

    effects = [_effect(id, signs[:, i], totals[:, i], sizes[:, i]) for id, i in column.items()]
    level = _discovery_level([e.p_value for e in effects if e.effect is not None], fdr)
    return sorted((_judged(e, level) for e in effects), key=lambda e: -(e.effect or 0.0))


def _effect(id: str, signs: Floats, totals: Floats, sizes: Floats) -> Effect:
    told = sizes > 1e-9
    totals, sizes = 2 * totals[told], 2 * sizes[told]  # a pair of episodes then counts as one task
    low, high = gain_interval(totals, sizes)
    return Effect(
        guideline=id,
        effect=_points(totals.sum() / sizes.sum()) if told.any() else None,
        interval=(_points(low), _points(high)),
        p_value=min(1.0, 2 * sign_flip_p(totals if totals.sum() > 0 else -totals)),
        shown=int((signs > 0).sum()),
        hidden=int((signs < 0).sum()),
        scenarios=int(told.sum()),
    )


def _discovery_level(p_values: Sequence[float], fdr: float) -> float:
    """Benjamini and Hochberg's: the largest p-value that counts as a discovery."""
    ranked = enumerate(sorted(p_values), 1)
    return max((p for rank, p in ranked if p <= fdr * rank / len(p_values)), default=-1.0)


def _judged(effect: Effect, level: float) -> Effect:
    low, high = effect.interval
    if effect.p_value > level or low <= 0 <= high:
        return effect
    return replace(effect, verdict="helpful" if low > 0 else "harmful")


def _blocks(masks: Sequence[Mask]) -> list[str]:
    """What each episode is compared with: its task's others, else its scenario's, else any."""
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
