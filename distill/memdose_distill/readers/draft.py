"""What a format's reader finds, before an id and an outcome are settled."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memdose_distill.readers.options import ReadReport
from memdose_distill.readers.transcript import Transcript
from memdose_distill.run import Step
from memdose_dosing.errors import InputError


@dataclass(slots=True, kw_only=True)
class Draft:
    transcript: Transcript
    task: str = ""
    """Left empty, it is the first user turn."""
    task_id: str = ""
    filed_as: str = ""
    """A task id taken from the file's name. It has no part in the run's id."""
    scenario: str = ""
    split: str = ""
    model: str = ""
    agent: str = ""
    environment: str = ""
    tokens: int | None = None
    expected: tuple[Step, ...] | str | None = None
    feedback: str = ""
    dose: str = ""
    pack: str = ""
    project: str = ""
    from_owner: bool = False
    """The format is that of a person's own coding agent."""
    time: Any = None
    """When the run began, as the log has it."""
    name: str = ""
    """The log's own id for the run."""
    unique: bool = False
    """The format promises that no other run anywhere has that name."""
    trial: str = ""
    stamp: str = ""
    """A time or a seed: anything else that tells two equal transcripts apart."""
    aliases: tuple[str, ...] = ()
    """Other ids that an outcomes file may use for it."""
    scores: dict[str, Any] = field(default_factory=dict)
    verdict: str = ""
    """The score that is the outcome, where the format says so."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The record itself, where `--score` may name any of its fields."""
    logged: Any = None
    """What it was read from, to be searched for calls if the reader found none."""
    session_id: str = ""
    """The id in a session's header, where it has no part in the run's id."""
    follows: str = ""
    """The session, or the last line of the one, that this session goes on from."""
    last_line: str = ""


@dataclass(frozen=True, slots=True)
class Log:
    """The file being read. Standard input has no path."""

    name: str
    path: Path | None
    report: ReadReport
    strict: bool
    visited: set[Path] = field(default_factory=set)
    leans_on: set[str] = field(default_factory=set)
    """What its runs need from outside it: other files, or pieces that may lie in them."""

    def first_visit(self, path: Path) -> bool:
        """Whether this reading has yet to take in that file, by whatever name."""
        known = len(self.visited)
        self.visited.add(path.resolve())
        return len(self.visited) > known

    def skip(self, where: str, why: str) -> None:
        if self.strict:
            raise InputError(f"{where}: {why}. Fix it, or leave out --strict to skip it.")
        self.report.skipped.append((where, why))

    @property
    def stem(self) -> str:
        return re.split(r"(?i)\.(?:json|traj)", self.path.name)[0] if self.path else ""


@dataclass(frozen=True, slots=True)
class Format:
    """How one format is recognised and read.

    Without `pieces`, `read` gets one record. With it, a run is spread over many records: `pieces`
    gives (run key, piece) pairs for each, and `read` gets the list of one key's pieces. Either may
    raise `BadRecord`, which skips that record or run and no other.
    """

    name: str
    matches: Callable[[Any], bool]
    read: Callable[[Any, Log], Iterable[Draft]]
    pieces: Callable[[Any], Iterable[tuple[str, Any]]] | None = None
    each: str = ""
    """A member that lists runs. `read` gets a copy of the record for each, holding only it."""
    owns_file: bool = False
    """After one match, every record of the file is its own, known or not."""
    adopts: bool = False
    """Events of no known type that lie among its records are its bookkeeping."""
    age: Callable[[Any], str] | None = None
    """For sessions that fork: sorts pieces by time. The session that ends first is the elder."""
    across_files: bool = False
    """One run's pieces can lie in several files."""
    file_each: bool = False
    """In a folder named `events`, each file holds one piece of the folder's run."""
    within_array: bool = False
    """Pieces in different top-level arrays belong to different runs."""
