"""The SQLite file: opening it safely, transactions, and plain messages for its failures."""

import os
import sqlite3
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from memdose_distill.library.schema import APPLICATION_ID, MIGRATIONS, UnreadableRecord
from memdose_dosing.errors import InputError, MemdoseError

FILE = "library.db"
WAIT = 120.0
"""Seconds to wait for another writer. Forgetting or redacting a large library takes about this."""


class LibraryUnwritable(MemdoseError):
    """A write failed, and changed nothing: the file is busy, read-only, or its disk is full."""

    def __init__(self, message: str, *, busy: bool = False) -> None:
        super().__init__(message)
        self.busy = busy
        """Another program is writing, so the same write can work later."""


class Database:
    """One connection to a library's file, which threads share under a lock.

    Args:
        folder: The library's folder.
        create: Create the library if there is none. Otherwise that is an `InputError`.
        wait: Seconds to wait for another writer.
    """

    def __init__(self, folder: Path, create: bool, wait: float = WAIT) -> None:
        self.path = folder / FILE
        self._wait_ms = round(wait * 1000)
        self._lock = threading.RLock()
        self._checked = False
        self.is_copy = False
        """The file is read-only and of an earlier format, so a migrated copy is read instead."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. A library is a folder: give that to --library.")
        with self._plain_errors():
            if not self.path.exists():
                if not create:
                    raise InputError(
                        f"There is no library in {folder}. Start one with `memdose mine PATH` or "
                        "`memdose import PATH`, or name another with --library."
                    )
                _create(self.path)
            self._check_size()
            self._connection = _connect(self.path, wait)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise
        _keep_out_of_git(folder)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run a statement and return all its rows."""
        with self._lock, self._plain_errors():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, values: Sequence[object] = ()) -> Any:
        """Run a statement and return its first value, or `None` if it gives no row."""
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Read from one consistent state. It neither waits for a writer nor blocks one."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self, wait: bool = True) -> Iterator[sqlite3.Connection]:
        """Write in one transaction. Other writers wait for it, so do no slow work inside."""
        with self._lock:
            self.rows(f"PRAGMA busy_timeout = {self._wait_ms if wait else 0}")
            try:
                with self._transaction("BEGIN IMMEDIATE") as connection:
                    yield connection
            finally:
                self.rows(f"PRAGMA busy_timeout = {self._wait_ms}")

    def check(self) -> None:
        """Verify every page, so that a damaged file is never written to. Runs once per opening."""
        if self._checked:
            return
        verdict = self.value("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self._damaged(verdict.splitlines()[-1])
        self._checked = True

    def copy_to(self, other: "Database") -> None:
        """Replace the contents of `other` with a copy of this database."""
        with self._lock, self._plain_errors():
            self._connection.backup(other._connection)

    def scrub(self) -> None:
        """Clear deleted data from the file's free pages and from the write-ahead log."""
        self.rows("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise LibraryUnwritable(f"{self.path} is being read by another program.")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._plain_errors():
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute(begin)
            try:
                yield self._connection
                self._connection.commit()
            finally:
                self._connection.rollback()

    def _check_size(self) -> None:
        # Opening and closing the file ourselves would drop the POSIX locks of every connection
        # in this process, so only its size is looked at. SQLite takes an empty file for a new
        # database, and pads a cut-off last page with zeros.
        size = self.path.stat().st_size
        if size == 0 or (size % 512 and not _has_log(self.path)):
            raise self._damaged("the file is cut short")

    def _migrate(self) -> None:
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise self._damaged("it is not a memdose library")
        found = self.value("PRAGMA user_version")
        if found > len(MIGRATIONS):
            raise InputError(
                f"{self.path} is from a newer release (format {found}; this one reads up to "
                f"{len(MIGRATIONS)}) and was left untouched. Upgrade memdose."
            )
        if found == len(MIGRATIONS):
            return
        self.check()
        self.is_copy = not all(os.access(path, os.W_OK) for path in (self.path, self.path.parent))
        if self.is_copy:
            copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            with closing(self._connection) as original, self._plain_errors():
                original.backup(copy)
            self._connection = copy
        else:
            _close_to_others(self.path.parent)
        with self.writing() as connection:
            _apply_migrations(connection)

    def _damaged(self, why: object) -> InputError:
        return InputError(
            f"{self.path} is damaged ({why}) and was left untouched. Restore it from a backup, "
            "or start another library with --library."
        )

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Turn SQLite's errors into ones that say what to do."""
        try:
            yield
        except UnreadableRecord as error:
            raise self._damaged("a record cannot be read") from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self._damaged(error) from error
            if code not in _REMEDIES:
                raise
            raise LibraryUnwritable(
                f"{self.path}: {error}. Its last version is intact. {_REMEDIES[code]}",
                busy=code == sqlite3.SQLITE_BUSY,
            ) from error


_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Wait for the other program that is writing it, and try again.",
    sqlite3.SQLITE_FULL: "Free some disk space, and run the command again.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, and run the command again.",
    sqlite3.SQLITE_READONLY: "Check the permissions of the file and its folder.",
    sqlite3.SQLITE_CANTOPEN: "Check the permissions of the file and its folder.",
}


def _has_log(path: Path) -> bool:
    return path.with_name(path.name + "-wal").exists()


def _connect(path: Path, wait: float) -> sqlite3.Connection:
    # A reader of a WAL file has to create a file beside it, unless told that nothing will change.
    frozen = not os.access(path.parent, os.W_OK) and not _has_log(path)
    connection = sqlite3.connect(
        f"{path.resolve().as_uri()}?{'immutable=1' if frozen else 'mode=rw'}",
        uri=True,
        timeout=wait,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def _is_own_folder(folder: Path) -> bool:
    """Say whether the folder is memdose's alone. One with another name may hold other files."""
    return folder.resolve().name == ".memdose"


def _close_to_others(folder: Path) -> None:
    """Let only the owner read the library. SQLite gives the files that it adds the same mode.

    This is done at creation and at a migration, so a mode that the user sets afterwards stays.
    """
    for path in (*folder.glob(f"{FILE}*"), *([folder] if _is_own_folder(folder) else ())):
        # Only a file's owner can change its mode, and SQLite removes its log on closing.
        with suppress(PermissionError, FileNotFoundError):
            path.chmod(path.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))


def _keep_out_of_git(folder: Path) -> None:
    """Write a `.gitignore`, since the library holds transcripts. An existing one is kept."""
    ours = (".gitignore", f"{FILE}*", "create.lock", "mine.lock")
    with suppress(OSError), (folder / ".gitignore").open("x", encoding="utf-8") as file:
        patterns = ["*"] if _is_own_folder(folder) else [f"/{name}" for name in ours]
        file.write("\n".join(["# Written by memdose: a library holds transcripts.", *patterns, ""]))


def _create(path: Path) -> None:
    """Create the file under another name and rename it, so that nobody opens half a library."""
    from filelock import FileLock

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_name("create.lock")):
        if path.exists():
            return
        draft = path.with_name("draft.db")
        for leftover in (*path.parent.glob("draft.db*"), *path.parent.glob(f"{FILE}-*")):
            leftover.unlink()
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.execute("BEGIN")
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            _apply_migrations(connection)
            connection.commit()
            connection.execute("PRAGMA journal_mode = WAL")
        draft.replace(path)
        _close_to_others(path.parent)


def _apply_migrations(connection: sqlite3.Connection) -> None:
    (applied,) = connection.execute("PRAGMA user_version").fetchone()
    for migration in MIGRATIONS[applied:]:
        for statement in migration:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
