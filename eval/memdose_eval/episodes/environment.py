"""The protocol between the runner and whatever an episode runs in."""

from dataclasses import dataclass
from typing import Protocol

from distill.run import Step
from distill.usage import Usage
from dosing.digest import digest
from dosing.errors import MemdoseError
from dosing.selection import Selection
from dosing.task import Task


@dataclass(frozen=True, slots=True)
class Job:
    """One episode to run. The dose's name is `selection.dose`."""

    task: Task
    selection: Selection
    trial: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """A finished and judged attempt at a task."""

    success: bool
    score: float | None = None
    usage: Usage | None = None
    steps: tuple[Step, ...] = ()
    instructions: str = ""
    """The agent's own system prompt, without the guidelines."""


class EpisodeError(MemdoseError):
    """The machinery of one episode failed. The runner retries it, and never scores it."""


class Environment(Protocol):
    """One agent with one model, ready to attempt tasks.

    A wrong answer, or running out of steps, is an `Attempt` that failed. A dead worker is an
    `EpisodeError`. The gateway's errors pass through unchanged. `attempt` is called from several
    threads at once, and never writes the library.
    """

    @property
    def name(self) -> str: ...

    @property
    def agent(self) -> str:
        """The agent's name, for the scope of what its runs teach."""

    @property
    def concurrency(self) -> int:
        """How many episodes are worth running at once."""

    def fingerprint(self, task: Task) -> str:
        """A hash of all that decides an episode, other than the selection and the trial."""

    def check(self, job: Job) -> None:
        """Raise `InputError` if the job cannot run as it is: a dose too large for the context."""

    def estimate(self, job: Job) -> Usage | None:
        """Rough usage of the job, without running it. `None` where there is no way to tell."""

    def attempt(self, job: Job) -> Attempt: ...


def episode_keys(environment: Environment, model: str, job: Job) -> tuple[str, str]:
    """`Episode.key` and `Episode.input_key` of a job."""
    shown = job.selection.core_text, job.selection.retrieved_text
    inputs = digest(environment.name, environment.fingerprint(job.task), model, job.trial, shown)
    return digest(inputs, job.selection.dose), inputs
