"""Changing stored text in place, in every version, for when it should never have been stored."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any

from distill.library.codec import encode
from distill.library.runs import run_digest
from distill.run import Run

_RUN_COLUMNS = (
    *(("runs", "id"), ("transcripts", "id"), ("sources", "id")),
    *(("outgrown", "id"), ("outgrown", "successor")),
)
_BODIES = ("entries", "sources", "lessons", "episodes", "prescriptions", "paid")
# Our own ids, hashes and keywords, which a user's pattern could match and so break.
_OURS = {
    *("id", "digest", "lessons", "rule", "replaces", "rivals", "resembles", "merged_into"),
    *("approved", "tolerates", "lost_to", "supersedes", "conflicts", "delivered", "kind"),
    *("status", "key", "input_key", "fingerprint", "guidelines_digest", "dose", "run"),
}


def replace_run(connection: sqlite3.Connection, id: str, run: Run) -> None:
    """Sources keep the old digest, so the next mining learns from the run as it now is."""
    connection.execute("UPDATE runs SET digest = ? WHERE id = ?", (run_digest(run), id))
    connection.execute("UPDATE transcripts SET body = ? WHERE id = ?", (encode(run), id))
    for table, column in _RUN_COLUMNS if run.id != id else ():
        sql = f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?"
        connection.execute(sql, (run.id, id))


def rewrite_records(
    connection: sqlite3.Connection, reword: Callable[[str], str], renamed: Mapping[str, str]
) -> int:
    """Everything but the runs. `renamed` maps whole labels and ids. Returns how many changed."""

    def rewritten(value: Any, ours: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: rewritten(item, key in _OURS) for key, item in value.items()}
        if isinstance(value, list):
            return [rewritten(item, ours) for item in value]
        if not isinstance(value, str):
            return value
        return renamed.get(value) or (value if ours else reword(value))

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


def empty_caches(connection: sqlite3.Connection) -> None:
    for table in ("notes", "vectors"):
        connection.execute(f"DELETE FROM {table}")
