"""`Store`, the entry point to a library: its versions, runs, episodes and paid work."""

import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, wraps
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ParamSpec, Self, TypeVar

from memdose_distill.library import versions
from memdose_distill.library.database import FILE, Database, LibraryUnwritable
from memdose_distill.library.inbox import take_in
from memdose_distill.library.runs import (
    Added,
    get_run,
    is_forgotten,
    link_grown_runs,
    mark_forgotten,
    put_run,
)
from memdose_distill.library.schema import decode, encode
from memdose_distill.library.versions import Version
from memdose_distill.merge.records import GuidelineRecord, LibrarySnapshot, Source
from memdose_distill.records import Episode, Run
from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline, Prescription

P = ParamSpec("P")
T = TypeVar("T")

WRITE_BATCH = 200
"""Rows written in one transaction: few commits, and another writer never waits long."""
_READ_BATCH = 32
"""Runs read in one transaction. It bounds memory, since a run can be many megabytes."""

IS_CURRENT = (
    "NOT EXISTS (SELECT 1 FROM outgrown JOIN runs AS later ON later.id = successor"
    " WHERE outgrown.id = runs.id AND NOT later.aside)"
)
"""SQL condition on a row of `runs`: no grown run has taken its place."""


class VersionConflict(Exception):
    """Another writer made a version after this change began. Nothing was written."""


