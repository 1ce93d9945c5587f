"""Holds back a new guideline that may be a retired or a private one in other words."""

from collections.abc import Sequence
from dataclasses import replace

from memdose_distill.merge.book import Book
from memdose_distill.merge.compare import about_different_things, conflict
from memdose_distill.merge.entry import Entry
from memdose_distill.merge.meaning import EmbedderSource, vectors
from memdose_distill.merge.wording import read_entry, wording_of


def hold_lookalikes(book: Book, new: Sequence[str], embedder: EmbedderSource) -> None:
    """Likeness is enough here, since being wrong costs a review and loses nothing."""
    guarded = [
        entry
        for entry in book.entries.values()
        if (entry.decision.retired or entry.decision.private) and entry.lessons
    ]
    fresh = [
        entry
        for entry in map(book.entries.__getitem__, new)
        if any(not _distinct(entry, other) for other in guarded)
    ]
    if not fresh:
        return
    # An edited guideline is guarded in the miner's words too, which is how it would come back.
    guarded += [_unedited(entry) for entry in guarded if entry.decision.edit]
    rows, alike = vectors([wording_of(book, entry) for entry in guarded + fresh], embedder)
    for entry, row in zip(fresh, rows[len(guarded) :], strict=True):
        likeness = rows[: len(guarded)] @ row
        for position in (-likeness).argsort(kind="stable")[: int((likeness >= alike).sum())]:
            if _may_reword(book, entry, guarded[position]):
                book.entries[entry.id] = replace(entry, resembles=guarded[position].id)
                break


def _distinct(entry: Entry, other: Entry) -> bool:
    """Two rules that are both still found are. One that has gone may be back under a new name."""
    return bool(entry.rule and other.rule) and not other.withdrawn


def _unedited(entry: Entry) -> Entry:
    return replace(entry, decision=replace(entry.decision, edit=None))


def _may_reword(book: Book, entry: Entry, other: Entry) -> bool:
    if _distinct(entry, other):
        return False
    a, b = read_entry(book, entry), read_entry(book, other)
    return not about_different_things(a, b) and not conflict(a, b)
