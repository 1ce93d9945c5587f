"""What one reading has to remember, kept on disk so that memory does not grow with the runs."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from memdose_distill.readers import limits

_LONGEST_SHARED = 64
"""Characters. Ids, types and folders are shorter, and a session repeats them on every line."""


def scratch_database(schema: str) -> sqlite3.Connection:
    """A nameless database that SQLite spills to disk past a few megabytes, and deletes."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"pragma journal_mode = off; {schema}")
    return database


class Scratch:
    """The ids, the pieces of unfinished runs and the sessions' marks of one reading."""

    def __init__(self) -> None:
        self._database = scratch_database(
            "create table seen (id primary key, file, copies, steps) without rowid;"
            "create table piece (format, late, key, place, age, value);"
            "create index by_run on piece (format, late, key);"
            "create table mark (mark primary key, session, scenario) without rowid;"
        )

    def close(self) -> None:
        self._database.close()

    def claim(self, id: str, file: int, steps: int, unique: bool) -> str | None:
        """The id for a run, or `None` if it was read already.

        Equal runs in one file are trials, and are numbered. In another file they are copies.
        """
        row = self._database.execute("select file, copies, steps from seen where id = ?", (id,))
        last_file, copies, most = row.fetchone() or (file, 0, -1)
        if unique and steps <= most:
            return None
        copies = copies + 1 if last_file == file and not unique else 1
        keep = "insert or replace into seen values (?, ?, ?, ?)"
        self._database.execute(keep, (id, file, copies, max(steps, most)))
        if copies > 1:
            return self.claim(f"{id}.{copies}", file, steps, unique=True)
        return id if steps > most else None

    def add_piece(
        self, format: str, late: bool, key: str, place: Any, age: str, value: Any
    ) -> None:
        """A `late` piece waits for the last file, and any other for the end of its own."""
        row = (format, late, json.dumps(key), json.dumps(place), age, json.dumps(value))
        self._database.execute("insert into piece values (?, ?, ?, ?, ?, ?)", row)

    def take_pieces(self, format: str, late: bool) -> Iterator[tuple[Any, list[Any] | None]]:
        """Each run's first place and its pieces: the oldest run first, or else as they came.

        The pieces of a run that is too large to load are `None`.
        """
        which = "from piece where format = ? and late = ?"
        order = "max(age), iif(max(age) = '', 0, count(*)), min(rowid)"
        keys = f"select key, sum(length(value)) {which} group by key order by {order}"
        pieces = f"select place, value {which} and key = ? order by rowid"
        for key, size in self._database.execute(keys, (format, late)):
            rows = self._database.execute(pieces, (format, late, key))
            place, value = rows.fetchone()
            if size > limits.RUN_CHARACTERS:
                rows.close()
                yield json.loads(place), None
            else:
                yield json.loads(place), _parse_all(chain([value], (v for _, v in rows)))
        self._database.execute(f"delete {which}", (format, late))

    def add_marks(self, marks: Iterable[str], session: str, scenario: str) -> None:
        rows = ((mark, session, scenario) for mark in marks)
        self._database.executemany("insert or ignore into mark values (?, ?, ?)", rows)

    def original(self, mark: str, session: str) -> str | None:
        """The scenario of the other session that first had this mark."""
        sql = "select scenario from mark where mark = ? and (session != ? or session = '')"
        row = self._database.execute(sql, (mark, session)).fetchone()
        return str(row[0]) if row else None


def _parse_all(values: Iterable[str]) -> list[Any]:
    """Parse a run's pieces so that they share the keys and ids that they repeat."""
    seen: dict[str, str] = {}

    def share(value: Any) -> Any:
        short = type(value) is str and len(value) <= _LONGEST_SHARED
        return seen.setdefault(value, value) if short else value

    decoder = json.JSONDecoder(
        object_pairs_hook=lambda fields: {share(k): share(v) for k, v in fields}
    )
    return [decoder.decode(value) for value in values]
