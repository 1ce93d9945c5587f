"""What another package's environment owes, and what the runner asks of every one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from distill.run import Step
from distill.usage import Usage
from dosing.delivery.messages import deliver
from dosing.delivery.turns import deliver_turns
from dosing.digest import digest
from dosing.errors import MemdoseError
from dosing.selection import Selection
from dosing.task import Task
from memdose_eval.episodes.advice import Recall


class Environment(Protocol):
    """Tasks and an agent. Made with no arguments, and often, so start nothing until `attempt`.

    A class attribute `label`, if there is one, is a caveat to show with every score.
    """

    def tasks(self, split: str) -> Iterable[Task]:
        """Those of `train`, `dev` or `test`, or of any other split. An unknown one has none."""

    def attempt(self, request: dict[str, Any]) -> Mapping[str, Any]:
        """One episode, with the request and the result of an agent in docs/own-agent.md.

        It is called from several threads. A wrong answer is `{"success": False}`. An exception is
        a failed machine: memdose tries again, then records an error, and never scores it.
        """


@dataclass(frozen=True, slots=True)
class Job:
    """One episode to run. The dose's name is `selection.dose`."""

    task: Task
    selection: Selection
    trial: int = 0
    adviser: Recall | None = None
    """With `recall=turn`: asked before every step. `selection` is then only the opening's part."""

    @property
    def shown(self) -> tuple[object, ...]:
        """Equal for two jobs of a task that would show the model the same."""
        texts = self.selection.core_text, self.selection.retrieved_text
        return (*texts, self.adviser.key) if self.adviser else texts

    def dosed(self, messages: Sequence[Any], model: str) -> tuple[list[Any], set[str]]:
        """A conversation so far with this job's advice in it, and the ids of those guidelines."""
        if self.adviser is None:
            ids = {*self.selection.core, *self.selection.retrieved}
            return deliver(messages, self.selection, model), ids
        advisor = self.adviser.start()
        return deliver_turns(messages, advisor, model), {*advisor.core.core, *advisor.shown}


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """A finished and judged attempt at a task."""

    success: bool
    score: float | None = None
    usage: Usage | None = None
    steps: tuple[Step, ...] = ()
    instructions: str = ""
    """The agent's own system prompt, without the guidelines."""
    tools: Mapping[str, Any] = field(default_factory=dict)
    expected: str | tuple[Step, ...] | None = None
    feedback: str = ""
    """These three are as in `Run`. The last two stay empty for a task that is held out."""
    delivered: tuple[str, ...] | None = None
    """The guidelines that the job's adviser gave, where it was asked."""


class EpisodeError(MemdoseError):
    """The machinery of one episode failed. The runner retries it, and never scores it."""


class Harness(Protocol):
    """One agent with one model in one environment, ready to attempt tasks.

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


def episode_keys(environment: Harness, model: str, job: Job) -> tuple[str, str]:
    """`Episode.key` and `Episode.input_key` of a job."""
    fingerprint = environment.fingerprint(job.task)
    inputs = digest(environment.name, fingerprint, model, job.trial, job.shown)
    return digest(inputs, job.selection.dose), inputs
