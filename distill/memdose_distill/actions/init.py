"""Starting from what a repository states, and noticing when it no longer states it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from memdose_distill.actions.tally import Tally, tally
from memdose_distill.importers.repository import RepositoryScan, scan_repository
from memdose_distill.library.store import Store
from memdose_distill.library.vectors import cached_embedder
from memdose_distill.merge.book import Book, lesson_id
from memdose_distill.merge.consolidate import consolidate
from memdose_distill.merge.deriving import derive
from memdose_distill.merge.placing import link_again
from memdose_distill.records import Lesson


def init(store: Store, found: RepositoryScan, lessons: Sequence[Lesson]) -> tuple[Tally, Book]:
    """Takes in `lessons`, and brings up to date what was taken from that repository before."""
    before = Book()

    def work(book: Book) -> str:
        nonlocal before
        before = book.copy()
        _follow(book, found)
        consolidate(book, lessons, lambda: cached_embedder(store))
        _follow(book, found)  # a reworded rule may have joined the guideline of its old wording
        derive(book)
        return f"init {found.root.name}"

    after = store.change(work)
    return tally(before, after), after


def check_sources(store: Store) -> None:
    """Marks what `init` took from files that have changed. Makes no version if none has.

    A repository that is not on this machine is taken to be as it was.
    """
    book = store.book()
    roots = {root for id in book.placed() if (root := _root(book.lessons[id]))}
    scans = [scan_repository(Path(root)) for root in sorted(roots) if Path(root).is_dir()]

    def work(book: Book) -> str:
        if sum(_follow(book, found) for found in scans):
            derive(book)
        return "files that init read have changed"

    if scans:
        store.change(work)


def taken_from(book: Book, root: Path) -> dict[str, Lesson]:
    """By guideline id, the lesson that it has from that repository."""
    return {
        id: lesson
        for id, entry in book.entries.items()
        for lesson in reversed(book.lessons_of(entry))
        if _root(lesson) == str(root)
    }


def _root(lesson: Lesson) -> str:
    source = lesson.imported.get("source")
    return str(source.get("root", "")) if isinstance(source, dict) else ""


def _follow(book: Book, found: RepositoryScan) -> bool:
    """A lesson moves with its line, and is held back for as long as no file states it."""
    stated = [*found.variants, *found.passages, *found.lessons]
    anywhere = {(lesson.text, lesson.when): lesson for lesson in stated}
    in_place = {(lesson.text, lesson.when, lesson.origin): lesson for lesson in stated}
    unchanged = set(map(lesson_id, stated))

    def now(old: Lesson) -> Lesson:
        if _root(old) != str(found.root) or lesson_id(old) in unchanged:
            return old
        words = old.text, old.when
        return in_place.get((*words, old.origin)) or anywhere.get(words) or _stale(old)

    changed = False
    for entry in list(book.entries.values()):
        old = book.lessons_of(entry)
        lessons = list(map(now, old))
        lessons = [lesson for lesson in lessons if "stale" not in lesson.imported] or lessons
        if lessons != old:
            ids = {lesson_id(lesson): lesson for lesson in lessons}
            book.lessons.update(ids)
            book.entries[entry.id] = replace(entry, lessons=tuple(ids))
            if entry.rivals:
                link_again(book, entry.id)
            changed = True
    return changed


def _stale(lesson: Lesson) -> Lesson:
    source = lesson.imported["source"]
    why = f"{source['file']} no longer says this, as it did on line {source['line']}"
    return replace(lesson, doubt=why, imported={**lesson.imported, "stale": why})
