"""Runs that an agent records as they happen, and that may grow, shrink or be judged later."""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace

from memdose_distill.library.codec import decode, encode
from memdose_distill.library.database import Database
from memdose_distill.library.runs import get_run, put_run, run_digest, succeed, with_labels_of
from memdose_distill.readers.identity import lineage
from memdose_distill.records import Run, Step

_RECENT_RELATIVES = 200  # thousands of chats can open with the same words


def put_recorded(connection: sqlite3.Connection, run: Run, append: bool = False) -> None:
    """With `append`, steps that share nothing with those under the same id always follow them."""
    earlier = get_run(connection, run.id) or _earlier_self(connection, run)
    if earlier:
        run = _continued(earlier, run, append)
    if put_run(connection, run, given=False) != "forgotten" and earlier and earlier.id != run.id:
        succeed(connection, earlier.id, run.id)
        if not _was_mined(connection, earlier.id):
            _delete(connection, earlier.id)


def latest_self(connection: sqlite3.Connection, id: str) -> Run | None:
    row = connection.execute("SELECT successor FROM outgrown WHERE id = ?", (id,)).fetchone()
    return get_run(connection, row[0] if row else id)


def rewrite(connection: sqlite3.Connection, old: Run, new: Run) -> None:
    """Puts `new` in the place of `old`, which keeps how it came and whether it is set aside."""
    if new.id != old.id:
        if earlier := get_run(connection, new.id):
            new = _continued(earlier, new, append=False)
        _delete(connection, new.id)
        connection.execute(
            "UPDATE outgrown SET successor = ? WHERE successor = ?", (new.id, old.id)
        )
    connection.execute(
        "UPDATE runs SET id = ?, digest = ? WHERE id = ?", (new.id, run_digest(new), old.id)
    )
    connection.execute(
        "UPDATE transcripts SET id = ?, body = ? WHERE id = ?", (new.id, encode(new), old.id)
    )


def recorded_ids(database: Database) -> list[str]:
    """Of the runs that were recorded or launched, and so came from no log."""
    return [id for (id,) in database.rows("SELECT id FROM runs WHERE NOT given ORDER BY id")]


def untrusted_ids(database: Database) -> list[str]:
    """Of the recorded runs whose users count as the public. Episodes have no real users."""
    sql = (
        "SELECT id FROM runs JOIN transcripts USING (id) WHERE NOT given"
        " AND json_extract(body, '$.from_owner') IS NOT 1"
        " EXCEPT SELECT key FROM episodes"
    )
    return [id for (id,) in database.rows(sql)]


def unmined_ids(database: Database) -> set[str]:
    """Of the runs that the latest version has not learned from, as they are now."""
    sql = (
        "SELECT runs.id FROM runs LEFT JOIN sources ON sources.id = runs.id AND until IS NULL"
        " WHERE json_extract(body, '$.digest') IS NOT digest"
    )
    return {id for (id,) in database.rows(sql)}


def dosed_runs(database: Database) -> list[Run]:
    """The runs that name their dose, without what was said in them."""
    sql = (
        "SELECT json_set(body, '$.steps', json('[]'), '$.instructions', '') FROM transcripts"
        " WHERE json_extract(body, '$.dose') != '' AND id NOT IN (SELECT id FROM outgrown)"
    )
    return [decode(Run, body) for (body,) in database.rows(sql)]


def _earlier_self(connection: sqlite3.Connection, run: Run) -> Run | None:
    """For a run whose id is made from its content, and so changes as it grows."""
    if not (prefix := lineage(run.id)):
        return None
    rows = connection.execute(
        "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || 'g' AND NOT given"
        " AND id NOT IN (SELECT id FROM outgrown) ORDER BY rowid DESC LIMIT ?2",
        (prefix, _RECENT_RELATIVES),
    )
    relatives = filter(None, (get_run(connection, id) for (id,) in rows.fetchall()))
    earlier = (old for old in relatives if _goes_on(old, run))
    return max(earlier, key=lambda old: len(old.steps), default=None)


def _goes_on(old: Run, new: Run) -> bool:
    size = len(old.steps)
    if _marks(new.steps[:size]) != _marks(old.steps):
        return False
    if any(a.text not in ("", b.text) for a, b in zip(old.steps, new.steps, strict=False)):
        return False
    for name in ("scenario", "split", "agent", "dose"):
        if getattr(old, name) != getattr(new, name):
            return False
    # A judged run is over unless its user speaks again. Anything else is another trial.
    return old.success is None or (size < len(new.steps) and new.steps[size].kind == "user")


def _continued(earlier: Run, later: Run, append: bool) -> Run:
    merged = replace(with_labels_of(earlier, later), time=earlier.time or later.time)
    if merged.tokens is None and later.steps == earlier.steps:
        merged = replace(merged, tokens=earlier.tokens)
    steps = _joined(earlier.steps, later.steps, append)
    if steps == later.steps:
        return merged
    # The opening is gone from `later`, and with it whatever was worked out from the opening.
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


def _joined(earlier: tuple[Step, ...], later: tuple[Step, ...], append: bool) -> tuple[Step, ...]:
    """All that happened, when `later` may have dropped or summarised some of `earlier`."""
    old, new = _marks(earlier), _marks(later)
    if new[: len(old)] == old:
        return later
    if old[: len(new)] == new:
        return earlier
    # A compacted history keeps the latest steps. What is new follows the longest such stretch.
    kept, end = max((_shared_ending(old, new, end), -end) for end in range(len(new) + 1))
    stretch, news = later[-end - kept : -end], later[-end:]
    spoken = [step.kind == "user" for step in stretch]
    # Two turns may well end in the same words, so a stretch at the very end needs its request.
    if not all(spoken) and (news or any(spoken)):
        return (*earlier, *news)
    if len(later) >= len(earlier) and not append:
        return later  # another attempt under the same id
    return (*earlier, *later[old[:1] == new[:1] :])


def _shared_ending(old: Sequence[object], new: Sequence[object], end: int) -> int:
    most = min(len(old), end)
    return next((n for n in range(most) if old[-1 - n] != new[end - 1 - n]), most)


def _marks(steps: Sequence[Step]) -> list[object]:
    """A call's result is left out: it may have come later, or been cleared to save room."""
    return [(s.tool, s.arguments) if s.kind == "call" else (s.kind, s.text) for s in steps]


def _was_mined(connection: sqlite3.Connection, id: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sources WHERE id = ?", (id,)).fetchone())


def _delete(connection: sqlite3.Connection, id: str) -> None:
    for table in ("runs", "transcripts"):
        connection.execute(f"DELETE FROM {table} WHERE id = ?", (id,))
