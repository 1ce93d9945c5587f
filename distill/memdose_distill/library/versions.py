"""Reading any version of the books, and writing the next one."""

import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from typing import Any, TypeVar

from memdose_distill.library.codec import decode, encode
from memdose_distill.merge.book import Book
from memdose_distill.merge.entry import Entry, Source
from memdose_distill.records import Lesson
from memdose_dosing.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Version:
    version: int
    time: str
    cause: str


def head(connection: sqlite3.Connection) -> int:
    """The latest version. 0 is the empty library."""
    return int(connection.execute("SELECT coalesce(max(version), 0) FROM versions").fetchone()[0])


def existing(connection: sqlite3.Connection, version: int | None) -> int:
    latest = head(connection)
    if version is not None and not 0 <= version <= latest:
        raise InputError(
            f"There is no version {version}: the latest is {latest}. See `memdose log`."
        )
    return latest if version is None else version


def records_at(
    connection: sqlite3.Connection, table: str, kind: type[T], version: int
) -> dict[str, T]:
    rows = connection.execute(
        f"SELECT id, body FROM {table} WHERE since <= :v AND (until IS NULL OR until > :v)"
        " ORDER BY id",
        {"v": version},
    )
    return {id: decode(kind, body) for id, body in rows}


def read_book(connection: sqlite3.Connection, version: int | None = None) -> Book:
    version = existing(connection, version)
    book = Book(
        version,
        entries=records_at(connection, "entries", Entry, version),
        sources=records_at(connection, "sources", Source, version),
    )
    for id in book.placed():
        (body,) = connection.execute("SELECT body FROM lessons WHERE id = ?", (id,)).fetchone()
        book.lessons[id] = decode(Lesson, body)
    return book


def write_book(connection: sqlite3.Connection, before: Book, after: Book, cause: str) -> int:
    """Write what differs, as the version after `before`, which must be the latest."""
    version = before.version + 1
    time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    printable = cause.encode(errors="backslashreplace").decode()
    connection.execute("INSERT INTO versions VALUES (?, ?, ?)", (version, time, printable))
    write_changes(connection, before, after, version)
    return version


def write_changes(connection: sqlite3.Connection, before: Book, after: Book, version: int) -> None:
    connection.executemany(
        "INSERT OR IGNORE INTO lessons VALUES (?, ?)",
        ((id, encode(after.lessons[id])) for id in sorted(after.placed() - before.placed())),
    )
    _write_table(connection, "entries", before.entries, after.entries, version)
    _write_table(connection, "sources", before.sources, after.sources, version)


def last_versions(connection: sqlite3.Connection) -> dict[str, int]:
    """Every guideline that there has ever been and, if it is gone, the last version to hold it."""
    return dict(connection.execute("SELECT id, max(until) - 1 FROM entries GROUP BY id"))


def entry_history(
    connection: sqlite3.Connection, id: str
) -> list[tuple[int, str, str, int | None, Entry]]:
    """Version, time, cause, the version that ended it, and the entry. Oldest first."""
    rows = connection.execute(
        "SELECT version, time, cause, until, body FROM entries"
        " JOIN versions ON version = since WHERE id = ? ORDER BY since",
        (id,),
    )
    return [(v, time, cause, until, decode(Entry, body)) for v, time, cause, until, body in rows]


def sources_ever(connection: sqlite3.Connection) -> dict[str, Source]:
    rows = connection.execute("SELECT id, body FROM sources ORDER BY since")
    return {id: decode(Source, body) for id, body in rows}


def take_all_books(connection: sqlite3.Connection) -> Iterator[Book]:
    """Every version, oldest first. The tables are left empty, to be written again."""
    entries, sources = (
        [(id, since, until, decode(kind, body)) for id, since, until, body in rows]
        for kind, rows in (
            (Entry, connection.execute("SELECT * FROM entries")),
            (Source, connection.execute("SELECT * FROM sources")),
        )
    )
    lessons = {id: decode(Lesson, body) for id, body in connection.execute("SELECT * FROM lessons")}
    for table in ("entries", "sources", "lessons"):
        connection.execute(f"DELETE FROM {table}")

    def at(rows: list[Any], version: int) -> dict[str, Any]:
        return {id: body for id, since, until, body in rows if since <= version < (until or inf)}

    return (
        Book(version, at(entries, version), dict(lessons), at(sources, version))
        for version in range(1, head(connection) + 1)
    )


def _write_table(
    connection: sqlite3.Connection,
    table: str,
    before: Mapping[str, object],
    after: Mapping[str, object],
    version: int,
) -> None:
    connection.executemany(
        f"UPDATE {table} SET until = ? WHERE id = ? AND until IS NULL",
        ((version, id) for id, record in before.items() if after.get(id) != record),
    )
    connection.executemany(
        f"INSERT INTO {table} VALUES (?, ?, NULL, ?)",
        ((id, version, encode(record)) for id, record in after.items() if before.get(id) != record),
    )
