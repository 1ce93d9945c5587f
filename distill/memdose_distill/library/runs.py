"""Storing runs, so that each is stored once however often it is read or recorded.

A run can come again with more steps, with an outcome, or with a compacted history. If its id is
made from its content, it then has a new id too, and the table `outgrown` links the two.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

from memdose_distill.library.database import Database
from memdose_distill.library.schema import decode, encode
from memdose_distill.readers.identity import grew_from, lineage
from memdose_distill.records import Run, Step
from memdose_dosing.storage import digest

_MAX_RELATIVES = 200
"""The latest runs with the same opening that a recorded run is compared with. There can be
thousands, since many chats open with the same words."""

_LABELS = (
    *("success", "score", "split", "model", "agent", "environment"),
    *("expected", "feedback", "dose", "pack", "project", "time"),
)


@dataclass(frozen=True, slots=True)
class Added:
    """What became of the runs that were given to the library."""

    new: int = 0
    updated: int = 0
    known: int = 0
    forgotten: int = 0
    """Left out, because `forget` removed them."""


class StoredMarks:
    """The library's `SessionMarks`. They are only hashes, and stay when a run is forgotten.

    Args:
        database: Opens the library. It is called at the first session that is read, so a wrong
            path to a log does not create a library.
    """

    def __init__(self, database: Callable[[], Database]) -> None:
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


# Reading


def get_run(connection: sqlite3.Connection, id: str) -> Run | None:
    """Return the run with exactly this id, or `None`."""
    row = connection.execute("SELECT body FROM transcripts WHERE id = ?", (id,)).fetchone()
    return decode(Run, row[0]) if row else None


def get_current_run(connection: sqlite3.Connection, id: str) -> Run | None:
    """Like `get_run`, but follow a run that has grown to its new id."""
    row = connection.execute("SELECT successor FROM outgrown WHERE id = ?", (id,)).fetchone()
    return get_run(connection, row[0] if row else id)


def run_ids(connection: sqlite3.Connection) -> set[str]:
    """Return every stored id, the earlier ids of grown runs included."""
    return {id for (id,) in connection.execute("SELECT id FROM runs")}


def recorded_ids(database: Database) -> list[str]:
    """Return the ids of the runs that were recorded or launched, and so came from no log."""
    return [id for (id,) in database.rows("SELECT id FROM runs WHERE NOT given ORDER BY id")]


def untrusted_ids(database: Database) -> list[str]:
    """Return the ids of the recorded runs whose users count as the public. Episodes have none."""
    sql = (
        "SELECT id FROM runs JOIN transcripts USING (id) WHERE NOT given"
        " AND json_extract(body, '$.from_owner') IS NOT 1"
        " EXCEPT SELECT key FROM episodes"
    )
    return [id for (id,) in database.rows(sql)]


def unmined_ids(database: Database) -> set[str]:
    """Return the ids of the runs that are new or have changed since the latest version."""
    sql = (
        "SELECT runs.id FROM runs LEFT JOIN sources ON sources.id = runs.id AND until IS NULL"
        " WHERE json_extract(body, '$.digest') IS NOT digest"
    )
    return {id for (id,) in database.rows(sql)}


def dosed_runs(database: Database) -> list[Run]:
    """Return the runs that name their dose, without their steps and system prompts."""
    sql = (
        "SELECT json_set(body, '$.steps', json('[]'), '$.instructions', '') FROM transcripts"
        " WHERE json_extract(body, '$.dose') != '' AND id NOT IN (SELECT id FROM outgrown)"
    )
    return [decode(Run, body) for (body,) in database.rows(sql)]


def run_digest(run: Run) -> str:
    """Hash a run's content.

    The hash leaves out where the run was read. It also leaves out the unset fields that format 1
    lacked, so that a run stored then keeps its hash.
    """
    body = json.loads(encode(replace(run, source="")))
    for name in ("expected", "feedback", "dose", "pack", "project", "time", "tools"):
        if body[name] in (None, "", {}):
            del body[name]
    if run.estimate is None:
        del body["estimate"]
    if not run.from_owner:
        del body["from_owner"]
    for step in body["steps"]:
        for name in ("rejected", "harness"):
            if not step[name]:
                del step[name]
    return digest(body)


# Runs from logs


def put_run(
    connection: sqlite3.Connection, run: Run, given: bool
) -> Literal["new", "updated", "known", "forgotten"]:
    """Store a run, joined with what is stored under its id, and say what became of it.

    Args:
        given: It was read from a log by `mine`, so a rollback of that `mine` sets it aside.
    """
    row = connection.execute("SELECT digest, aside FROM runs WHERE id = ?", (run.id,)).fetchone()
    if is_forgotten(connection, run.id) or (not row and _continues_forgotten(connection, run)):
        return "forgotten"
    run = _with_stored_outcome(connection, run)
    content = run_digest(run)
    if row and row[0] != content and (earlier := get_run(connection, run.id)):
        run = _with_stored_outcome(connection, _join_readings(earlier, run))
        content = run_digest(run)
    if row == (content, 0):
        return "known"
    connection.execute(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, 0)", (run.id, content, run.held_out, given)
    )
    connection.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?)", (run.id, encode(run)))
    return "updated" if row and not row[1] else "new"


def link_grown_runs(database: Database, read: Set[str]) -> None:
    """Find the stored runs that the runs just `read` have grown from, and link them."""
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
    for old_id, new_id in grown.items():
        with database.writing() as connection:
            was, now = get_run(connection, old_id), get_run(connection, new_id)
            if was and now and was.held_out and not now.split:
                put_run(connection, replace(now, split=was.split), given=True)
            _set_successor(connection, old_id, new_id)


def set_undone_aside(connection: sqlite3.Connection) -> int:
    """Set aside the runs from logs that only undone versions mined. Returns how many are aside."""
    connection.execute(
        "UPDATE runs SET aside = id NOT IN (SELECT id FROM sources WHERE until IS NULL)"
        " WHERE given AND id IN (SELECT id FROM sources)"
    )
    sql = "SELECT count(*) FROM runs WHERE given AND aside AND id NOT IN (SELECT id FROM outgrown)"
    return int(connection.execute(sql).fetchone()[0])


def _set_successor(connection: sqlite3.Connection, old: str, new: str) -> None:
    connection.execute("DELETE FROM outgrown WHERE id = ?", (new,))
    connection.execute("INSERT OR REPLACE INTO outgrown VALUES (?, ?)", (old, new))
    connection.execute("UPDATE outgrown SET successor = ? WHERE successor = ?", (new, old))
    if _move_outcomes(connection, old, new) and (run := get_run(connection, new)):
        _update(connection, new, _with_stored_outcome(connection, run))


def _join_readings(earlier: Run, later: Run) -> Run:
    """Keep the fuller steps and all labels, so that reading an older copy loses nothing."""
    was, now = (
        [(step.kind, step.tool, step.arguments) for step in run.steps if not step.harness]
        for run in (earlier, later)
    )
    older_copy = len(now) < len(was) and now == was[: len(now)]
    fuller = _fill_labels(earlier, later) if older_copy else _fill_labels(later, earlier)
    estimate = earlier.estimate if fuller.steps == earlier.steps else None
    return replace(fuller, from_owner=later.from_owner, estimate=estimate)


def _fill_labels(run: Run, other: Run) -> Run:
    """Fill the labels that `run` lacks, such as its outcome, from `other`."""
    known = {name: getattr(other, name) for name in _LABELS if getattr(run, name) in (None, "")}
    return replace(run, **known)


# Runs that an agent records as they happen


def put_recorded(connection: sqlite3.Connection, run: Run) -> None:
    """Store a recorded run. If it continues a stored run, the two become one."""
    earlier = get_run(connection, run.id) or _find_earlier(connection, run)
    if earlier:
        if run.success is not None:  # it is newer than any outcome that came alone
            _drop_outcome(connection, earlier.id, "late")
        run = _join_recordings(earlier, run)
    if put_run(connection, run, given=False) != "forgotten" and earlier and earlier.id != run.id:
        _set_successor(connection, earlier.id, run.id)
        if not connection.execute("SELECT 1 FROM sources WHERE id = ?", (earlier.id,)).fetchone():
            _delete(connection, earlier.id)  # no version cites it


def replace_run(connection: sqlite3.Connection, old: Run, new: Run) -> None:
    """Put `new` in the place of `old`. It keeps how it arrived, and whether it is set aside."""
    if new.id != old.id:
        if earlier := get_run(connection, new.id):
            new = _join_recordings(earlier, new)
        _delete(connection, new.id)
        connection.execute(
            "UPDATE outgrown SET successor = ? WHERE successor = ?", (new.id, old.id)
        )
        _move_outcomes(connection, old.id, new.id)
    if (new.success, new.score) != (old.success, old.score):
        _drop_outcome(connection, new.id, "late")
    _update(connection, old.id, _with_stored_outcome(connection, new))


def _update(connection: sqlite3.Connection, id: str, run: Run) -> None:
    connection.execute(
        "UPDATE runs SET id = ?, digest = ? WHERE id = ?", (run.id, run_digest(run), id)
    )
    connection.execute(
        "UPDATE transcripts SET id = ?, body = ? WHERE id = ?", (run.id, encode(run), id)
    )


def _find_earlier(connection: sqlite3.Connection, run: Run) -> Run | None:
    """Find the stored run that `run` continues, if its id is made from its content."""
    if not (prefix := lineage(run.id)):
        return None
    rows = connection.execute(
        "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || 'g' AND NOT given"
        " AND id NOT IN (SELECT id FROM outgrown) ORDER BY rowid DESC LIMIT ?2",
        (prefix, _MAX_RELATIVES),
    )
    relatives = filter(None, (get_run(connection, id) for (id,) in rows.fetchall()))
    earlier = (old for old in relatives if _continues(run, old))
    return max(earlier, key=lambda old: len(old.steps), default=None)


def _continues(new: Run, old: Run) -> bool:
    size = len(old.steps)
    if step_keys(new.steps[:size]) != step_keys(old.steps):
        return False
    if any(a.text not in ("", b.text) for a, b in zip(old.steps, new.steps, strict=False)):
        return False
    for name in ("scenario", "split", "agent", "dose"):
        if getattr(old, name) != getattr(new, name):
            return False
    # A run with an outcome is over unless its user speaks again. Anything else is another trial.
    return old.success is None or (size < len(new.steps) and new.steps[size].kind == "user")


def _join_recordings(earlier: Run, later: Run) -> Run:
    merged = replace(_fill_labels(later, earlier), time=earlier.time or later.time)
    if merged.tokens is None and later.steps == earlier.steps:
        merged = replace(merged, tokens=earlier.tokens)
    steps = _join_steps(earlier.steps, later.steps)
    if steps == later.steps:
        return merged
    # `later` has lost its first steps, so the task and the ids made from them come from `earlier`.
    guessed = later.task_id == later.id or later.task_id.startswith("task-")
    task_id = earlier.task_id if guessed else later.task_id
    return replace(
        merged,
        steps=steps,
        task=earlier.task,
        task_id=task_id,
        scenario=earlier.scenario if later.scenario == later.task_id else later.scenario,
        instructions=later.instructions or earlier.instructions,
        tokens=earlier.tokens if later.tokens is None else later.tokens,
    )


def _join_steps(earlier: tuple[Step, ...], later: tuple[Step, ...]) -> tuple[Step, ...]:
    """Return all that happened, when `later` may have dropped or summarised some of `earlier`."""
    old, new = step_keys(earlier), step_keys(later)
    if new[: len(old)] == old:
        return later
    if old[: len(new)] == new:
        return earlier
    # A compacted history keeps the latest steps. The new steps follow the longest such overlap.
    ends = range(len(new) + 1)
    end = max(ends, key=lambda end: count_overlap(old, new, end))
    overlap, added = later[end - count_overlap(old, new, end) : end], later[end:]
    from_user = [step.kind == "user" for step in overlap]
    # Two turns may end in the same words, so an overlap at the very end must include a request.
    if not all(from_user) and (added or any(from_user)):
        return (*earlier, *added)
    if len(later) >= len(earlier):
        return later  # another attempt under the same id
    return (*earlier, *later[old[:1] == new[:1] :])


def count_overlap(old: Sequence[object], new: Sequence[object], end: int) -> int:
    """Count the last items of `old` that are also the last items of `new[:end]`."""
    most = min(len(old), end)
    return next((n for n in range(most) if old[-1 - n] != new[end - 1 - n]), most)


def step_keys(steps: Sequence[Step]) -> list[object]:
    """Identify steps without the calls' results, which may come later or be cleared for room."""
    return [(s.tool, s.arguments) if s.kind == "call" else (s.kind, s.text) for s in steps]


