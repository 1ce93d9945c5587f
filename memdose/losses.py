"""Proven losses in production: which of them stop an export, and the version to roll back to.

A loss is blamed on the guidelines that its pack added or changed. It stands, whatever is mined
later, until a pack without them has been exported, or until a person accepts it.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from memdose_distill.library.runs import dosed_runs
from memdose_distill.library.store import Store
from memdose_dosing.pack import Pack
from memdose_eval.experiments.live import Live, compare_live, compare_trials, current, live_sentence

_NOT_EXPORTED = -1
"""The version in a row that only accepts a pack's loss, since the pack may come from elsewhere."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
    """A proven loss that nobody has dealt with yet."""

    model: str
    pack: str
    evidence: str
    """The live comparison, as a sentence."""
    suspects: Sequence[str] = ()
    """The ids of the guidelines that the pack added or changed, and that are still in use."""
    roll_back_to: int | None = None
    """The version of the last pack with no loss. `None` if this library did not export the pack."""
    undone: bool = False
    """The library is free of it, and only the export is still to do."""


def remember_pack(store: Store, pack: Pack) -> None:
    """Note the version that a pack was made from, so that a later loss can be rolled back."""
    row = (pack.fingerprint, pack.library_version)
    known = store.database.value("SELECT 1 FROM packs WHERE fingerprint = ? AND version = ?", row)
    if not (known or store.database.is_copy):
        with store.database.writing() as connection:
            connection.execute("INSERT OR IGNORE INTO packs VALUES (?, ?, 0)", row)


def accept_losses(store: Store, losses: Sequence[Loss]) -> None:
    """Let these packs' losses stop no export, and fail no `status`, from now on."""
    rows = [(loss.pack, _NOT_EXPORTED) for loss in losses]
    with store.database.writing() as connection:
        connection.executemany("INSERT OR REPLACE INTO packs VALUES (?, ?, 1)", rows)


def open_losses(store: Store, pack: Pack, comparisons: Sequence[Live] | None = None) -> list[Loss]:
    """List the proven losses that still call for action, the earliest version to restore first.

    Args:
        pack: The pack that the library would export now.
        comparisons: All live comparisons and trials, if the caller has made them already.
    """
    if comparisons is None:
        runs = dosed_runs(store.database)
        comparisons = [*compare_live(runs), *compare_trials(runs)]
    rows = store.database.rows("SELECT * FROM packs ORDER BY version")
    accepted = {fingerprint for fingerprint, _, loss_accepted in rows if loss_accepted}
    exports = [(version, name) for name, version, _ in rows if version != _NOT_EXPORTED]
    lost = [live for live in comparisons if live.harm_proven and live.pack not in accepted]
    harmful = {live.pack for live in lost}
    in_use = current([live for live in comparisons if not live.against])
    losses = []
    for live in lost:
        if any(name == live.pack for _, name in exports):
            losses.append(_trace_loss(store, live, pack, exports, harmful))
        elif live.pack == pack.fingerprint or _is_in_use(live, in_use[live.model].pack):
            losses.append(Loss(model=live.model, pack=live.pack, evidence=live_sentence(live)))
    return sorted(filter(None, losses), key=lambda loss: (loss.undone, loss.roll_back_to or 0))


def _is_in_use(live: Live, latest_pack: str) -> bool:
    """In a trial, the model's latest runs may have had either pack."""
    return latest_pack == live.pack or (bool(live.against) and latest_pack == live.against)


def _trace_loss(
    store: Store, live: Live, pack: Pack, exports: Sequence[tuple[int, str]], harmful: Set[str]
) -> Loss | None:
    """Find what a pack changed, and what has become of that. `None` if the loss is over."""
    own = [version for version, name in exports if name == live.pack]
    earlier = [(v, name) for v, name in exports if v < own[0] and name not in harmful]
    beaten_by = [v for v, name in earlier if name == live.against]
    good = max(beaten_by or [v for v, _ in earlier], default=0)
    safe = _delivered(store, good)
    changed = {id for id, *_ in _delivered(store, own[0]) - safe}

    def suspects_in(version: int) -> list[str]:
        # By id, so that a guideline stays a suspect when mining words it differently.
        return sorted(id for id, *_ in _delivered(store, version) - safe if id in changed)

    later = (v for v, name in reversed(exports) if v > own[-1] and name not in harmful)
    clean = next((v for v in later if not suspects_in(v)), None)
    same_pack = pack.fingerprint == live.pack
    if clean is not None and not same_pack:
        return None
    suspects = suspects_in(pack.library_version)
    return Loss(
        model=live.model,
        pack=live.pack,
        evidence=live_sentence(live),
        suspects=suspects,
        roll_back_to=good if clean is None else clean,
        undone=not (suspects or same_pack),
    )


def _delivered(store: Store, version: int) -> set[tuple[str, ...]]:
    """Return the id, words and check of each guideline that a version's pack may hold."""
    return {
        (g.id, g.text, g.when, str(g.check and g.check.source))
        for g in store.guidelines(version)
        if g.deliverable and not g.private
    }


def describe_loss(loss: Loss, library_flag: str = "") -> str:
    """Say what was lost, and what to run.

    Args:
        library_flag: What a command needs at its end to find this library.
    """
    export, log = f"`memdose export{library_flag}`", f"`memdose log{library_flag}`"
    accept = f"`memdose export --accept-loss{library_flag}`"
    pack = f"pack {loss.pack[:12]}" if loss.pack else "the pack"
    if loss.undone:
        advice = f"The library no longer holds what {pack} changed. Run {export}."
    elif loss.roll_back_to is None:
        advice = (
            f"This library has no record of exporting {pack}. Find an earlier version with {log}, "
            f"roll back to it, and run {accept}."
        )
    else:
        changed = f"New in {pack}: {', '.join(loss.suspects)}. " if loss.suspects else ""
        empty = "" if loss.roll_back_to else ", which leaves no guidelines"
        advice = (
            f"{changed}Run `memdose rollback {loss.roll_back_to}{library_flag}`{empty}, then "
            f"{export}. If you have mended it another way, run {accept}."
        )
    return f"Proven loss for {loss.model or 'an unnamed model'}: {loss.evidence}\n  {advice}"