def retry_on_conflict(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that calls `Store.commit`, so that it starts again after a conflict."""

    @wraps(function)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        while True:
            with suppress(VersionConflict):
                return function(*args, **kwargs)

    return retrying


class Store:
    """An open library. Several threads may share it, and other processes may open it too.

    Every change to the guidelines is one version:

        @retry_on_conflict
        def remove_all(store: Store) -> None:
            before, draft = store.begin_change()
            draft.entries.clear()
            store.commit(before, draft, "remove all")
    """

    def __init__(self, folder: Path, database: Database) -> None:
        self.folder = folder
        self.database = database
        if database.value("SELECT due FROM upgrade_due"):
            from memdose_distill.library.upgrade import upgrade

            upgrade(self)
        if database.is_copy:  # a write would be lost with the copy
            database.rows("PRAGMA query_only = ON")
        else:
            with suppress(LibraryUnwritable):  # then the entries stay for the next opening
                take_in(database, wait=False)

    @classmethod
    def open(cls, folder: str | os.PathLike[str], create: bool = False) -> Self:
        """Open the library in `folder`. If there is none, create it or raise `InputError`."""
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
        """The number of the latest version. 0 is the empty library."""
        with self.database.reading() as connection:
            return versions.latest(connection)

    def log(self) -> list[Version]:
        """List the versions, newest first."""
        rows = self.database.rows("SELECT version, time, cause FROM versions ORDER BY version DESC")
        return [Version(*row) for row in rows]

    def guidelines(self, version: int | None = None) -> list[Guideline]:
        """List a version's guidelines of every status, the most confident first."""
        with self.database.reading() as connection:
            version = versions.existing(connection, version)
            entries = versions.records_at(connection, "entries", GuidelineRecord, version)
        found = (entry.guideline for entry in entries.values() if entry.guideline)
        return sorted(found, key=lambda guideline: (-guideline.confidence, guideline.id))

    def snapshot(self, version: int | None = None, *, sources: bool = True) -> LibrarySnapshot:
        """Read a version into memory, with its lessons and its mined runs.

        Args:
            version: By default the latest.
            sources: `False` leaves out the mined runs, which is quicker in a large library.
        """
        with self.database.reading() as connection:
            return versions.read_snapshot(connection, version, sources=sources)

    def begin_change(self) -> tuple[LibrarySnapshot, LibrarySnapshot]:
        """Return the latest version, and a copy to alter and `commit`. No lock is taken."""
        self.database.check()
        before = self.snapshot()
        return before, before.copy()

    def commit(self, before: LibrarySnapshot, draft: LibrarySnapshot, cause: str) -> None:
        """Write `draft` as the next version, and set its number. No change makes no version.

        Args:
            before: The version that `draft` was copied from.
            cause: What the log says of this version.

        Raises:
            VersionConflict: `before` is no longer the latest version. See `retry_on_conflict`.
        """
        if (draft.entries, draft.sources) == (before.entries, before.sources):
            return
        with self.database.writing() as connection:
            if versions.latest(connection) != before.version:
                raise VersionConflict
            draft.version = versions.write_version(connection, before, draft, cause)

    def sources(self) -> list[Source]:
        """List the runs that the latest version has mined. It is quicker than `snapshot`."""
        with self.database.reading() as connection:
            version = versions.latest(connection)
            return list(versions.records_at(connection, "sources", Source, version).values())

    def mined_scenarios(self) -> set[tuple[str, str]]:
        """Return the environment and scenario of every run that the latest version has mined."""
        return {source.scenario_key for source in self.sources()}

    # Runs

    def add_runs(
        self, runs: Iterable[Run], *, redacted: bool = False, given: bool = False
    ) -> Added:
        """Store runs. This changes no guideline.

        Args:
            redacted: The runs are redacted already, so it is not done here.
            given: They were read from logs by `mine`, so a rollback of that sets them aside.
        """
        stream = iter(runs) if redacted else map(self._redact, runs)
        results: Counter[str] = Counter()
        ids: set[str] = set()
        while batch := list(islice(stream, WRITE_BATCH)):
            ids.update(run.id for run in batch)
            with self.database.writing() as connection:
                results.update(put_run(connection, run, given) for run in batch)
        if given:
            link_grown_runs(self.database, ids)
        return Added(**results)

    def run(self, id: str) -> Run | None:
        """Return the run with exactly this id, or `None`."""
        with self.database.reading() as connection:
            return get_run(connection, id)

    def runs(self, ids: Iterable[str] | None = None) -> Iterator[Run]:
        """Yield the stored runs among `ids`, or all runs in the order of their ids."""
        if ids is None:
            sql = f"SELECT id FROM runs WHERE {IS_CURRENT} ORDER BY id"
            ids = [id for (id,) in self.database.rows(sql)]
        stream = iter(ids)
        while batch := list(islice(stream, _READ_BATCH)):
            with self.database.reading() as connection:
                found = [get_run(connection, id) for id in batch]
            yield from filter(None, found)

    def runs_to_mine(self, ids: Iterable[str]) -> Iterator[Run]:
        """Like `runs`, but an estimate stands in for a missing outcome. Never store these."""
        for run in self.runs(ids):
            yield run if run.estimate is None else replace(run, success=run.estimate)

    def minable(self) -> dict[str, str]:
        """Map the id of each run that is neither held out nor set aside to its content hash."""
        where = f"{IS_CURRENT} AND NOT held_out AND NOT aside"
        return dict(self.database.rows(f"SELECT id, digest FROM runs WHERE {where} ORDER BY id"))

    def count_held_out(self) -> int:
        """Count the runs of dev and test splits."""
        sql = f"SELECT count(*) FROM runs WHERE held_out AND {IS_CURRENT}"
        return int(self.database.value(sql))

    def successors(self) -> dict[str, str]:
        """Map each earlier id of a run that has grown to its latest id."""
        return dict(self.database.rows("SELECT id, successor FROM outgrown"))

    # Episodes and prescriptions

    def save_episode(self, episode: Episode, run: Run | None = None) -> None:
        """Store an episode and its run, in place of an earlier one with the same key."""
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
        """Return the episode with this key, or `None`."""
        body = self.database.value("SELECT body FROM episodes WHERE key = ?", (key,))
        return decode(Episode, body) if body else None

    def episode_by_input(self, input_key: str) -> Episode | None:
        """Return the first episode with these inputs that did not end in an error."""
        sql = "SELECT body FROM episodes WHERE input_key = ? AND NOT failed ORDER BY rowid LIMIT 1"
        body = self.database.value(sql, (input_key,))
        return decode(Episode, body) if body else None

    def episodes(self) -> list[Episode]:
        """List the episodes in the order in which they were saved."""
        rows = self.database.rows("SELECT body FROM episodes ORDER BY rowid")
        return [decode(Episode, body) for (body,) in rows]

    def save_prescription(self, prescription: Prescription) -> None:
        """Store a prescription, which becomes the latest for its model."""
        with self.database.writing() as connection:
            sql = "INSERT INTO prescriptions (body) VALUES (?)"
            connection.execute(sql, (encode(prescription),))

    def prescriptions(self) -> list[Prescription]:
        """List the latest prescription of each model."""
        rows = self.database.rows("SELECT body FROM prescriptions ORDER BY number")
        latest = {found.model: found for found in (decode(Prescription, row[0]) for row in rows)}
        return [latest[model] for model in sorted(latest)]

    # Paid work

    def paid(self, key: str) -> Any:
        """Return the JSON value saved under `key`, or `None`."""
        body = self.database.value("SELECT body FROM paid WHERE key = ?", (key,))
        return None if body is None else json.loads(body)

    def save_paid(self, key: str, value: Any, runs: Sequence[str] = ()) -> None:
        """Save a result that cost money. Forgetting any of `runs` deletes it."""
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
                connection.execute("DELETE FROM outcomes WHERE run = ?", (id,))
            connection.execute("DELETE FROM paid WHERE key NOT IN (SELECT key FROM paid_runs)")
            connection.execute("DELETE FROM notes WHERE run NOT IN (SELECT id FROM runs)")
            connection.execute("DELETE FROM vectors")

    @cached_property
    def _redact(self) -> Callable[[Run], Run]:
        from memdose_distill.redaction.redact import Redactor

        return Redactor().run


@contextmanager
def dry_run_copy(folder: Path, create: bool) -> Iterator[Store]:
    """Open a temporary copy of a library, so that a dry run does the real work and keeps none.

    Args:
        create: If there is no library, give an empty one instead of raising `InputError`.
    """
    with (
        TemporaryDirectory(prefix="memdose-dry-run-") as scratch,
        Store.open(scratch, create=True) as copy,
    ):
        if not create or folder.is_file() or (folder / FILE).exists():
            with Store.open(folder) as original:
                original.database.copy_to(copy.database)
        yield copy


def resolve_id(prefix: str, ids: Collection[str], what: str = "guideline") -> str:
    """Find the one id that is, or starts with, `prefix`. Raises `InputError` for none or several.

    Args:
        what: "guideline" or "run", for the message.
    """
    if prefix in ids:
        return prefix
    matches = sorted(id for id in ids if prefix and id.startswith(prefix))
    if len(matches) == 1:
        return matches[0]
    if not matches:
        where = "`memdose list --all`" if what == "guideline" else "`memdose why GUIDELINE`"
        raise InputError(f"No {what} has an id that starts with {prefix!r}. {where} shows ids.")
    some = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
    raise InputError(f"{prefix!r} starts {len(matches)} {what} ids ({some}). Give more of it.")