def _delete(connection: sqlite3.Connection, id: str) -> None:
    for table in ("runs", "transcripts"):
        connection.execute(f"DELETE FROM {table} WHERE id = ?", (id,))


# Outcomes that come apart from their runs. The module `outcomes` says which one wins.


def put_label(connection: sqlite3.Connection, run: Run, success: bool | None) -> Run:
    """Set a stored run's label, or remove it if `success` is `None`. Returns the run."""
    known = _outcomes(connection, run.id)
    if success is None:
        run = replace(run, success=known["own"][0]) if "own" in known else run
        _drop_outcome(connection, run.id, "label")
        _drop_outcome(connection, run.id, "own")
    else:
        if "label" not in known:
            _set_outcome(connection, run.id, "own", run.success)
        _set_outcome(connection, run.id, "label", success)
        run = replace(run, success=success)
    run = _with_stored_outcome(connection, run)
    _update(connection, run.id, run)
    return run


def put_late_outcome(
    connection: sqlite3.Connection, id: str, success: bool | None, score: float | None
) -> bool:
    """Store an outcome that came alone. Returns `False` if it has to wait for its run."""
    if is_forgotten(connection, id):
        return True
    run = get_current_run(connection, id)
    _set_outcome(connection, run.id if run else id, "late", success, score)
    if run:
        _update(connection, run.id, _with_stored_outcome(connection, run))
    return run is not None


