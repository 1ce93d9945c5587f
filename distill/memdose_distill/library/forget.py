"""Removing runs for good: from the library, from its history, and from the bytes of its file."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from memdose_distill.library import versions
from memdose_distill.library.caches import StoredCorpus
from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.history import ChangeSummary, counted, summarise_change
from memdose_distill.library.runs import is_forgotten, run_ids
from memdose_distill.library.schema import encode
from memdose_distill.library.store import Store, VersionConflict, resolve_id, retry_on_conflict
from memdose_distill.merge.consolidate import consolidate, drop_lessons, keep_only_rules
from memdose_distill.merge.derive import derive
from memdose_distill.merge.records import LibrarySnapshot, Source, lesson_id, rule_id
from memdose_distill.merge.replays import replay_checks
from memdose_distill.miners.table import mine_without_model
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Citation, Lesson
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.retrieval.embedder import load_embedder


@dataclass(frozen=True, slots=True)
class Forgotten:
    """The result of forgetting runs."""

    tally: ChangeSummary
    edited: tuple[str, ...]
    """Guidelines that rested on the runs, and keep a person's words."""


def choose_runs(
    store: Store,
    ids: Sequence[str] = (),
    tasks: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    containing: Sequence[str] = (),
) -> list[str]:
    """Find the runs that match any of the arguments. One that matches nothing is an error."""
    if not (ids or tasks or scenarios or containing) or "" in containing:
        raise InputError("Say which runs to forget: ids, --task, --scenario or --containing.")
    with store.database.reading() as connection:
        stored = run_ids(connection)
        chosen = {
            id if is_forgotten(connection, id) else resolve_id(id, stored, "run") for id in ids
        }
    wanted = {("--task", task) for task in tasks} | {("--scenario", name) for name in scenarios}
    needles = {text: json.dumps(text)[1:-1].lower() for text in containing}
    unmatched = wanted | {("--containing", text) for text in containing}
    for run in store.runs() if unmatched else ():
        body = encode(run).lower() if needles else ""
        matches = wanted & {("--task", run.task_id), ("--scenario", run.scenario)}
        matches |= {("--containing", text) for text, needle in needles.items() if needle in body}
        if matches:
            chosen.add(run.id)
            unmatched -= matches
    if unmatched:
        flag, value = min(unmatched)
        raise InputError(f"No run matches {flag} {value!r}, so nothing was forgotten.")
    return sorted(chosen)


def forget(store: Store, runs: Iterable[str], progress: Progress = SILENT) -> Forgotten:
    """Remove runs from every version, then make a new version from the runs that are left."""
    removed = set(runs)
    cause = f"forget {counted(len(removed), 'run')}"
    successors = store.successors()  # a grown run holds the text of its earlier copies
    removed |= {successors[id] for id in removed & successors.keys()}
    removed |= {id for id, successor in successors.items() if successor in removed}
    forgotten = _remove_runs(store, removed, cause, progress)
    try:
        store.database.scrub()
    except LibraryUnwritable as error:
        raise MemdoseError(
            f"The runs are forgotten, but traces may remain on disk: {error} "
            f"To clear them, run: memdose forget {min(removed)}"
        ) from error
    return forgotten


@retry_on_conflict
def _remove_runs(store: Store, removed: Set[str], cause: str, progress: Progress) -> Forgotten:
    store.database.check()
    before = store.snapshot()
    rules, wordings = _mine_without(store, before, removed, progress)
    with store.database.writing() as connection:
        if versions.latest(connection) != before.version:
            raise VersionConflict
        touched = _rewrite_history(store, connection, removed, wordings)
        rewritten = versions.read_snapshot(connection)
        draft = rewritten.copy()
        if rules is not None:
            keep_only_rules(draft, rules)
        consolidate(draft, rules or (), load_embedder, read_runs=store.runs_to_mine)
        draft.version = versions.write_version(connection, rewritten, draft, cause)
        store.erase(removed)
    edited = (id for id, entry in draft.entries.items() if id in touched and entry.decision.edit)
    return Forgotten(summarise_change(before, draft), tuple(edited))


