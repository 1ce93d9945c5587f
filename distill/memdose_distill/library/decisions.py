"""What a person, or a measurement, decides about guidelines. Each call makes one version.

Every function takes a guideline's id or the start of it, and returns the guideline as it now is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from memdose_distill.library.browse import find_step
from memdose_distill.library.history import counted
from memdose_distill.library.store import Store, resolve_id, retry_on_conflict
from memdose_distill.merge.assign import find_conflicts
from memdose_distill.merge.derive import derive
from memdose_distill.merge.merge_text import (
    doubted_lessons,
    lessons_to_approve,
    usable_lessons,
    wording_of,
)
from memdose_distill.merge.records import (
    Decision,
    GuidelineRecord,
    LibrarySnapshot,
    Wording,
    doubt_id,
)
from memdose_distill.merge.replays import replay_checks
from memdose_distill.merge.settings import ID_LENGTH
from memdose_distill.merge.support import support_by_id
from memdose_distill.miners.projects import project_of
from memdose_distill.records import Citation
from memdose_dosing.checks import Check
from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline
from memdose_dosing.scope import same_model
from memdose_dosing.storage import digest

_MAX_IDS_IN_CAUSE = 5
"""More guidelines than this are counted in the log, not named, to keep its lines short."""


@retry_on_conflict
def add(
    store: Store,
    text: str,
    when: str = "",
    pinned: bool = False,
    *,
    check: Check | None = None,
    cite: Sequence[str] = (),
) -> Guideline:
    """Add a person's own guideline. If the library has one in these words, it becomes theirs.

    Args:
        when: The situation in which it applies, if not always.
        pinned: Put it in the core.
        check: It is replayed over the mined runs, and delivered whatever that shows.
        cite: The steps that show it, each as `RUN:STEP`. Raises `InputError` for a wrong one.
            A new guideline holds only in these runs' projects, if each of them has one.
    """
    before, draft = store.begin_change()
    cited = [_verified_citation(store, reference) for reference in cite]
    words = Wording(text.strip(), when.strip())
    id = _id_for(draft, words)
    entry = draft.entries.get(id, GuidelineRecord(id=id, judged=True))
    draft.entries[id] = replace(entry, resembles="", merged_into="")
    _set(draft, id, edit=words, retired=False, lost_to="", pinned=pinned or entry.decision.pinned)
    citations = tuple(sorted({*entry.decision.citations, *(citation for citation, _ in cited)}))
    projects = _projects_after(entry.decision, {project for _, project in cited})
    _set(draft, id, check=check or entry.decision.check, citations=citations, projects=projects)
    find_conflicts(draft, id)
    if check:
        replay_checks(draft, store.runs_to_mine)
    return _save(store, before, draft, f"add {id}", [id])[0]


@retry_on_conflict
def edit(
    store: Store,
    id: str,
    text: str | None = None,
    when: str | None = None,
    private: bool | None = None,
) -> Guideline:
    """Change a guideline's words or its privacy. An argument that is `None` stays as it is."""
    if text is not None and not text.strip():
        raise InputError("A guideline's text cannot be empty. To withdraw it, retire it.")
    before, draft = store.begin_change()
    entry = _find(draft, id)
    causes = []
    old = wording_of(draft, entry)
    new = Wording((text or old.text).strip(), (old.when if when is None else when).strip())
    if text is not None or new != old:
        # A gain that was measured on the old words says nothing about the new ones.
        validated_for = entry.decision.validated_for if new == old else ()
        draft.entries[entry.id] = replace(entry, resembles="")
        _set(draft, entry.id, edit=new, validated_for=validated_for)
        find_conflicts(draft, entry.id)
        causes.append(f"edit {entry.id}")
    if private is not None:
        _set(draft, entry.id, private=private)
        causes.append(f"make {entry.id} {'private' if private else 'public'}")
    return _save(store, before, draft, "; ".join(causes), [entry.id])[0]


@retry_on_conflict
def revert_edit(store: Store, id: str) -> Guideline:
    """Go back from a person's words, check and citations to the mined ones."""
    before, draft = store.begin_change()
    entry = _find(draft, id)
    if not entry.lessons:
        raise InputError(f"{entry.id} has no lessons left to take words from. Retire it.")
    if entry.decision.edit:
        _set(draft, entry.id, edit=None, validated_for=(), check=None, citations=(), projects=())
        replay_checks(draft, store.runs_to_mine)
        find_conflicts(draft, entry.id)
    return _save(store, before, draft, f"undo the edit of {entry.id}", [entry.id])[0]


