"""Removing runs for good: from the library, from its history, and from the bytes of its file."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from memdose_distill.actions.tally import Tally, counted, tally
from memdose_distill.library import versions
from memdose_distill.library.codec import encode
from memdose_distill.library.corpus import StoredCorpus
from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.ids import resolve
from memdose_distill.library.runs import is_forgotten, run_ids
from memdose_distill.library.store import Store
from memdose_distill.merge.book import Book, lesson_id
from memdose_distill.merge.consolidate import consolidate, drop_lessons, keep_only_rules
from memdose_distill.merge.deriving import derive
from memdose_distill.merge.entry import Source
from memdose_distill.merge.placing import rule_id
from memdose_distill.miners.table import mine_without_model
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Citation, Lesson
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.retrieval.embed import load_embedder


@dataclass(frozen=True, slots=True)
class Forgotten:
    tally: Tally
    edited: tuple[str, ...]
    """Guidelines that rested on the runs, and keep a person's words."""


def choose_runs(
    store: Store,
    ids: Sequence[str] = (),
    tasks: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    containing: Sequence[str] = (),
) -> list[str]:
    """The runs that match any of these. One that matches nothing is an error."""
    if not (ids or tasks or scenarios or containing) or "" in containing:
        raise InputError("Say which runs to forget: ids, --task, --scenario or --containing.")
    with store.database.reading() as connection:
        stored = run_ids(connection)
        chosen = {id if is_forgotten(connection, id) else resolve(id, stored, "run") for id in ids}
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
    """Every version is rewritten without the runs, and a new one is derived from those left."""
    doomed = set(runs)
    cause = f"forget {counted(len(doomed), 'run')}"
    successors = store.successors()  # a log's earlier and later selves hold the same text
    doomed |= {successors[id] for id in doomed & successors.keys()}
    doomed |= {id for id, successor in successors.items() if successor in doomed}
    store.database.check()
    while True:
        before = store.book()
        rules, wordings = _mine_without(store, before, doomed, progress)
        with store.database.writing() as connection:
            if versions.head(connection) != before.version:
                continue
            touched = _rewrite_history(connection, doomed, wordings)
            rewritten = versions.read_book(connection)
            book = rewritten.copy()
            if rules is not None:
                keep_only_rules(book, rules)
            consolidate(book, rules or (), load_embedder)
            book.version = versions.write_book(connection, rewritten, book, cause)
            store.erase(doomed)
        break
    try:
        store.database.scrub()
    except LibraryUnwritable as error:
        raise MemdoseError(
            f"The runs are forgotten, but traces may remain on disk: {error} "
            f"To clear them, run: memdose forget {min(doomed)}"
        ) from error
    edited = (id for id, entry in book.entries.items() if id in touched and entry.decision.edit)
    return Forgotten(tally(before, book), tuple(edited))


def _mine_without(
    store: Store, book: Book, doomed: Set[str], progress: Progress
) -> tuple[Sequence[Lesson] | None, dict[str, Lesson]]:
    """The latest version's rules, if they are affected, and clean words for those of the past."""
    with store.database.reading() as connection:
        ever = versions.sources_ever(connection)
    if doomed.isdisjoint(ever):
        return None, {}

    def mined(sources: Mapping[str, Source]) -> list[Lesson]:
        corpus = StoredCorpus(store, {id: s for id, s in sources.items() if id not in doomed})
        return [x for found in mine_without_model(corpus, progress) for x in found.lessons]

    rules = mined(book.sources)
    past = mined(ever) if ever.keys() - doomed != book.sources.keys() - doomed else []
    affected = not doomed.isdisjoint(book.sources)
    return rules if affected else None, {rule_id(lesson): lesson for lesson in (*past, *rules)}


def _rewrite_history(
    connection: sqlite3.Connection, doomed: Set[str], wordings: Mapping[str, Lesson]
) -> set[str]:
    """Returns the ids of the guidelines that lost or changed a lesson."""
    history = versions.take_all_books(connection)
    touched: set[str] = set()
    previous = Book()
    for book in history:
        if not doomed.isdisjoint(book.sources):
            touched.update(_cleanse(book, doomed, wordings))
            for id in touched & book.entries.keys():
                if book.entries[id].merged_into:  # holds the last words of a dropped lesson
                    del book.entries[id]
            derive(book)
        versions.write_changes(connection, previous, book, book.version)
        previous = book
    return touched


def _cleanse(book: Book, doomed: Set[str], wordings: Mapping[str, Lesson]) -> Iterator[str]:
    """Takes the runs out of one version, and yields the guidelines that this touches."""
    tasks = {book.sources.pop(id).task_key for id in doomed & book.sources.keys()}
    # A model read each task's runs together, and may have quoted one that it did not cite.
    seen = doomed | {id for id, source in book.sources.items() if source.task_key in tasks}
    dropped = set()
    for entry in list(book.entries.values()):
        for id in entry.lessons:
            lesson = book.lessons[id]
            clean = _cleansed(lesson, doomed, seen, wordings)
            if clean != lesson:
                yield entry.id
            if clean is None:
                dropped.add(id)
            elif clean != lesson:
                book.lessons[new := lesson_id(clean)] = clean
                ids = (new if other == id else other for other in book.entries[entry.id].lessons)
                book.entries[entry.id] = replace(entry, lessons=tuple(ids))
    drop_lessons(book, dropped)


def _cleansed(
    lesson: Lesson, doomed: Set[str], seen: Set[str], wordings: Mapping[str, Lesson]
) -> Lesson | None:
    def left(citations: tuple[Citation, ...]) -> tuple[Citation, ...]:
        return tuple(citation for citation in citations if citation.run not in doomed)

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
