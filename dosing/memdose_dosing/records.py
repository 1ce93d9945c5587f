"""The records that every package shares: tasks, outcomes, guidelines and prescriptions."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from memdose_dosing.checks import Check
from memdose_dosing.text import estimate_tokens


@dataclass(frozen=True, slots=True)
class Task:
    """One variant of a scenario. Without a `scenario`, the task is its own."""

    id: str
    scenario: str = ""
    instruction: str = ""
    _: KW_ONLY
    split: str = ""
    difficulty: int | None = None
    tools: tuple[str, ...] = ()
    """Tools that a solution uses. Only the oracle of an ablation reads them."""
    guidelines: tuple[str, ...] = ()
    """Ids of the guidelines known to be relevant, likewise."""
    data: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Whatever else the environment needs to run it."""

    def __post_init__(self) -> None:
        if self.scenario in ("", None):
            object.__setattr__(self, "scenario", self.id)


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of one episode. A failure of the machinery is an exception, not an outcome."""

    success: bool
    tokens: int | None = None
    score: float | None = None
    """Partial credit from 0 to 1."""
    cost: float | None = None
    """US dollars, where the price is known."""


Kind = Literal["strategy", "recovery", "optimisation", "example"]
Status = Literal["candidate", "active", "validated", "superseded", "retired"]

DELIVERED: tuple[Status, ...] = ("active", "validated")
GAP = "…"
"""Stands for a value in the template of an error."""
REPEATED = "(the same call again, with the same result)"
"""Among a guideline's `errors`, it stands for a repeated call, which no tool reports."""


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
    """Merged lessons: the text that a model sees, and when it applies."""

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
    """Templates of the tool errors that it fixes, with `GAP` for each value."""
    about_arguments: bool = False
    """It says what passing runs show about a tool's arguments, and is given after an error of that
    tool which has no known fix. Of several `tools`, the last is the look-up that it names."""
    by_request: bool = False
    """It holds only for requests similar to its source tasks, as a procedure does."""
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
    check: Check | None = None
    """When this fires on a call that is about to run, the call is held and `text` is shown."""

    @property
    def deliverable(self) -> bool:
        return self.status in DELIVERED

    @property
    def is_example(self) -> bool:
        """It is a worked example: the calls for one subtask, given only by a dose's `examples`.

        One with no `tools` is never given. Its source tasks are the requests that need no example.
        """
        return self.kind == "example"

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
    def from_owner(self) -> bool:
        """The owner added it, said it, or wrote it in a file that was imported."""
        return self.added or self.said or bool(self.imported_from)

    @property
    def imported_from(self) -> list[str]:
        """The names of the files that it was read from."""
        return [o.removeprefix("import:") for o in self.origins if o.startswith("import:")]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prescription:
    """The dose calibrated for one model, with its evidence."""

    model: str
    dose: str
    """A dose's name, with its sizes where they are not the defaults."""
    environment: str
    library_version: int
    guidelines_digest: str
    """`Pack.guidelines_digest` of what was measured. When it differs, the prescription is stale."""
    examples_digest: str = ""
    """The same for the worked examples, if the dose gives any."""
    scope: Scope = Scope()
    """The guidelines were limited to this scope."""
    pattern: str = ""
    conclusive: bool = False
    gain_proven: bool = False
    contaminated: bool = False
    """Measured, by override, on scenarios that the guidelines were mined from."""
    stale: bool = False
    episodes: int = 0
    evidence: Mapping[str, Any] = field(default_factory=dict)
    """The verdict as JSON: totals and intervals for each dose, and no per-task results."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """What one model is shown for one task."""

    dose: str
    calibrated: bool = False
    """This dose of these very guidelines was measured for the model."""
    stale: bool = False
    """The dose is the model's prescription, but that was measured on other guidelines."""
    core: tuple[str, ...] = ()
    """Ids of the guidelines in the fixed part. For the dose `full`, that is all of them."""
    retrieved: tuple[str, ...] = ()
    core_text: str = ""
    """Byte-identical for every task, so that a provider can cache it."""
    retrieved_text: str = ""

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in (self.core_text, self.retrieved_text) if part)

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)