@retry_on_conflict
def pin(store: Store, id: str, pinned: bool = True) -> Guideline:
    """Put a guideline in the core, which also approves it. `pinned=False` takes that back."""
    before, draft = store.begin_change()
    entry = _find(draft, id)
    if pinned:
        _require_deliverable(draft, entry)
        _dismiss_doubts(draft, entry.id)
        _set(draft, entry.id, lost_to="")
    _set(draft, entry.id, pinned=pinned)
    return _save(store, before, draft, f"{'pin' if pinned else 'unpin'} {entry.id}", [entry.id])[0]


def retire(store: Store, id: str, retired: bool = True, reason: str = "") -> Guideline:
    """Retire one guideline. See `retire_many`."""
    return retire_many(store, [id], retired, reason)[0]


@retry_on_conflict
def retire_many(
    store: Store, ids: Sequence[str], retired: bool = True, reason: str = ""
) -> list[Guideline]:
    """Stop delivering guidelines, for good. If one id is wrong, nothing changes.

    Args:
        retired: `False` brings them back.
        reason: Goes in the log.
    """
    before, draft = store.begin_change()
    entries = _find_all(draft, ids)
    for entry in entries.values():
        if not (retired or entry.lessons or entry.decision.edit):
            raise InputError(f"{entry.id} cannot come back: its runs were forgotten.")
        _set(draft, entry.id, retired=retired, pinned=entry.decision.pinned and not retired)
    cause = f"{'retire' if retired else 'restore'} {_name(list(entries))}"
    return _save(store, before, draft, f"{cause}: {reason}" if reason else cause, entries)


def approve(store: Store, id: str) -> Guideline:
    """Approve one guideline. See `approve_many`."""
    return approve_many(store, [id])[0]


@retry_on_conflict
def approve_many(store: Store, ids: Sequence[str]) -> list[Guideline]:
    """Approve guidelines that wait for review. If one cannot be approved, nothing changes.

    Approving dismisses the doubts about a guideline. If there are none, it makes the guideline
    supersede those that it conflicts with.
    """
    before, draft = store.begin_change()
    entries, supports = _find_all(draft, ids), support_by_id(draft)
    dismissed, preferred = [], []
    for id, entry in entries.items():
        _require_deliverable(draft, entry)
        if supports[id].held:
            _dismiss_doubts(draft, id)
            dismissed.append(id)
            continue
        winners = [entry.decision.lost_to] if entry.decision.lost_to else []
        losers = supports[id].disputed_by + supports[id].beaten_by + winners
        if both := sorted(entries.keys() & set(losers)):
            raise InputError(f"{id} conflicts with {both[0]}. Approve one of them, or keep both.")
        _set(draft, id, lost_to="")
        for loser in losers:
            _set(draft, loser, lost_to=id, pinned=False)
        preferred += [f"prefer {id} to {', '.join(losers)}"] if losers else []
    causes = [f"approve {_name(dismissed)}"] if dismissed else []
    return _save(store, before, draft, "; ".join(causes + preferred), entries)


@retry_on_conflict
def keep_both(store: Store, id: str) -> Guideline:
    """Say that a guideline and those that it seems to conflict with do not really conflict."""
    before, draft = store.begin_change()
    entry = _find(draft, id)
    conflicts = entry.guideline.conflicts if entry.guideline else ()
    if not conflicts:
        raise InputError(f"{entry.id} is in no conflict. `memdose review` lists them.")
    for conflict in conflicts:
        for one, other in ((entry.id, conflict), (conflict, entry.id)):
            decision = draft.entries[one].decision
            lost_to = "" if decision.lost_to == other else decision.lost_to
            _set(draft, one, tolerates=(*decision.tolerates, other), lost_to=lost_to)
    cause = f"keep {entry.id} beside {', '.join(conflicts)}"
    return _save(store, before, draft, cause, [entry.id])[0]


def record_credit(
    store: Store, model: str, validated: Iterable[str] = (), harmful: Iterable[str] = ()
) -> None:
    """Record which guidelines were measured to help `model`, and which to harm it."""
    _record_credit(store, model, set(validated), set(harmful))


