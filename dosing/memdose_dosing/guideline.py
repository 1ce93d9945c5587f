"""The guideline: lessons consolidated into one piece of advice."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["strategy", "recovery", "optimisation"]
Status = Literal["candidate", "active", "validated", "superseded", "retired"]

DELIVERED: tuple[Status, ...] = ("active", "validated")
GAP = "…"
REPEATED = "(the same call again, with the same result)"
"""Among a guideline's `errors`, the one fault that no tool reports."""


@dataclass(frozen=True, slots=True)
class Scope:
    """Whose runs taught a guideline. As a filter, an empty field allows everything."""

    agents: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    """Folders or repositories. A guideline that names any holds only there."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Guideline:
    id: str
    text: str
    when: str = ""
    kind: Kind = "strategy"
    status: Status = "active"
    confidence: float = 0.0
    support: int = 0
    """Distinct scenarios whose runs speak for it."""
    against: int = 0
    """Distinct scenarios whose runs speak against it."""
    reach: float | None = None
    """The estimated share of new scenarios that need it; None where that was never estimated."""
    tools: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Templates of the tool errors that it mends, with `GAP` for each value."""
    about_arguments: bool = False
    """It says what passing runs show about a tool's arguments, and is given after an error of that
    tool which has no known fix. Of several `tools`, the last is the look-up that it names."""
    by_request: bool = False
    """It holds only for requests like its source tasks, as a procedure does."""
    cues: tuple[str, ...] = ()
    """Stems, as `content_words` gives them, that together mark such a request."""
    source_tasks: tuple[str, ...] = ()
    """Wordings of a few of the tasks that it came from. A pack holds only their vectors."""
    scope: Scope = Scope()
    origins: tuple[str, ...] = ()
    """The miners, or the imported files, that its lessons came from."""
    pinned: bool = False
    edited: bool = False
    """The text is a person's."""
    private: bool = False
    stale: str = ""
    """Why later runs put it in doubt; empty while they do not."""
    withheld_from: tuple[str, ...] = ()
    """Models that it was proven to harm."""
    supersedes: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    since: int = 0
    """The library version that introduced it."""

    @property
    def deliverable(self) -> bool:
        return self.status in DELIVERED

    @property
    def is_procedure(self) -> bool:
        return self.by_request and not self.about_arguments

    @property
    def added(self) -> bool:
        """A person gave it with `memdose add`."""
        return self.edited and not self.origins

    @property
    def said(self) -> bool:
        """A user told the agent so, in a run."""
        return "people" in self.origins

    @property
    def imported_from(self) -> list[str]:
        """The names of the files that it was read from."""
        return [o.removeprefix("import:") for o in self.origins if o.startswith("import:")]
