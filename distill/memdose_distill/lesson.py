"""A lesson: one raw observation, citing the runs and steps behind it. Never edited."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from memdose_dosing.guideline import Kind


@dataclass(frozen=True, slots=True, order=True)
class Citation:
    run: str
    steps: tuple[int, ...] = ()
    """Positions in `Run.steps`, from 0."""


@dataclass(frozen=True, slots=True)
class Checked:
    """What came of replaying a rule over the log, in distinct scenarios."""

    kept_worked: int
    broke_failed: int
    broke_worked: int
    kept_failed: int
    stated: bool = False
    """The tool's own error says so too."""

    def __add__(self, other: "Checked") -> "Checked":
        return Checked(
            self.kept_worked + other.kept_worked,
            self.broke_failed + other.broke_failed,
            self.broke_worked + other.broke_worked,
            self.kept_failed + other.kept_failed,
            self.stated or other.stated,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    text: str
    when: str = ""
    kind: Kind = "strategy"
    origin: str
    """The miner's name, such as `evidence` or `model:<teacher>`, or `import:<file name>`."""
    rule: str = ""
    """The miner's name for a rule that it keeps up to date. A judge may reword other lessons."""
    tools: tuple[str, ...] = ()
    citations: tuple[Citation, ...] = ()
    against: tuple[Citation, ...] = ()
    """Runs that contradict it."""
    refused: str = ""
    """Why grounding refused it. A refused lesson is kept, and never delivered."""
    doubt: str = ""
    """Why a person has to review it before it is delivered."""
    imported: Mapping[str, Any] = field(default_factory=dict)
    """Another tool's id, section and counters: recorded, but not our evidence."""
    projects: tuple[str, ...] = ()
    """Where it holds, if not everywhere."""
    errors: tuple[str, ...] = ()
    """Templates of the tool errors that it mends."""
    requests: tuple[str, ...] = ()
    """Requests that it is for, where they are not simply the tasks of the cited runs."""
    by_request: bool = False
    """It holds only for such requests, so not every task should be given it."""
    cues: tuple[str, ...] = ()
    """Stems of the words that such a request has, all of them."""
    about_arguments: bool = False
    """It says where its tools' arguments come from, which may mend an error of no known kind."""
    verbatim: bool = False
    """A person's own words, which no model rewords and no count of runs overrules."""
    checked: Checked | None = None
    superseded: str = ""
    """Why it no longer holds."""
    replaces: str = ""
    """The rule that held until its tool changed."""

    @property
    def is_imported(self) -> bool:
        return self.origin.startswith("import:")