@retry_on_conflict
def _record_credit(store: Store, model: str, helps: set[str], harms: set[str]) -> None:
    def updated(models: tuple[str, ...], listed: bool) -> tuple[str, ...]:
        others = [name for name in models if not same_model(name, model)]
        return tuple(sorted([*others, model] if listed else others))

    before, draft = store.begin_change()
    for given in helps | harms:
        id = resolve_id(given, draft.entries)
        decision = draft.entries[id].decision
        _set(
            draft,
            id,
            validated_for=updated(decision.validated_for, given not in harms),
            withheld_from=updated(decision.withheld_from, given in harms),
        )
    cause = f"credit for {model}: {len(helps - harms)} validated, {len(harms)} harmful"
    _save(store, before, draft, cause, [])


def _verified_citation(store: Store, reference: str) -> tuple[Citation, str]:
    """Return the citation of a step, and the project of its run."""
    run, step = find_step(store, reference)
    if step is None:
        raise InputError(
            f"The citation {reference} names no step. Give RUN:STEP; `memdose show {run.id}` "
            "lists the steps."
        )
    if run.held_out:
        raise InputError(
            f"The run {run.id} is from the split {run.split!r}, which is kept for measuring. A "
            "guideline that was learned from it would make the measurement too good."
        )
    return Citation(run.id, (step,)), project_of(run)


def _projects_after(decision: Decision, cited: set[str]) -> tuple[str, ...]:
    """Say where an added guideline holds. More citations never take it out of a project."""
    is_everywhere = decision.edit and not (decision.projects or decision.retired)
    return () if is_everywhere or "" in cited else tuple(sorted(cited.union(decision.projects)))


def _id_for(snapshot: LibrarySnapshot, words: Wording) -> str:
    """Return the id of the guideline that has these words, or else a new id made from them."""
    for entry in snapshot.entries.values():
        if not entry.merged_into and wording_of(snapshot, entry) == words:
            return entry.id
    id = digest("added", words.text, words.when, length=ID_LENGTH)
    while id in snapshot.entries and wording_of(snapshot, snapshot.entries[id]) != words:
        id = digest(id, length=ID_LENGTH)  # they were added before, and then edited
    return id


def _find(snapshot: LibrarySnapshot, prefix: str) -> GuidelineRecord:
    entry = snapshot.entries[resolve_id(prefix, snapshot.entries)]
    if entry.merged_into:
        raise InputError(f"{entry.id} was merged into {entry.merged_into}. Decide on that one.")
    return entry


def _find_all(snapshot: LibrarySnapshot, prefixes: Iterable[str]) -> dict[str, GuidelineRecord]:
    return {entry.id: entry for entry in (_find(snapshot, prefix) for prefix in prefixes)}


def _name(ids: Sequence[str]) -> str:
    return ", ".join(ids) if len(ids) <= _MAX_IDS_IN_CAUSE else counted(len(ids), "guideline")


def _save(
    store: Store, before: LibrarySnapshot, draft: LibrarySnapshot, cause: str, ids: Iterable[str]
) -> list[Guideline]:
    """Derive the guidelines again, commit, and return those with these ids."""
    derive(draft)
    store.commit(before, draft, cause)
    return [guideline for id in ids if (guideline := draft.entries[id].guideline)]


def _set(draft: LibrarySnapshot, id: str, **changes: Any) -> None:
    entry = draft.entries[id]
    draft.entries[id] = replace(entry, decision=replace(entry.decision, **changes))


def _dismiss_doubts(draft: LibrarySnapshot, id: str) -> None:
    entry = draft.entries[id]
    lessons = lessons_to_approve(draft, entry)
    if any(source.estimated for source in draft.sources.values()):
        lessons += usable_lessons(draft, entry)  # a rule may be held for resting on estimates
    dismissed = {*entry.decision.approved, *map(doubt_id, lessons)}
    draft.entries[id] = replace(entry, resembles="")
    _set(draft, id, approved=tuple(sorted(dismissed)))


def _require_deliverable(snapshot: LibrarySnapshot, entry: GuidelineRecord) -> None:
    if entry.decision.retired:
        raise InputError(f"{entry.id} is retired. First: memdose retire --undo {entry.id}")
    has_words = entry.decision.edit or entry.withdrawn
    if not (has_words or usable_lessons(snapshot, entry) or doubted_lessons(snapshot, entry)):
        raise InputError(
            f"{entry.id} was refused (`memdose why {entry.id}` says why), so it is never delivered "
            f"in these words. Put it in your own with: memdose edit {entry.id} --text ..."
        )
