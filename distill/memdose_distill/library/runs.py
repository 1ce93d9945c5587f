"""Storing runs: the same run once, and a grown log in place of its earlier self."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

from memdose_distill.library.codec import decode, encode
from memdose_distill.library.database import Database
from memdose_distill.readers.identity import grew_from, lineage
from memdose_distill.records import Run, Step
from memdose_dosing.digest import digest

Fate = Literal["new", "updated", "known", "forgotten"]
_LABELS = (
    *("success", "score", "split", "model", "agent", "environment"),
    *("expected", "feedback", "dose", "pack", "project", "time"),
)


@dataclass(frozen=True, slots=True)
class Added:
    new: int = 0
    updated: int = 0
    known: int = 0
    forgotten: int = 0
    """Left out, because they were forgotten for good."""


class StoredMarks:
    """The library's `SessionMarks`. They are only hashes, and outlive a run that is forgotten."""

    def __init__(self, database: Callable[[], Database]) -> None:
        """`database` is called at the first session, so a wrong path need not create a library."""
        self._database = database

    def elders(self, marks: Sequence[str], session: str) -> dict[str, str]:
        sql = (
            "SELECT mark, scenario FROM session_marks"
            " WHERE mark IN (SELECT value FROM json_each(?)) AND session != ?"
        )
        return dict(self._database().rows(sql, (json.dumps(marks), session)))

    def add(self, marks: Iterable[str], session: str, scenario: str) -> None:
        rows = ((mark, session, scenario) for mark in marks)
        with self._database().writing() as connection:
            connection.executemany("INSERT OR IGNORE INTO session_marks VALUES (?, ?, ?)", rows)


def run_digest(run: Run) -> str:
    """Where a run was read is no part of what it is, nor are unset fields that format 1 lacked."""
    body = json.loads(encode(replace(run, source="")))
    for name in ("expected", "feedback", "dose", "pack", "project", "time", "tools"):
        if body[name] in (None, "", {}):
            del body[name]
    if not run.from_owner:
        del body["from_owner"]
    for step in body["steps"]:
        for name in ("rejected", "harness"):
            if not step[name]:
                del step[name]
    return digest(body)


def get_run(connection: sqlite3.Connection, id: str) -> Run | None:
    row = connection.execute("SELECT body FROM transcripts WHERE id = ?", (id,)).fetchone()
    return decode(Run, row[0]) if row else None


def is_forgotten(connection: sqlite3.Connection, id: str) -> bool:
    return _is_marked(connection, digest(id))


def _is_marked(connection: sqlite3.Connection, mark: str) -> bool:
    found = connection.execute("SELECT 1 FROM forgotten WHERE digest = ?", (mark,))
    return found.fetchone() is not None


def mark_forgotten(connection: sqlite3.Connection, id: str) -> None:
    """Keeps hashes by which the run is known again, even after its log has grown."""
    marks = [digest(id)]
    if (prefix := lineage(id)) and (run := get_run(connection, id)) and run.steps:
        marks += [digest("lineage", prefix), list(_beginnings(prefix, run))[-1]]
    connection.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", zip(marks))


def _continues_forgotten(connection: sqlite3.Connection, run: Run) -> bool:
    prefix = lineage(run.id)
    if not (prefix and _is_marked(connection, digest("lineage", prefix))):
        return False
    return any(_is_marked(connection, mark) for mark in _beginnings(prefix, run))


def _beginnings(prefix: str, run: Run) -> Iterator[str]:
    """A hash for each point at which the run's log could have ended, the whole run last."""
    mark = prefix
    for step in run.steps:
        if step.kind == "call":  # its result may have come later
            yield digest(mark, _as_first_stored(replace(step, text="", error=False)))
        mark = digest(mark, _as_first_stored(step))
        yield mark


def _as_first_stored(step: Step) -> str:
    """The fields of format 1 alone, so that what was forgotten then stays forgotten."""
    names = ("kind", "text", "tool", "arguments", "error")
    return encode({name: getattr(step, name) for name in names})


def put_run(connection: sqlite3.Connection, run: Run, given: bool) -> Fate:
    row = connection.execute("SELECT digest, aside FROM runs WHERE id = ?", (run.id,)).fetchone()
    if is_forgotten(connection, run.id) or (not row and _continues_forgotten(connection, run)):
        return "forgotten"
    content = run_digest(run)
    if row and row[0] != content and (earlier := get_run(connection, run.id)):
        run = _fuller(earlier, run)
        content = run_digest(run)
    if row == (content, 0):
        return "known"
    connection.execute(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, 0)", (run.id, content, run.held_out, given)
    )
    connection.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?)", (run.id, encode(run)))
    return "updated" if row and not row[1] else "new"


def mark_outgrown(database: Database, read: Set[str]) -> None:
    """Finds the earlier selves of the runs just read, where growing has changed their ids."""
    families = defaultdict(list)
    for id in sorted(read):
        if prefix := lineage(id):
            families[prefix].append(id)
    grown = {}
    with database.reading() as connection:
        for prefix, ids in families.items():
            relatives = connection.execute(
                "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || 'g'"
                " AND id NOT IN (SELECT id FROM outgrown)",
                (prefix,),
            )
            older = [
                run for (id,) in relatives if id not in read if (run := get_run(connection, id))
            ]
            for new in filter(None, (get_run(connection, id) for id in ids if older)):
                grown.update({old.id: new.id for old in older if grew_from(new, old)})
    for old, new_id in grown.items():
        with database.writing() as connection:
            was, now = get_run(connection, old), get_run(connection, new_id)
            if was and now and was.held_out and not now.split:
                put_run(connection, replace(now, split=was.split), given=True)
            succeed(connection, old, new_id)


def succeed(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Notes that a run goes on under another id."""
    connection.execute("DELETE FROM outgrown WHERE id = ?", (new,))
    connection.execute("INSERT OR REPLACE INTO outgrown VALUES (?, ?)", (old, new))
    connection.execute("UPDATE outgrown SET successor = ? WHERE successor = ?", (new, old))


def _fuller(earlier: Run, later: Run) -> Run:
    """A log read again without its outcomes or split, or from an older copy, loses nothing."""
    was, now = (
        [(step.kind, step.tool, step.arguments) for step in run.steps if not step.harness]
        for run in (earlier, later)
    )
    older_copy = len(now) < len(was) and now == was[: len(now)]
    fuller = with_labels_of(later, earlier) if older_copy else with_labels_of(earlier, later)
    return replace(fuller, from_owner=later.from_owner)


def with_labels_of(other: Run, run: Run) -> Run:
    """`run`, with what only `other` says about it."""
    known = {name: getattr(other, name) for name in _LABELS if getattr(run, name) in (None, "")}
    return replace(run, **known)


def run_ids(connection: sqlite3.Connection) -> set[str]:
    return {id for (id,) in connection.execute("SELECT id FROM runs")}


def set_undone_aside(connection: sqlite3.Connection) -> int:
    """Given runs that only undone versions had mined. Returns how many are now aside."""
    connection.execute(
        "UPDATE runs SET aside = id NOT IN (SELECT id FROM sources WHERE until IS NULL)"
        " WHERE given AND id IN (SELECT id FROM sources)"
    )
    sql = "SELECT count(*) FROM runs WHERE given AND aside AND id NOT IN (SELECT id FROM outgrown)"
    return int(connection.execute(sql).fetchone()[0])
