"""A task to attempt, and how one attempt at it ended."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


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
