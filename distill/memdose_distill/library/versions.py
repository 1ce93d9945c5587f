"""Reading any version of the guidelines, and writing the next one.

A version stores only what changed. Each row of `entries` (guideline records) and `sources` (mined
runs) holds from version `since` up to, but not at, `until`. Lessons never change, and are shared.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from typing import Any, TypeVar

from memdose_distill.library.schema import decode, encode
from memdose_distill.merge.records import GuidelineRecord, LibrarySnapshot, Source
from memdose_distill.records import Lesson
from memdose_dosing.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Version:
    """One line of the library's log."""

    version: int
    time: str
    cause: str


def latest(connection: sqlite3.Connection) -> int:
    """Return the number of the latest version. 0 is the empty library."""
    return int(connection.execute("SELECT coalesce(max(version), 0) FROM versions").fetchone()[0])


def existing(connection: sqlite3.Connection, version: int | None) -> int:
    """Return `version`, or the latest for `None`. Raises `InputError` if there is no such one."""
    last = latest(connection)
    if version is not None and not 0 <= version <= last:
        raise InputError(f"There is no version {version}: the latest is {last}. See `memdose log`.")
    return last if version is None else version


def records_at(
    connection: sqlite3.Connection, table: str, kind: type[T], version: int
) -> dict[str, T]:
    """Read the rows of `entries` or `sources` that hold at a version, by id."""
    rows = connection.execute(
        f"SELECT id, body FROM {table} WHERE since <= :v AND (until IS NULL OR until > :v)"
        " ORDER BY id",
        {"v": version},
    )
    return {id: decode(kind, body) for id, body in rows}


def read_snapshot(
    connection: sqlite3.Connection, version: int | None = None, *, sources: bool = True
) -> LibrarySnapshot:
    """Read one version into memory. See `Store.snapshot`."""
    version = existing(connection, version)
    snapshot = LibrarySnapshot(
        version,
        entries=records_at(connection, "entries", GuidelineRecord, version),
        sources=records_at(connection, "sources", Source, version) if sources else {},
    )
    for id in snapshot.placed():
        (body,) = connection.execute("SELECT body FROM lessons WHERE id = ?", (id,)).fetchone()
        snapshot.lessons[id] = decode(Lesson, body)
    return snapshot


def write_version(
    connection: sqlite3.Connection, before: LibrarySnapshot, after: LibrarySnapshot, cause: str
) -> int:
    """Write `after` as a new version, and return its number. `before` must be the latest."""
    version = before.version + 1
    time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    printable = cause.encode(errors="backslashreplace").decode()
    connection.execute("INSERT INTO versions VALUES (?, ?, ?)", (version, time, printable))
    write_changes(connection, before, after, version)
    return version


def write_changes(
    connection: sqlite3.Connection, before: LibrarySnapshot, after: LibrarySnapshot, version: int
) -> None:
    """Write the rows that differ between two snapshots, as part of `version`."""
    connection.executemany(
        "INSERT OR IGNORE INTO lessons VALUES (?, ?)",
        ((id, encode(after.lessons[id])) for id in sorted(after.placed() - before.placed())),
    )
    _write_table(connection, "entries", before.entries, after.entries, version)
    _write_table(connection, "sources", before.sources, after.sources, version)


def last_versions(connection: sqlite3.Connection) -> dict[str, int]:
    """Map the id of every guideline there has been to, if it is gone, its last version."""
    return dict(connection.execute("SELECT id, max(until) - 1 FROM entries GROUP BY id"))


def guideline_history(
    connection: sqlite3.Connection, id: str
) -> list[tuple[Version, int | None, GuidelineRecord]]:
    """List a guideline's states, oldest first: the versions that began and ended each, and it."""
    rows = connection.execute(
        "SELECT version, time, cause, until, body FROM entries"
        " JOIN versions ON version = since WHERE id = ? ORDER BY since",
        (id,),
    )
    return [(Version(*began), until, decode(GuidelineRecord, body)) for *began, until, body in rows]


def all_sources(connection: sqlite3.Connection) -> dict[str, Source]:
    """Return the runs that any version has mined, by id."""
    rows = connection.execute("SELECT id, body FROM sources ORDER BY since")
    return {id: decode(Source, body) for id, body in rows}


def take_all_snapshots(connection: sqlite3.Connection) -> Iterator[LibrarySnapshot]:
    """Read every version, oldest first, and empty the tables so that they can be written again."""
    entries, sources = (
        [(id, since, until, decode(kind, body)) for id, since, until, body in rows]
        for kind, rows in (
            (GuidelineRecord, connection.execute("SELECT * FROM entries")),
            (Source, connection.execute("SELECT * FROM sources")),
        )
    )
    lessons = {id: decode(Lesson, body) for id, body in connection.execute("SELECT * FROM lessons")}
    for table in ("entries", "sources", "lessons"):
        connection.execute(f"DELETE FROM {table}")

    def at(rows: list[Any], version: int) -> dict[str, Any]:
        return {id: body for id, since, until, body in rows if since <= version < (until or inf)}

    return (
        LibrarySnapshot(version, at(entries, version), dict(lessons), at(sources, version))
        for version in range(1, latest(connection) + 1)
    )


def _write_table(
    connection: sqlite3.Connection,
    table: str,
    before: Mapping[str, object],
    after: Mapping[str, object],
    version: int,
) -> None:
    def differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
        # Most records are the same object in both, and comparing their fields would be slow.
        return [id for id, x in new.items() if old.get(id) is not x and old.get(id) != x]

    connection.executemany(
        f"UPDATE {table} SET until = ? WHERE id = ? AND until IS NULL",
        ((version, id) for id in differing(after, before)),
    )
    connection.executemany(
        f"INSERT INTO {table} VALUES (?, ?, NULL, ?)",
        ((id, version, encode(after[id])) for id in differing(before, after)),
    )