def put_estimate(
    connection: sqlite3.Connection, id: str, content: str, estimate: bool | None
) -> None:
    """Set or remove a run's estimate, unless the run has changed since its hash was `content`."""
    sql = "SELECT 1 FROM runs WHERE id = ? AND digest = ?"
    if connection.execute(sql, (id, content)).fetchone() and (run := get_run(connection, id)):
        _update(connection, id, replace(run, estimate=estimate))


def _with_stored_outcome(connection: sqlite3.Connection, run: Run) -> Run:
    """Give a run its label or its late outcome, and keep the outcome that a label hides."""
    known = _outcomes(connection, run.id)
    if "late" in known:
        success, score = known["late"]
        run = replace(
            run,
            success=run.success if success is None else success,
            score=run.score if score is None else score,
        )
    if "label" in known:
        label = known["label"][0]
        if run.success not in (None, label):  # one that agrees may be a copy of the label
            _set_outcome(connection, run.id, "own", run.success)
        run = replace(run, success=label)
    return run if run.success is None or run.estimate is None else replace(run, estimate=None)


def _outcomes(
    connection: sqlite3.Connection, id: str
) -> dict[str, tuple[bool | None, float | None]]:
    rows = connection.execute("SELECT origin, success, score FROM outcomes WHERE run = ?", (id,))
    return {origin: (None if ok is None else bool(ok), score) for origin, ok, score in rows}


