"""Taking lessons into the books, and out of them."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from memdose_distill.lesson import Lesson
from memdose_distill.merge.book import Book, lesson_id
from memdose_distill.merge.deriving import derive
from memdose_distill.merge.entry import Entry, Wording
from memdose_distill.merge.guarding import hold_lookalikes
from memdose_distill.merge.judge import Judge
from memdose_distill.merge.judging import judge_new
from memdose_distill.merge.meaning import EmbedderSource
from memdose_distill.merge.placing import place, rule_id, unlink
from memdose_distill.progress import SILENT, Progress


def consolidate(
    book: Book,
    lessons: Iterable[Lesson],
    embedder: EmbedderSource,
    judge: Judge | None = None,
    progress: Progress = SILENT,
) -> list[tuple[str, str]]:
    """Takes lessons in and derives the guidelines. Returns what the judge failed at, and why."""
    place(book, lessons, progress)
    failures = judge_new(book, judge, embedder) if judge else []
    hold_lookalikes(book, [id for id, e in book.entries.items() if not e.guideline], embedder)
    derive(book)
    return failures


def keep_only_rules(book: Book, lessons: Sequence[Lesson]) -> None:
    """Marks as withdrawn each rule that is not among `lessons`, which are all there are now."""
    found = {rule_id(lesson) for lesson in lessons}
    for id, entry in book.entries.items():
        if entry.rule and entry.withdrawn == (entry.rule in found):
            book.entries[id] = replace(entry, withdrawn=entry.rule not in found)


def follow_runs(book: Book, successors: Mapping[str, str]) -> None:
    """Moves citations to the runs' new ids. A grown log still has the steps that were cited."""
    for entry in list(book.entries.values()):
        ids = []
        for id, lesson in zip(entry.lessons, book.lessons_of(entry), strict=True):
            moved = tuple(replace(c, run=successors.get(c.run, c.run)) for c in lesson.citations)
            if moved != lesson.citations and not lesson.rule:
                lesson = replace(lesson, citations=moved)
                book.lessons[id := lesson_id(lesson)] = lesson
            ids.append(id)
        book.entries[entry.id] = replace(entry, lessons=tuple(dict.fromkeys(ids)))


def drop_lessons(book: Book, ids: Set[str]) -> None:
    """Removes lessons, and the guidelines that had nothing else. Call `derive` afterwards."""
    for id in [id for id, entry in book.entries.items() if not ids.isdisjoint(entry.lessons)]:
        entry = _without(book, book.entries[id], ids)
        book.entries[id] = entry
        if not (entry.lessons or entry.decision.edit or entry.decision.retired):
            _remove(book, id)


def _without(book: Book, entry: Entry, ids: Set[str]) -> Entry:
    left = tuple(id for id in entry.lessons if id not in ids)
    # A model's wording drew on every lesson. A retirement outlives its words, to keep a rule out.
    wording = None if left else Wording("(forgotten)")
    ruled = any(book.lessons[id].rule for id in left)
    return replace(entry, lessons=left, wording=wording, withdrawn=entry.withdrawn and ruled)


def _remove(book: Book, id: str) -> None:
    unlink(book, id, book.entries[id].rivals)
    del book.entries[id]
    for other in list(book.entries.values()):
        if other.decision.lost_to == id:
            book.entries[other.id] = replace(other, decision=replace(other.decision, lost_to=""))
        elif other.merged_into == id:
            del book.entries[other.id]
