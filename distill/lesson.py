"""A lesson: one raw observation, citing the runs and steps behind it. Never edited."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dosing.guideline import Kind


@dataclass(frozen=True, slots=True, order=True)
class Citation:
    run: str
    steps: tuple[int, ...] = ()
    """Positions in `Run.steps`, from 0."""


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

    @property
    def is_imported(self) -> bool:
        return self.origin.startswith("import:")
