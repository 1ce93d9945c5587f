"""Keep rolled-back guidelines out of delivery when a later mining finds them again.

A rollback restores a version exactly, so that version cannot hold the decision. Hashes of the
guidelines' rules and lessons are stored beside it, and the mining that finds one retires it.
"""

import sqlite3
from collections.abc import Iterable
from dataclasses import replace

from memdose_distill.library.database import Database
from memdose_distill.merge.book import Book
from memdose_distill.merge.deriving import derive
from memdose_distill.merge.entry import Entry

_DELETE = "DELETE FROM rolled_back WHERE key = ?"


def note(connection: sqlite3.Connection, latest: Book, restored: Book) -> None:
    """Remember the guidelines that `latest` delivered and `restored` does not."""
    connection.executemany(
        "INSERT OR IGNORE INTO rolled_back VALUES (?)", zip(_keys(_delivered(latest).values()))
    )
    connection.executemany(_DELETE, zip(_keys(_delivered(restored).values())))


def retire_returning(database: Database, before: Book, after: Book) -> list[str]:
    """Retire, in `after`, the rolled-back guidelines that it would deliver again.

    Returns:
        Their ids.
    """
    keys = {key for (key,) in database.rows("SELECT key FROM rolled_back")}
    delivered_before = _delivered(before)
    returning = [
        entry
        for id, entry in _delivered(after).items()
        if id not in delivered_before and not keys.isdisjoint(_keys([entry]))
    ]
    for entry in returning:
        after.entries[entry.id] = replace(entry, decision=replace(entry.decision, retired=True))
    if returning:
        derive(after)
    return sorted(entry.id for entry in returning)


def clear(database: Database, retired: Iterable[Entry]) -> None:
    """Drop the hashes of guidelines whose retirement has been written, and can be undone."""
    with database.writing() as connection:
        connection.executemany(_DELETE, zip(_keys(retired)))


def _delivered(book: Book) -> dict[str, Entry]:
    return {id: e for id, e in book.entries.items() if e.guideline and e.guideline.deliverable}


def _keys(entries: Iterable[Entry]) -> set[str]:
    return {key for entry in entries for key in (entry.id, entry.rule, *entry.lessons) if key}