def _mine_without(
    store: Store, snapshot: LibrarySnapshot, removed: Set[str], progress: Progress
) -> tuple[Sequence[Lesson] | None, dict[str, Lesson]]:
    """Mine again without the removed runs.

    Returns:
        The latest version's rules, or `None` if it never mined those runs. Then, by rule id, a
        lesson for every rule of any version that is still found.
    """
    with store.database.reading() as connection:
        ever = versions.all_sources(connection)
    if removed.isdisjoint(ever):
        return None, {}

    def mined(sources: Mapping[str, Source]) -> list[Lesson]:
        corpus = StoredCorpus(store, {id: s for id, s in sources.items() if id not in removed})
        return [x for found in mine_without_model(corpus, progress) for x in found.lessons]

    rules = mined(snapshot.sources)
    past = mined(ever) if ever.keys() - removed != snapshot.sources.keys() - removed else []
    affected = not removed.isdisjoint(snapshot.sources)
    return rules if affected else None, {rule_id(lesson): lesson for lesson in (*past, *rules)}


def _rewrite_history(
    store: Store, connection: sqlite3.Connection, removed: Set[str], wordings: Mapping[str, Lesson]
) -> set[str]:
    """Take the runs out of every version. Returns the guidelines that lost or changed a lesson."""
    history = versions.take_all_snapshots(connection)
    touched: set[str] = set()
    previous = LibrarySnapshot()
    for snapshot in history:
        cited = _drop_citations(snapshot, removed)
        touched.update(cited)
        if cited or not removed.isdisjoint(snapshot.sources):
            touched.update(_clean_version(snapshot, removed, wordings))
            for id in touched & snapshot.entries.keys():
                if snapshot.entries[id].merged_into:  # holds the last words of a dropped lesson
                    del snapshot.entries[id]
            replay_checks(snapshot, store.runs_to_mine)  # drops the firings in the removed runs
            derive(snapshot)
        versions.write_changes(connection, previous, snapshot, snapshot.version)
        previous = snapshot
    return touched


def _drop_citations(snapshot: LibrarySnapshot, removed: Set[str]) -> list[str]:
    """Take the runs out of the citations that a person gave. Returns those guidelines' ids."""
    changed = []
    for id, entry in snapshot.entries.items():
        kept = tuple(c for c in entry.decision.citations if c.run not in removed)
        if kept != entry.decision.citations:
            snapshot.entries[id] = replace(entry, decision=replace(entry.decision, citations=kept))
            changed.append(id)
    return changed


def _clean_version(
    snapshot: LibrarySnapshot, removed: Set[str], wordings: Mapping[str, Lesson]
) -> Iterator[str]:
    """Take the runs out of one version, and yield the ids of the guidelines that this touches."""
    tasks = {snapshot.sources.pop(id).task_key for id in removed & snapshot.sources.keys()}
    # The teacher read each task's runs together, and may have quoted one that it did not cite.
    seen = removed | {id for id, source in snapshot.sources.items() if source.task_key in tasks}
    dropped = set()
    for entry in list(snapshot.entries.values()):
        for id in entry.lessons:
            lesson = snapshot.lessons[id]
            clean = _clean_lesson(lesson, removed, seen, wordings)
            if clean != lesson:
                yield entry.id
            if clean is None:
                dropped.add(id)
            elif clean != lesson:
                snapshot.lessons[new := lesson_id(clean)] = clean
                ids = (
                    new if other == id else other for other in snapshot.entries[entry.id].lessons
                )
                snapshot.entries[entry.id] = replace(entry, lessons=tuple(ids))
    drop_lessons(snapshot, dropped)


def _clean_lesson(
    lesson: Lesson, removed: Set[str], seen: Set[str], wordings: Mapping[str, Lesson]
) -> Lesson | None:
    """Return the lesson without any trace of the removed runs, or `None` if it has to go."""

    def left(citations: tuple[Citation, ...]) -> tuple[Citation, ...]:
        return tuple(citation for citation in citations if citation.run not in removed)

    if lesson.is_imported:
        return lesson
    if not lesson.rule:
        cited = {citation.run for citation in lesson.citations + lesson.against}
        return lesson if cited and seen.isdisjoint(cited) else None
    # A rule's words draw on all runs, cited or not, so it takes those mined without them.
    if rule_id(lesson) not in wordings or not left(lesson.citations):
        return None
    return replace(
        wordings[rule_id(lesson)], citations=left(lesson.citations), against=left(lesson.against)
    )