def _set_outcome(
    connection: sqlite3.Connection,
    id: str,
    origin: str,
    success: bool | None,
    score: float | None = None,
) -> None:
    sql = "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?)"
    connection.execute(sql, (id, origin, success, score))


def _drop_outcome(connection: sqlite3.Connection, id: str, origin: str) -> None:
    connection.execute("DELETE FROM outcomes WHERE run = ? AND origin = ?", (id, origin))


def _move_outcomes(connection: sqlite3.Connection, old: str, new: str) -> bool:
    """Move a run's outcomes to its new id. Returns whether it had any."""
    sql = "UPDATE OR REPLACE outcomes SET run = ? WHERE run = ?"
    return connection.execute(sql, (new, old)).rowcount > 0


# Forgotten runs


def is_forgotten(connection: sqlite3.Connection, id: str) -> bool:
    """Say whether `forget` removed the run with this id."""
    return _has_forgotten_hash(connection, digest(id))


def mark_forgotten(connection: sqlite3.Connection, id: str) -> None:
    """Store hashes that recognise the run if it is read again, even after its log has grown."""
    hashes = [digest(id)]
    if (prefix := lineage(id)) and (run := get_run(connection, id)) and run.steps:
        hashes += [digest("lineage", prefix), list(_prefix_hashes(prefix, run))[-1]]
    connection.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", zip(hashes))


def _has_forgotten_hash(connection: sqlite3.Connection, hash: str) -> bool:
    found = connection.execute("SELECT 1 FROM forgotten WHERE digest = ?", (hash,))
    return found.fetchone() is not None


def _continues_forgotten(connection: sqlite3.Connection, run: Run) -> bool:
    prefix = lineage(run.id)
    if not (prefix and _has_forgotten_hash(connection, digest("lineage", prefix))):
        return False
    return any(_has_forgotten_hash(connection, hash) for hash in _prefix_hashes(prefix, run))


def _prefix_hashes(prefix: str, run: Run) -> Iterator[str]:
    """Yield a hash for each point at which the run's log could have ended, the whole run last."""
    hash = prefix
    for step in run.steps:
        if step.kind == "call":  # its result may have come later
            yield digest(hash, _in_format_1(replace(step, text="", error=False)))
        hash = digest(hash, _in_format_1(step))
        yield hash


def _in_format_1(step: Step) -> str:
    """Encode only the fields of format 1, so that what was forgotten then stays forgotten."""
    names = ("kind", "text", "tool", "arguments", "error")
    return encode({name: getattr(step, name) for name in names})
