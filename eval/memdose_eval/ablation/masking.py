"""Credit single guidelines by masking them at random across episodes."""

from collections.abc import Sequence

from memdose_distill.actions.decide import record_credit
from memdose_distill.episode import Episode
from memdose_distill.library.store import Store
from memdose_dosing.digest import digest
from memdose_dosing.errors import InputError
from memdose_dosing.packs.pack import Pack
from memdose_dosing.render import render
from memdose_dosing.task import Task
from memdose_eval.ablation.credit import Effect, Mask, Observation, draw_masks, estimate_effects
from memdose_eval.episodes.jobs import Job, make_job
from memdose_eval.episodes.runner import raise_for_errors

FDR = 0.05
_TRIES = "credit tries"


def masked_jobs(
    pack: Pack, model: str, dose: str, tasks: Sequence[Task], trials: int, seed: int
) -> list[tuple[Mask, Job]]:
    """Each episode shows a random half of what the dose holds for its task, in its usual place."""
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

    Also gives the false discovery rate that was allowed. A verdict stays, so trying again with
    other seeds or tasks would in the end prove anything: the n-th try gets `FDR` / n ** 2.
    """
    raise_for_errors(episodes)
    fdr = FDR / _try_number(store, model, masks, episodes) ** 2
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
    """Counts this model's tries of any of these guidelines. The same episodes are the same try."""
    key, this = digest(_TRIES, model), digest(sorted(episode.input_key for episode in episodes))
    tested = {id for mask in masks for id in (*mask.shown, *mask.hidden)}
    tries: list[tuple[str, list[str]]] = store.paid(key) or []
    related = [name for name, ids in tries if not tested.isdisjoint(ids)]
    if this in related:
        return related.index(this) + 1
    # Filed under a name of its own, so that forgetting runs does not sweep it away.
    store.save_paid(key, [*tries, (this, sorted(tested))], [_TRIES])
    return len(related) + 1
