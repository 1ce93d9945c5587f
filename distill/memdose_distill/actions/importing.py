"""Taking in guidelines that were written elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from memdose_distill.actions.tally import Tally, counted, tally
from memdose_distill.grounding.checks import screen
from memdose_distill.importers.read import SOURCE_FILE_KEY
from memdose_distill.library.store import Store
from memdose_distill.library.vectors import cached_embedder
from memdose_distill.merge.book import Book, lesson_id
from memdose_distill.merge.consolidate import consolidate, drop_lessons
from memdose_distill.merge.deriving import derive
from memdose_distill.merge.placing import link_again
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Lesson


def import_lessons(store: Store, lessons: Sequence[Lesson], progress: Progress = SILENT) -> Tally:
    """Through the same consolidation as mined lessons, without a model, as one version.

    What an earlier import of the same file brought, and the file no longer says, is withdrawn.
    """
    lessons = [screen(lesson) for lesson in lessons]
    files = sorted({lesson.origin.removeprefix("import:") for lesson in lessons})
    before = Book()

    def work(book: Book) -> str:
        nonlocal before
        before = book.copy()
        consolidate(book, lessons, lambda: cached_embedder(store), progress=progress)
        if outdated := _outdated(book, lessons):
            _withdraw(book, outdated, before)
        return f"import {', '.join(files) if len(files) <= 3 else counted(len(files), 'file')}"

    after = store.change(work)
    return tally(before, after)


def _outdated(book: Book, lessons: Sequence[Lesson]) -> set[str]:
    current = {lesson_id(lesson) for lesson in lessons}
    from_files = [lesson for lesson in lessons if SOURCE_FILE_KEY in lesson.imported]
    files = {lesson.imported[SOURCE_FILE_KEY] for lesson in from_files}
    # A retired guideline keeps its lessons: they are how it is recognised when it comes back.
    entries = [entry for entry in book.entries.values() if not entry.decision.retired]
    others = {id: book.lessons[id] for e in entries for id in e.lessons if id not in current}
    # Format 1 noted only a file's name. It is the same file if it still says something it said.
    # What `init` read names its source, and is kept up to date there.
    unnoted = {
        id: x
        for id, x in others.items()
        if x.imported.keys().isdisjoint((SOURCE_FILE_KEY, "source"))
    }
    said = {(lesson.origin, lesson.text) for lesson in from_files}
    names = {x.origin for x in unnoted.values() if (x.origin, x.text) in said}
    return {id for id, x in others.items() if x.imported.get(SOURCE_FILE_KEY) in files} | {
        id for id, x in unnoted.items() if x.origin in names
    }


def _withdraw(book: Book, lessons: set[str], before: Book) -> None:
    """A guideline that was reworded in its file hands its pin and its privacy to the new words."""
    touched = [entry for entry in book.entries.values() if not lessons.isdisjoint(entry.lessons)]
    new = {
        entry.guideline.text: id
        for id, entry in book.entries.items()
        if entry.guideline and id not in before.entries
    }
    drop_lessons(book, lessons)
    for old in touched:
        if old.id in book.entries or not (old.decision.pinned or old.decision.private):
            continue
        for text in get_close_matches(old.guideline.text if old.guideline else "", new, n=1):
            heir = book.entries[new[text]]
            kept = replace(heir.decision, pinned=old.decision.pinned, private=old.decision.private)
            book.entries[heir.id] = replace(heir, decision=kept)
    for id, entry in book.entries.items():
        if entry.resembles and entry.resembles not in book.entries:
            book.entries[id] = replace(entry, resembles="")
    for old in touched:
        left = book.entries.get(old.id)
        if left and left.lessons and old.rivals:
            link_again(book, old.id)
    derive(book)
