"""Comparing versions, and rolling back to one.

A rollback restores a version exactly, so the version itself cannot record what was rolled back.
Hashes of those guidelines' rules and lessons go in the table `rolled_back`, and a later mining
that finds one of them again retires it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from memdose_distill.library import versions
from memdose_distill.library.runs import set_undone_aside
from memdose_distill.library.store import Store
from memdose_distill.merge.derive import derive
from memdose_distill.merge.records import GuidelineRecord, LibrarySnapshot
from memdose_distill.merge.support import support_by_id
from memdose_dosing.pack_file import Change, diff_guidelines
from memdose_dosing.records import Guideline

_CLEAR_KEY = "DELETE FROM rolled_back WHERE key = ?"


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangeSummary:
    """What a change did to the guidelines, in counts."""

    version: int
    guidelines: int
    """All deliverable guidelines after the change."""
    examples: int
    """All deliverable worked examples. No other count includes them."""
    added: int
    changed: int
    to_review: int
    lessons: int
    """New lessons."""
    doubted: int
    """New lessons that wait for review."""
    refusals: Mapping[str, int]
    """New lessons that were refused, counted by reason."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RolledBack:
    """The result of a rollback."""

    version: int
    guidelines: int
    """Deliverable guidelines."""
    set_aside: int
    """Runs that are left out of mining until their logs are mined again."""
    made_public: tuple[str, ...]
    """Guidelines that were private before the rollback, and no longer are."""


def summarise_change(before: LibrarySnapshot, after: LibrarySnapshot) -> ChangeSummary:
    """Count what differs between two snapshots."""
    every = [entry.guideline for entry in after.entries.values() if entry.guideline]
    old = {id: e.guideline for id, e in before.entries.items() if not before.is_example(e)}
    new = {guideline.id: guideline for guideline in every if not guideline.is_example}
    placed = (after.lessons[id] for id in after.placed() - before.placed())
    lessons = [lesson for lesson in placed if lesson.kind != "example"]
    refusals = Counter(lesson.refused.partition(": ")[0] for lesson in lessons if lesson.refused)
    return ChangeSummary(
        version=after.version,
        guidelines=sum(guideline.deliverable for guideline in new.values()),
        examples=sum(g.deliverable and g.is_example for g in every if g.tools),
        added=len(new.keys() - old.keys()),
        changed=sum(_differ(was, new.get(id)) for id, was in old.items()),
        to_review=sum(support.awaits_review for support in support_by_id(after).values()),
        lessons=len(lessons),
        doubted=sum(bool(lesson.doubt and not lesson.refused) for lesson in lessons),
        refusals=dict(sorted(refusals.items())),
    )


def _differ(old: Guideline | None, new: Guideline | None) -> bool:
    """Compare without `reach`, which moves with every new run, whatever that run was about."""
    if old is None or new is None or old is new:
        return old is not new
    return replace(old, reach=new.reach) != new


def counted(number: int, noun: str) -> str:
    """Write a count with its noun, such as "1 run" or "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def diff_versions(store: Store, before: int, after: int) -> list[Change]:
    """List the changes to the guidelines between two versions."""
    old, new = (
        [replace(guideline, source_tasks=()) for guideline in store.guidelines(version)]
        for version in (before, after)
    )
    return diff_guidelines(old, new)


def rollback(store: Store, version: int) -> RolledBack:
    """Restore `version` exactly, as a new version.

    Runs that came with an undone `mine` are set aside until their logs are mined again. A
    guideline that the rollback takes out of delivery is retired if mining finds it again.
    """
    store.database.check()
    with store.database.writing() as connection:
        restored, latest = store.snapshot(version), store.snapshot()
        cause = f"rollback to version {version}"
        number = versions.write_version(connection, latest, restored, cause)
        set_aside = set_undone_aside(connection)
        delivered = _delivered(restored)
        connection.executemany(
            "INSERT OR IGNORE INTO rolled_back VALUES (?)", zip(_keys(_delivered(latest).values()))
        )
        connection.executemany(_CLEAR_KEY, zip(_keys(delivered.values())))
    private = {id for id, entry in latest.entries.items() if entry.decision.private}
    return RolledBack(
        version=number,
        guidelines=sum(not restored.is_example(entry) for entry in delivered.values()),
        set_aside=set_aside,
        made_public=tuple(
            id for id, entry in delivered.items() if id in private and not entry.decision.private
        ),
    )


def retire_rolled_back(store: Store, before: LibrarySnapshot, draft: LibrarySnapshot) -> list[str]:
    """Retire in `draft` the rolled-back guidelines that it would deliver again. Returns the ids."""
    keys = {key for (key,) in store.database.rows("SELECT key FROM rolled_back")}
    delivered_before = _delivered(before)
    returning = [
        entry
        for id, entry in _delivered(draft).items()
        if id not in delivered_before and not keys.isdisjoint(_keys([entry]))
    ]
    for entry in returning:
        draft.entries[entry.id] = replace(entry, decision=replace(entry.decision, retired=True))
    if returning:
        derive(draft)
    return sorted(entry.id for entry in returning)


def clear_rolled_back(store: Store, retired: Iterable[GuidelineRecord]) -> None:
    """Drop the hashes of guidelines whose retirement is written, so that it can be undone."""
    with store.database.writing() as connection:
        connection.executemany(_CLEAR_KEY, zip(_keys(retired)))


def _delivered(snapshot: LibrarySnapshot) -> dict[str, GuidelineRecord]:
    return {id: e for id, e in snapshot.entries.items() if e.guideline and e.guideline.deliverable}


def _keys(entries: Iterable[GuidelineRecord]) -> set[str]:
    return {key for entry in entries for key in (entry.id, entry.rule, *entry.lessons) if key}
