"""The ledger on disk: one SQLite row for each `add`, written whole or not at all."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from distill.memory.ledger.accounts import Posting
from distill.memory.ledger.keeper import Place
from distill.memory.ledger.memo import Memo
from distill.memory.ledger.statements import Statement
from dosing.errors import InputError, MemdoseError

FORMAT = 1
_APPLICATION = 0x6D644C67


@dataclass(frozen=True, slots=True)
class Addition:
    hashes: list[str]
    postings: list[Posting]
    place: Place


class Journal:
    def __init__(self, path: Path | None) -> None:
        self._name = str(path or "The ledger")
        if path:
            if path.is_dir():
                raise InputError(f"{path} is a folder. Give a file, such as {path / 'ledger.db'}.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # it holds the conversation as it was, secrets and all
        self._connection = sqlite3.connect(
            path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
        )
        with self.writing():
            self._prepare()

    def _prepare(self) -> None:
        run = self._connection.execute
        if not run("SELECT 1 FROM sqlite_master").fetchone():
            run("CREATE TABLE additions (id INTEGER PRIMARY KEY, record TEXT, vectors BLOB)")
            run(f"PRAGMA application_id = {_APPLICATION}")
            run(f"PRAGMA user_version = {FORMAT}")
        if run("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise InputError(f"{self._name} is not a ledger. Give another path.")
        if run("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise InputError(f"{self._name} was written by a newer memdose. Upgrade to open it.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise MemdoseError(f"{self._name} cannot be used: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._name} is damaged, or not a ledger ({error}). It was left as it is."
            ) from error

    def append(self, addition: Addition) -> None:
        postings = [
            [asdict(p.entry), p.core, p.matter, p.supersedes, p.aside, p.vector is not None]
            for p in addition.postings
        ]
        vectors = [p.vector for p in addition.postings if p.vector is not None]
        record = {"hashes": addition.hashes, "postings": postings, "place": asdict(addition.place)}
        self._connection.execute(
            "INSERT INTO additions (record, vectors) VALUES (?, ?)",
            (json.dumps(record), np.array(vectors, "<f4").tobytes()),
        )

    def after(self, count: int) -> list[Addition]:
        query = "SELECT record, vectors FROM additions WHERE id > ? ORDER BY id"
        with self._explained():
            rows = self._connection.execute(query, (count,)).fetchall()
        return [_addition(*row) for row in rows]

    def close(self) -> None:
        self._connection.close()


def _addition(text: str, blob: bytes) -> Addition:
    record = json.loads(text)
    embedded = sum(posting[-1] for posting in record["postings"])
    vectors = iter(np.split(np.frombuffer(blob, "<f4"), embedded or 1))
    postings = [
        # What superseded an entry is posted after it, and says so itself.
        Posting(
            Memo(**entry | {"superseded_by": None}),
            *(core, matter, tuple(supersedes), aside, next(vectors) if has_vector else None),
        )
        for entry, core, matter, supersedes, aside, has_vector in record["postings"]
    ]
    place = record["place"]
    asked = place["asked"] and Statement(**place["asked"])
    return Addition(record["hashes"], postings, Place(**place | {"asked": asked}))
