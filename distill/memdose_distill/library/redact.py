"""Redacting a library again, with today's rules: its runs, its history and its file's bytes."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from memdose_distill.library import versions
from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.history import counted
from memdose_distill.library.runs import run_digest, run_ids
from memdose_distill.library.schema import encode
from memdose_distill.library.store import Store
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Run
from memdose_distill.redaction.anonymise import check_text
from memdose_distill.redaction.redact import Redactor, allowed_values
from memdose_distill.redaction.spans import Echoes
from memdose_dosing.checks import Check
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.records import Guideline

_LABELS = ("id", "task_id", "scenario", "model", "agent", "environment", "project")
_RUN_COLUMNS = (
    *(("runs", "id"), ("transcripts", "id"), ("sources", "id")),
    *(("outgrown", "id"), ("outgrown", "successor"), ("outcomes", "run")),
)
_BODIES = ("entries", "sources", "lessons", "episodes", "prescriptions", "paid")
# Our own ids, hashes and keywords, which a user's pattern could match and so break.
_INTERNAL_FIELDS = {
    *("id", "digest", "lessons", "rule", "replaces", "rivals", "resembles", "merged_into"),
    *("approved", "tolerates", "lost_to", "supersedes", "conflicts", "delivered", "kind"),
    *("status", "key", "input_key", "fingerprint", "guidelines_digest", "dose", "run", "verdict"),
}


@dataclass(frozen=True, slots=True)
class Redacted:
    """The result of redacting a library."""

    runs: int
    changed_runs: int
    changed_records: int
    """Lessons, guidelines of any version, episodes and saved replies."""
    guidelines: tuple[str, ...]
    """Those of the latest version whose words changed, or that lost their check."""
    version: int


def redact(store: Store, redactor: Redactor, progress: Progress = SILENT) -> Redacted:
    """Redact every run and every version of a library, and clear the old bytes from its file."""
    store.database.check()
    redacted = redact_records(store, redactor, progress)
    try:
        store.database.scrub()
    except LibraryUnwritable as error:
        raise MemdoseError(
            f"The library is redacted, but traces may remain on disk: {error} "
            "To clear them, run `memdose redact` again."
        ) from error
    return redacted


def redact_records(store: Store, redactor: Redactor, progress: Progress = SILENT) -> Redacted:
    """Redact in one transaction. Old bytes stay in the file until the database is scrubbed."""
    with store.database.reading() as connection:
        ids = sorted(run_ids(connection))
    leaky, known = _find_secrets(store, ids, redactor, progress)
    reword = lru_cache(maxsize=4096)(lambda text: redactor.text(text, known))
    with store.database.writing() as connection:
        before = {g.id: _content(g) for g in store.guidelines()}
        renamed: dict[str, str] = {}
        for run in store.runs(leaky):
            clean = redactor.run(run)
            labels = ((getattr(run, name), getattr(clean, name)) for name in _LABELS)
            renamed |= {old: new for old, new in labels if old != new}
            store.drop_paid(run.id)
            _replace_run(connection, run.id, clean)
        records = _rewrite_records(connection, reword, renamed)
        for cache in ("notes", "vectors"):
            connection.execute(f"DELETE FROM {cache}")
        if leaky or records:
            snapshot = versions.read_snapshot(connection)
            cause = f"redact {counted(len(leaky), 'run')}"
            versions.write_version(connection, snapshot, snapshot, cause)
        reworded = tuple(g.id for g in store.guidelines() if _content(g) != before[g.id])
    return Redacted(len(ids), len(leaky), records, reworded, store.version)


def _content(guideline: Guideline) -> tuple[object, ...]:
    return guideline.text, guideline.when, guideline.check


def _find_secrets(
    store: Store, ids: list[str], redactor: Redactor, progress: Progress
) -> tuple[list[str], Echoes]:
    """Find the runs that hold secrets, and the secrets, which a lesson may quote on their own."""
    leaky, secrets = [], set[str]()
    progress.start("Checking runs", len(ids))
    for run in store.runs(ids):
        if redactor.run(run) != run:
            leaky.append(run.id)
            secrets |= redactor.secrets_in(run) - allowed_values(run)
        progress.advance()
    return leaky, Echoes(secrets, ignore_case=True)


def _replace_run(connection: sqlite3.Connection, id: str, run: Run) -> None:
    """Replace a run. Its source keeps the old hash, so the next mining reads it again."""
    connection.execute("UPDATE runs SET digest = ? WHERE id = ?", (run_digest(run), id))
    connection.execute("UPDATE transcripts SET body = ? WHERE id = ?", (encode(run), id))
    for table, column in _RUN_COLUMNS if run.id != id else ():
        sql = f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?"
        connection.execute(sql, (run.id, id))


def _rewrite_records(
    connection: sqlite3.Connection, reword: Callable[[str], str], renamed: Mapping[str, str]
) -> int:
    """Redact all but the runs, and count the changes. `renamed` maps whole labels and ids."""

    def rewritten(value: Any, internal: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: rewritten_field(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [rewritten(item, internal) for item in value]
        if not isinstance(value, str):
            return value
        return renamed.get(value) or (value if internal else reword(value))

    def rewritten_field(key: str, value: Any) -> Any:
        # A check with a secret is dropped: with a mark in its place, it would mean something else.
        if key == "check" and isinstance(value, dict):
            with suppress(InputError):  # a teacher's saved reply may hold a malformed check
                text = check_text(Check.from_json(value))
                return value if reword(text) == text else None
        new = rewritten(value, key in _INTERNAL_FIELDS)
        if key == "replays" and isinstance(new, list):
            return [x for x in new if not isinstance(x, dict) or x.get("check")]
        return new

    changed = 0
    for table in _BODIES:
        for (row,) in connection.execute(f"SELECT rowid FROM {table}").fetchall():
            (body,) = connection.execute(
                f"SELECT body FROM {table} WHERE rowid = ?", (row,)
            ).fetchone()
            if (new := rewritten(old := json.loads(body))) != old:
                connection.execute(
                    f"UPDATE {table} SET body = ? WHERE rowid = ?", (encode(new), row)
                )
                changed += 1
    for version, cause in connection.execute("SELECT version, cause FROM versions").fetchall():
        if (new := reword(cause)) != cause:
            connection.execute("UPDATE versions SET cause = ? WHERE version = ?", (new, version))
            changed += 1
    return changed
