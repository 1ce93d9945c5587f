"""The library: one SQLite file, in which every change to the guidelines is a version."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

from memdose_distill.library import versions
from memdose_distill.library.codec import decode, encode
from memdose_distill.library.database import Database
from memdose_distill.library.runs import (
    Added,
    get_run,
    is_forgotten,
    mark_forgotten,
    mark_outgrown,
    put_run,
)
from memdose_distill.library.versions import Version
from memdose_distill.merge.book import Book
from memdose_distill.merge.entry import Entry, Source
from memdose_distill.records import Episode, Run
from memdose_dosing.guideline import Guideline
from memdose_dosing.prescription import Prescription

_RUNS_AT_ONCE = 200
_CURRENT = (
    "FROM runs WHERE id NOT IN"
    " (SELECT outgrown.id FROM outgrown JOIN runs ON runs.id = successor WHERE NOT aside)"
)


class Store:
    """Usable from several threads, and beside other processes."""

    def __init__(self, folder: Path, database: Database) -> None:
        self.folder = folder
        self.database = database
        if database.value("SELECT due FROM upgrade_due"):
            from memdose_distill.library.upgrade import upgrade

            upgrade(self)
        if database.is_copy:  # a write would be lost with the copy
            database.rows("PRAGMA query_only = ON")

    @classmethod
    def open(cls, folder: str | os.PathLike[str], create: bool = False) -> Self:
        path = Path(folder).expanduser()
        return cls(path, Database(path, create))

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    # Guidelines and their versions

    @property
    def version(self) -> int:
        with self.database.reading() as connection:
            return versions.head(connection)

    def log(self) -> list[Version]:
        """Newest first."""
        rows = self.database.rows("SELECT version, time, cause FROM versions ORDER BY version DESC")
        return [Version(*row) for row in rows]

    def guidelines(self, version: int | None = None) -> list[Guideline]:
        """Of every status, the most confident first."""
        with self.database.reading() as connection:
            version = versions.existing(connection, version)
            entries = versions.records_at(connection, "entries", Entry, version)
        found = (entry.guideline for entry in entries.values() if entry.guideline)
        return sorted(found, key=lambda guideline: (-guideline.confidence, guideline.id))

    def book(self, version: int | None = None) -> Book:
        with self.database.reading() as connection:
            return versions.read_book(connection, version)

    def change(self, work: Callable[[Book], str]) -> Book:
        """Let `work` alter the latest book and name the cause, then write that as one version.

        No lock is held while it works. If another writer gets in first, it is called again on
        that writer's version. Altering nothing makes no version.
        """
        self.database.check()
        while True:
            before = self.book()
            after = before.copy()
            cause = work(after)
            if (after.entries, after.sources) == (before.entries, before.sources):
                return after
            with self.database.writing() as connection:
                if versions.head(connection) == before.version:
                    after.version = versions.write_book(connection, before, after, cause)
                    return after

    def sources(self) -> list[Source]:
        """The runs that the latest version has learned from, without the rest of its book."""
        with self.database.reading() as connection:
            sources = versions.records_at(connection, "sources", Source, versions.head(connection))
        return list(sources.values())

    def mined_scenarios(self) -> set[tuple[str, str]]:
        """`(environment, scenario)` of every run that the latest version has learned from."""
        return {source.scenario_key for source in self.sources()}

    # Runs

    def add_runs(
        self, runs: Iterable[Run], *, redacted: bool = False, given: bool = False
    ) -> Added:
        """Store runs, redacting them unless they already are. This changes no guideline.

        `given` runs came with a call to mine, and a rollback of that call sets them aside.
        """
        stream = iter(runs) if redacted else map(self._redact, runs)
        fates: Counter[str] = Counter()
        ids: set[str] = set()
        while batch := list(islice(stream, _RUNS_AT_ONCE)):
            ids.update(run.id for run in batch)
            with self.database.writing() as connection:
                fates.update(put_run(connection, run, given) for run in batch)
        if given:
            mark_outgrown(self.database, ids)
        return Added(**fates)

    def run(self, id: str) -> Run | None:
        with self.database.reading() as connection:
            return get_run(connection, id)

    def runs(self, ids: Iterable[str] | None = None) -> Iterator[Run]:
        """Those with these ids, or all in the order of their ids. Streams."""
        if ids is None:
            ids = [id for (id,) in self.database.rows(f"SELECT id {_CURRENT} ORDER BY id")]
        stream = iter(ids)
        while batch := list(islice(stream, 32)):
            with self.database.reading() as connection:
                found = [get_run(connection, id) for id in batch]
            yield from filter(None, found)

    def minable(self) -> dict[str, str]:
        """The id and content hash of each run that is neither held out nor set aside."""
        sql = f"SELECT id, digest {_CURRENT} AND NOT held_out AND NOT aside ORDER BY id"
        return dict(self.database.rows(sql))

    def count_held_out(self) -> int:
        return int(self.database.value(f"SELECT count(*) {_CURRENT} AND held_out"))

    def successors(self) -> dict[str, str]:
        """For each run whose log has grown under another id, its latest id."""
        return dict(self.database.rows("SELECT id, successor FROM outgrown"))

    # Measurements

    def save_episode(self, episode: Episode, run: Run | None = None) -> None:
        """Replaces an earlier episode with the same key, and its run."""
        redacted = self._redact(run) if run else None
        with self.database.writing() as connection:
            connection.execute(
                "INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?)",
                (episode.key, episode.input_key, bool(episode.error), encode(episode)),
            )
            if redacted:
                connection.execute("DELETE FROM transcripts WHERE id = ?", (redacted.id,))
                put_run(connection, redacted, given=False)
                if episode.error:  # an outage is not the agent's doing, and teaches nothing
                    connection.execute("UPDATE runs SET aside = 1 WHERE id = ?", (redacted.id,))

    def episode(self, key: str) -> Episode | None:
        body = self.database.value("SELECT body FROM episodes WHERE key = ?", (key,))
        return decode(Episode, body) if body else None

    def episode_by_input(self, input_key: str) -> Episode | None:
        """The first episode with these inputs that did not end in an error."""
        sql = "SELECT body FROM episodes WHERE input_key = ? AND NOT failed ORDER BY rowid LIMIT 1"
        body = self.database.value(sql, (input_key,))
        return decode(Episode, body) if body else None

    def episodes(self) -> list[Episode]:
        """In the order of saving."""
        rows = self.database.rows("SELECT body FROM episodes ORDER BY rowid")
        return [decode(Episode, body) for (body,) in rows]

    def save_prescription(self, prescription: Prescription) -> None:
        with self.database.writing() as connection:
            sql = "INSERT INTO prescriptions (body) VALUES (?)"
            connection.execute(sql, (encode(prescription),))

    def prescriptions(self) -> list[Prescription]:
        """The latest for each model."""
        rows = self.database.rows("SELECT body FROM prescriptions ORDER BY number")
        latest = {found.model: found for found in (decode(Prescription, row[0]) for row in rows)}
        return [latest[model] for model in sorted(latest)]

    # Paid work

    def paid(self, key: str) -> Any:
        body = self.database.value("SELECT body FROM paid WHERE key = ?", (key,))
        return None if body is None else json.loads(body)

    def save_paid(self, key: str, value: Any, runs: Sequence[str] = ()) -> None:
        with self.database.writing() as connection:
            # A run may have been forgotten while the call about it was in flight.
            if not any(is_forgotten(connection, id) for id in runs):
                connection.execute(
                    "INSERT OR REPLACE INTO paid VALUES (?, ?)", (key, encode(value))
                )
                connection.executemany(
                    "INSERT OR IGNORE INTO paid_runs VALUES (?, ?)", ((id, key) for id in runs)
                )

    def drop_paid(self, run_id: str) -> None:
        """Delete the paid work that was saved with this run's id."""
        with self.database.writing() as connection:
            connection.execute(
                "DELETE FROM paid WHERE key IN (SELECT key FROM paid_runs WHERE run = ?)", (run_id,)
            )
            connection.execute("DELETE FROM paid_runs WHERE run = ?", (run_id,))

    def erase(self, run_ids: Iterable[str]) -> None:
        """Delete runs for good, with the paid work and the vectors that may hold their text."""
        with self.database.writing() as connection:
            for id in run_ids:
                mark_forgotten(connection, id)
                self.drop_paid(id)
                for table in ("runs", "transcripts", "outgrown"):
                    connection.execute(f"DELETE FROM {table} WHERE id = ?", (id,))
            connection.execute("DELETE FROM paid WHERE key NOT IN (SELECT key FROM paid_runs)")
            connection.execute("DELETE FROM notes WHERE run NOT IN (SELECT id FROM runs)")
            connection.execute("DELETE FROM vectors")

    @cached_property
    def _redact(self) -> Callable[[Run], Run]:
        from memdose_distill.redaction.redact import Redactor

        return Redactor().run
