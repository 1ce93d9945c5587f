"""What memdose asks of a line in the table of environments, so that it never asks which it is."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from distill.gateway.settings import ModelSettings
from distill.progress import Progress
from dosing.task import Task

if TYPE_CHECKING:
    from distill.gateway.budget import Budget
    from distill.library.store import Store
    from memdose_eval.episodes.runner import Runner

PromptForm = Literal["auto", "full", "short"]


@dataclass(frozen=True, slots=True)
class Setup:
    env: str
    tasks_file: Path | None = None
    command: str | None = None
    timeout: float = 600.0
    prompt: PromptForm = "auto"
    max_steps: int | None = None
    temperature: float = 0.0
    ray: str | None = None


@dataclass(frozen=True, slots=True)
class Session:
    """What one command lends to an environment. Leaving `stack` ends whatever it started."""

    settings: ModelSettings
    store: "Store"
    budget: "Budget | None"
    progress: Progress
    stack: ExitStack


class Benchmark(Protocol):
    """An environment's tasks, splits and labels. Making one starts nothing."""

    label: str = ""
    """A caveat that is shown with every score."""
    test_split: str = "test"
    sealed: tuple[str, ...] = ()
    """Splits whose episodes may be totalled, and never shown one by one."""
    named: bool = True
    """False where the name says how an agent is called, so that its tasks could be anyone's."""
    our_agent: bool = True
    """False where the agent calls its model itself, in ways that memdose cannot see."""

    def tasks(self, setup: Setup, split: str) -> list[Task]:
        """Raises `InputError` for an unknown split or missing data, saying what to do."""

    def open(self, setup: Setup, session: Session) -> "Runner":
        """Raises `InputError` for options that cannot work. Later failures are the runner's."""
