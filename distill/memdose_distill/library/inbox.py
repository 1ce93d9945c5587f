"""The inbox: a folder in the library where agents leave what they record, one file an entry.

Writing an entry takes no lock, so an agent never waits for the library, and the entry outlives
the agent's process. Whoever opens the library next takes the entries in, each exactly once.
"""

import logging
import os
import sqlite3
import stat
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from memdose_distill.library.database import FILE, Database
from memdose_distill.library.runs import count_overlap, get_run, put_recorded, put_run, step_keys
from memdose_distill.library.schema import UnreadableRecord, decode, encode
from memdose_distill.records import Run, Step
from memdose_dosing.storage import digest

log = logging.getLogger("memdose")

FOLDER = "inbox"
_BATCH = 500
"""Entries taken in by one transaction: few commits, and another writer never waits long."""
_ABANDONED_SECONDS = 3600
"""An entry is written in a millisecond, so a draft of this age is a killed process's."""
_TAKEN = "inbox entry"
"""In `logs_read`, marks an entry that is stored and whose file may not be deleted yet."""
_LABELS = ("instructions", "model", "agent", "dose", "pack", "project")


@dataclass(frozen=True, slots=True)
class Correction:
    """An earlier step, redacted again since a value in it has proved to be a secret."""

    old: str
    """The `step_hash` of the step as it was written."""
    new: Step


@dataclass(frozen=True, slots=True)
class Entry:
    """A run or a part of one, already redacted."""

    kind: Literal["whole", "opening", "more"]
    """`whole` is a run as `Library.record` gets it. `opening` is the history with which an agent
    was started, whose first steps may be stored already. `more` holds only new steps."""
    run: Run
    """In an `opening` or `more`, `tokens` counts only those used since the last entry."""
    corrections: tuple[Correction, ...] = ()


def step_hash(step: Step) -> str:
    """Name a step without repeating its text."""
    return digest(encode(step))


def inbox_folder(library: Path) -> Path:
    """Return a library's inbox. If need be it is made, as private as the library's file."""
    folder = library / FOLDER
    if not folder.is_dir():
        mode = _file_mode(library)
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(mode | (mode & 0o444) >> 2 | folder.stat().st_mode & stat.S_ISGID)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    return folder


def _file_mode(library: Path) -> int:
    """Only the owner has access, unless the library has been opened to a group on purpose."""
    return (library / FILE).stat().st_mode & 0o660 | 0o600


def post(library: Path, entry: Entry, after: int = 0) -> int:
    """Leave an entry in the inbox, and return its number. Entries are stored in that order.

    Args:
        library: The library's folder.
        entry: What to store.
        after: The number of the run's last entry. This one follows it, whatever the clock says.
    """
    number = max(time.time_ns(), after + 1)
    draft = inbox_folder(library) / f"{number:020}-{os.urandom(8).hex()}.draft"
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(encode(entry).encode())
    draft.chmod(_file_mode(library))
    draft.replace(draft.with_suffix(".json"))
    return number


def take_in(database: Database, *, wait: bool) -> None:
    """Store the entries that are in the inbox now, and delete their files.

    Args:
        database: The library.
        wait: Wait for another writer. Otherwise a busy library raises `LibraryUnwritable` at once.
    """
    folder = database.path.parent / FOLDER
    names = _waiting(folder)
    for start in range(0, len(names), _BATCH):
        paths = [folder / name for name in names[start : start + _BATCH]]
        with database.writing(wait) as connection:
            _store_files(connection, folder, paths)
        for path in paths:
            path.unlink(missing_ok=True)


def _waiting(folder: Path) -> list[str]:
    """List the entries in order, and clear away abandoned drafts.

    A listing that is made while agents write may show an entry and miss an earlier one. So the
    first listing only says where the second one stops.
    """
    if not folder.is_dir():
        return []
    if not os.access(folder, os.R_OK | os.W_OK):
        log.warning("Runs in %s cannot be taken in without the right to change it.", folder)
        return []
    first, names = (sorted(file.name for file in os.scandir(folder)) for _ in range(2))
    last = max((name for name in first if name.endswith(".json")), default="")
    for draft in (folder / name for name in names if name.endswith(".draft")):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
    return [name for name in names if name.endswith(".json") and name <= last]


def _store_files(connection: sqlite3.Connection, folder: Path, paths: Sequence[Path]) -> None:
    rows = connection.execute("SELECT file FROM logs_read WHERE stamp = ?", (_TAKEN,)).fetchall()
    for (name,) in rows:  # a process may have died between storing these and deleting them
        (folder / name).unlink(missing_ok=True)
    connection.execute("DELETE FROM logs_read WHERE stamp = ?", (_TAKEN,))
    entries = defaultdict(list)
    for path in paths:
        if entry := _read(path):
            entries[entry.run.id].append(entry)
            connection.execute("INSERT INTO logs_read VALUES (?, ?)", (path.name, _TAKEN))
    for id, parts in entries.items():
        run = None
        for entry in parts:
            if entry.kind != "whole":
                run = _extended(run or get_run(connection, id), entry)
                continue
            if run:
                put_run(connection, run, given=False)
            put_recorded(connection, entry.run)
            run = None
        if run:
            put_run(connection, run, given=False)


def _read(path: Path) -> Entry | None:
    try:
        return decode(Entry, path.read_text(encoding="utf-8", errors="replace"))
    except FileNotFoundError:  # another process has taken it in
        return None
    except UnreadableRecord:
        kept = path.replace(path.with_suffix(".damaged"))
        log.warning("%s is damaged, so a part of a recorded run was not stored.", kept)
        return None


def _extended(stored: Run | None, entry: Entry) -> Run:
    """Add an entry's steps and tokens to a run. Its task and its outcome stay."""
    part = entry.run
    if stored is None:
        return part
    steps, task = stored.steps, stored.task or part.task
    if corrected := {correction.old: correction.new for correction in entry.corrections}:
        steps = tuple(corrected.get(step_hash(step), step) for step in steps)
        asked = corrected.get(step_hash(Step("user", task)))
        task = asked.text if asked else task
    added = part.steps[_count_stored(steps, part.steps) :] if entry.kind != "more" else part.steps
    return replace(
        stored,
        steps=(*steps, *added),
        task=task,
        tokens=(stored.tokens or 0) + (part.tokens or 0) or None,
        **{name: getattr(part, name) for name in _LABELS if getattr(part, name)},
    )


def _count_stored(stored: Sequence[Step], opening: Sequence[Step]) -> int:
    """Count the first steps of an opening that are old. It may have been trimmed or summarised."""
    old, new = step_keys(stored), step_keys(opening)
    if new[: len(old)] == old:
        return len(old)
    overlap, end = max((count_overlap(old, new, end), end) for end in range(len(new) + 1))
    if overlap:
        return end
    # Nothing lines up. What comes after the agent's last step is new.
    return max((n for n, step in enumerate(opening, 1) if step.kind != "user"), default=0)
