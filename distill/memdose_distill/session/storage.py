"""The ledger on disk: one SQLite row for each call of `add`, written whole or not at all."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from memdose_distill.session.entries import MemoryEntry
from memdose_distill.session.messages import Position
from memdose_distill.session.state import StoredEntry
from memdose_dosing.errors import InputError, MemdoseError

FORMAT = 2
_APPLICATION_ID = 0x6D644C67
_BUSY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Addition:
    """What one call of `add` saved."""

    hashes: list[str]
    """One for each new message."""
    entries: list[StoredEntry]
    position: Position


class LedgerFile:
    """A ledger's database. Without a path it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self._name = str(path or "The ledger")
        if path and path.is_dir():
            raise InputError(f"{path} is a folder. Give a file, such as {path / 'ledger.db'}.")
        # A ledger holds the conversation unredacted, so only its owner may read it.
        if path and not path.exists():
            for folder in reversed(path.parents):
                folder.mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600)
        self._connection = sqlite3.connect(
            path or ":memory:", _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        with self.transaction():
            self._create_or_check()
        if path and path.stat().st_mode & 0o077:
            path.chmod(0o600)

    def _create_or_check(self) -> None:
        execute = self._connection.execute
        if not execute("SELECT 1 FROM sqlite_master").fetchone():
            execute("CREATE TABLE additions (id INTEGER PRIMARY KEY, record TEXT, vectors BLOB)")
            execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            execute(f"PRAGMA user_version = {FORMAT}")
        if execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InputError(f"{self._name} is not a ledger. Give another path.")
        if execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise InputError(f"{self._name} was written by a newer memdose. Upgrade to open it.")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit unless the block raises."""
        with self._translate_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise MemdoseError(f"{self._name} cannot be used: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._name} is damaged, or not a ledger ({error}). It was left as it is."
            ) from error

    def append(self, addition: Addition) -> None:
        entries = [
            [asdict(stored.entry), stored.quoted, stored.supersedes, stored.vector is not None]
            for stored in addition.entries
        ]
        record = {"hashes": addition.hashes, "entries": entries, **asdict(addition.position)}
        vectors = [stored.vector for stored in addition.entries if stored.vector is not None]
        self._connection.execute(
            "INSERT INTO additions (record, vectors) VALUES (?, ?)",
            (json.dumps(record), np.array(vectors, "<f4").tobytes()),
        )
        self._connection.execute(f"PRAGMA user_version = {FORMAT}")  # it may have been format 1

    def read_after(self, count: int) -> list[Addition]:
        """Return the additions that follow the first `count`."""
        query = "SELECT record, vectors FROM additions WHERE id > ? ORDER BY id"
        with self._translate_errors():
            rows = self._connection.execute(query, (count,)).fetchall()
        return [_decode(json.loads(record), vectors) for record, vectors in rows]

    def close(self) -> None:
        self._connection.close()


def _decode(record: dict[str, Any], blob: bytes) -> Addition:
    if "postings" in record:
        record = _from_format_1(record)
    count = sum(has_vector for *_, has_vector in record["entries"])
    vectors = iter(np.split(np.frombuffer(blob, "<f4"), count or 1))
    entries = [
        StoredEntry(MemoryEntry(**fields), quoted, tuple(ids), next(vectors) if embedded else None)
        for fields, quoted, ids, embedded in record["entries"]
    ]
    position = Position(record["turn"], record["speaker"], record["question"])
    return Addition(record["hashes"], entries, position)


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 also stored the result of parsing each sentence, which is no longer needed."""
    place = record["place"]
    return {
        "hashes": record["hashes"],
        "entries": [
            [fields, not parsed_sentence, supersedes, has_vector]
            for fields, parsed_sentence, _, supersedes, _, has_vector in record["postings"]
        ],
        "turn": place["turn"],
        "speaker": place["asker"],
        "question": place["asked"]["text"] if place["asked"] else "",
    }
