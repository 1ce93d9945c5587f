"""Taking in guidelines that were written elsewhere."""

from collections.abc import Sequence

from distill.actions.tally import Tally, counted, tally
from distill.consolidation.book import Book
from distill.consolidation.consolidate import consolidate
from distill.grounding.checks import screen
from distill.lesson import Lesson
from distill.library.store import Store
from distill.library.vectors import cached_embedder
from distill.progress import SILENT, Progress


def import_lessons(store: Store, lessons: Sequence[Lesson], progress: Progress = SILENT) -> Tally:
    """Through the same consolidation as mined lessons, without a model, as one version."""
    files = sorted({lesson.origin.removeprefix("import:") for lesson in lessons})
    before = Book()

    def work(book: Book) -> str:
        nonlocal before
        before = book.copy()
        consolidate(book, map(screen, lessons), lambda: cached_embedder(store), progress=progress)
        return f"import {', '.join(files) if len(files) <= 3 else counted(len(files), 'file')}"

    after = store.change(work)
    return tally(before, after)
