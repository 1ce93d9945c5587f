"""A run: one recorded attempt at a task, in the one shape that every reader produces."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Step:
    """A turn of the user or the agent, or one call together with its result.

    An action written as code is a call too: `tool="python"` with the argument `code`, or
    `tool="bash"` with the argument `command`.
    """

    kind: Literal["user", "agent", "call"]
    text: str = ""
    """What was said or, for a call, what came back."""
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    error: bool = False
    rejected: bool = False
    """A person refused the call, so it never ran. `text` is their reason, and `error` is set."""
    harness: bool = False
    """A user step that the person did not type, such as a reminder or a sub-agent's prompt."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    id: str
    """Stays the same when the log is read again or has grown; two trials have two ids."""
    task_id: str
    scenario: str
    task: str
    """What the agent was asked. Never an instruction or an answer that was hidden from it."""
    steps: tuple[Step, ...]
    instructions: str = ""
    """The agent's standing instructions: its system prompt."""
    success: bool | None = None
    score: float | None = None
    split: str = ""
    model: str = ""
    agent: str = ""
    environment: str = ""
    tokens: int | None = None
    source: str = ""
    """Where it was read, for messages: a file and a place in it."""
    expected: str | tuple[Step, ...] | None = None
    """What should have happened, which the agent never saw. `()` means that no call was due."""
    feedback: str = ""
    """Why a checker or a person failed the run. The agent never saw this either."""
    dose: str = ""
    pack: str = ""
    """The fingerprint of the pack that assigned the dose."""
    project: str = ""
    """The working directory or the repository."""
    time: str = ""
    """When the run began, as `2026-01-31T09:00:00Z`."""
    tools: Mapping[str, Any] = field(default_factory=dict)
    """What the agent could call, where the log says: a JSON schema or a description by name."""
    from_owner: bool = False
    """The user steps that are not `harness` are the words of the person whose agent it is.

    The source of the log decides, or `--trust-users`. Otherwise they are the public's words.
    """

    def __post_init__(self) -> None:
        stored: Any = self.expected
        if isinstance(stored, list):  # JSON does not say which side of the union it holds
            calls = tuple(Step(**call) if isinstance(call, dict) else call for call in stored)
            object.__setattr__(self, "expected", calls)

    @property
    def scenario_key(self) -> tuple[str, str]:
        """The unit of evidence. Two environments can both have a scenario named `0`."""
        return self.environment, self.scenario

    @property
    def held_out(self) -> bool:
        return is_held_out(self.split)


def is_held_out(split: str) -> bool:
    """Whether a split is kept for measuring, so that its runs must never be mined."""
    words = "".join(c if c.isalpha() else " " for c in split.lower()).split()
    return not _HELD_OUT.isdisjoint(word.removesuffix("set").removesuffix("s") for word in words)


_HELD_OUT = frozenset(
    {"dev", "development", "val", "valid", "validation", "eval", "evaluation"}
    | {"test", "testing", "holdout", "heldout", "held"}
)
