"""What a caller tells the readers, and what they tell the caller."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from memdose_distill.progress import SILENT, Progress
from memdose_distill.readers import limits


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """The reading options of the commands, under the names of their flags."""

    format: str | None = None
    outcomes: str | Path | None = None
    score: str | None = None
    threshold: float | None = None
    strict: bool = False
    redact: tuple[str, ...] = ()
    """The user's own patterns for secrets."""
    redact_personal: bool = False
    trust_users: bool = False
    """Take the user turns as the owner's, whatever the format."""
    split: str | None = None
    agent: str | None = None
    environment: str | None = None
    model: str | None = None
    unchanged: frozenset[Path] = frozenset()
    """Resolved files that were read before, and are passed over."""
    may_be_empty: bool = False


@dataclass(frozen=True, slots=True)
class LateOutcome:
    """An outcome that came without its run, for a run that may be stored already."""

    where: str
    run_id: str
    success: bool | None
    score: float | None


@dataclass(slots=True)
class ReadReport:
    """Filled in while the runs stream, so it is complete only after the last one."""

    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Where and why."""
    notes: list[str] = field(default_factory=list)
    unmatched: list[tuple[str, str]] = field(default_factory=list)
    """Rows of the outcomes file that matched no run: where, and the id."""
    late_outcomes: list[LateOutcome] = field(default_factory=list)
    """Plain records with an outcome and no messages. The caller applies them to its runs."""
    formats: Counter[str] = field(default_factory=Counter)
    """Runs by format."""
    doubts: dict[str, tuple[int, str]] = field(default_factory=dict)
    """What the runs lack or leave out: how many of each kind, and where the first was."""
    settled: list[Path] = field(default_factory=list)
    """Resolved files that were read to their end, and whose runs rest on no other file."""
    progress: Progress = SILENT

    def note(self, message: str) -> None:
        """Add a note for the user, once."""
        if len(self.notes) >= limits.MAX_NOTES:
            message = "There are more notes like these."
        if message not in self.notes:
            self.notes.append(message)

    def doubt(self, what: str, number: int, where: str) -> None:
        """Count `number` more cases of a loss that `what` describes, and keep the first place."""
        if number and (what in self.doubts or len(self.doubts) < limits.MAX_NOTES):
            before, place = self.doubts.get(what, (0, where))
            self.doubts[what] = before + number, place
