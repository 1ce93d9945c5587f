"""What a reader is. The built-in readers and those of other packages use the same classes.

Most formats need only `Reader`. Subclass `FileReader` if a run needs its file's name or the files
beside it, and `EventReader` if a run is spread over many records.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from memdose_distill.readers.files import LogFile
from memdose_distill.records import Step
from memdose_dosing.dialects.transcript import Transcript


@dataclass(slots=True, kw_only=True)
class RunDraft:
    """What a reader found of one run, before it has an id and an outcome."""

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
    outcome_only: bool = False
    """It is no run, but the outcome of the run whose id is `name`."""


class Reader(Protocol):
    """Turns the JSON records of one log format into runs. It is made with no arguments.

    memdose opens the files, redacts, gives ids and joins outcomes.
    """

    def matches(self, record: Any, /) -> bool:
        """Say whether a JSON value is in this format: a line, an array's item or a whole file."""

    def read(self, record: Any, /) -> Iterable[Mapping[str, Any] | RunDraft]:
        """Give the record's runs, each as a plain run (a dict with `messages`) or a `RunDraft`.

        A `ValueError` or `LookupError` skips this record alone, and the user is told where it is.
        """


class FileReader(ABC):
    """A reader that also gets the file that a record came from."""

    each = ""
    """A member that lists runs. `read` gets a copy of the record for each, with only that run."""

    @abstractmethod
    def matches(self, record: Any, /) -> bool:
        """Say whether a JSON value is in this format."""

    @abstractmethod
    def read(self, record: Any, log: LogFile, /) -> Iterable[Mapping[str, Any] | RunDraft]:
        """Give the record's runs, as `Reader.read` does. `log` has the path, and takes notes."""


class EventReader(FileReader):
    """A reader of a format that spreads a run over many records, such as lines or spans.

    `split` says which run each record belongs to. `read` then gets the list of one run's pieces.
    """

    owns_file = False
    """After one match, every record of the file is this reader's, known or not."""
    takes_unknown_events = False
    """Records of an unknown `type` that lie among its own are passed to it, and not refused."""
    can_fork = False
    """A session may repeat another's history. Sessions are then read last, sorted by `age`."""
    across_files = False
    """One run's pieces can lie in several files."""
    file_each = False
    """In a folder named `events`, each file holds one piece of the folder's run."""
    within_array = False
    """Pieces in different top-level arrays belong to different runs."""

    def split(self, record: Any, /) -> Iterable[tuple[str, Any]]:
        """Give a record's pieces, each after the key of its run. By default a file is one run."""
        return [("", record)]

    def conversation(self, pieces: list[Any], /) -> str:
        """Give the session or thread id of a trace that is one turn of a conversation, or ""."""
        return ""

    def age(self, record: Any, /) -> str:
        """Give a sort key. Of two sessions, the one whose highest key is lower is the original."""
        return ""
