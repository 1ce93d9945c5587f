"""The `Environment` protocol, which built-in environments and plug-ins both follow.

The command line imports this module at start-up, so it must stay quick to import.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from memdose_dosing.errors import MemdoseError
from memdose_dosing.records import Task
from memdose_dosing.storage import digest
from memdose_eval.episodes import limits

if TYPE_CHECKING:
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.settings import ModelSettings
    from memdose_distill.progress import Progress
    from memdose_distill.records import Step, Usage
    from memdose_eval.episodes.jobs import Job

PromptChoice = Literal["auto", "full", "short"]


class EpisodeError(MemdoseError):
    """The machinery of one episode failed. The runner tries it again, and never scores it."""


class OutageError(EpisodeError):
    """A service that the agent depends on is down. This is never blamed on a dose."""


@dataclass(frozen=True, slots=True)
class EnvironmentOptions:
    """The command line's options for an environment. Each field is named after its flag."""

    env: str
    tasks_file: Path | None = None
    command: str | None = None
    timeout: float = limits.EPISODE_TIMEOUT_SECONDS
    prompt: PromptChoice = "auto"
    max_steps: int | None = None
    temperature: float = 0.0
    ray: str | None = None
    experiment: str | None = None


@dataclass(frozen=True, slots=True)
class EnvironmentSession:
    """What an environment may use while one command runs episodes with one model."""

    settings: "ModelSettings"
    store: "Store"
    budget: "Budget | None"
    progress: "Progress"
    cleanup: ExitStack
    """Register whatever has to be closed here. It is closed however the command ends."""


class Request(dict[str, Any]):
    """What an environment is asked to attempt.

    As a dict it is plain JSON, with `task`, `model`, `dose`, `guidelines` and `trial`.

    Attributes:
        job: The same as objects, with the guidelines in their parts.
        key: The episode's key, under which an environment may save the replies that it paid for.
    """

    def __init__(self, job: "Job", model: str, key: str) -> None:
        super().__init__(
            task=task_record(job.task),
            model=model,
            dose=job.selection.dose,
            guidelines="" if job.adviser else job.selection.text,
            trial=job.trial,
        )
        self.job, self.key = job, key


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """A finished and judged attempt at a task."""

    success: bool
    score: float | None = None
    """Partial credit, from 0 to 1."""
    usage: "Usage | None" = None
    steps: "tuple[Step, ...]" = ()
    instructions: str = ""
    """The agent's own system prompt, without the guidelines."""
    tools: Mapping[str, Any] = field(default_factory=dict)
    """Each tool's JSON schema, by name."""
    expected: "str | tuple[Step, ...] | None" = None
    """The reference solution, for the miners. Leave it out for a held-out task."""
    feedback: str = ""
    """The checker's reason for a failure. Leave it out for a held-out task."""
    delivered: tuple[str, ...] | None = None
    """The ids of the guidelines that were shown, if they were chosen during the episode."""
    ran_checks: bool = True
    """False if the job has checks, and the agent never tested anything against them."""


class Environment(Protocol):
    """A set of tasks, and an agent that attempts them.

    memdose makes it with no arguments, and often, so `__init__` should start nothing.

    `tasks` and `attempt` are enough. memdose then treats `attempt` as a user's own function: it
    applies the time limit and the budget, and notices when the code changes.

    An environment that wants to do these things itself inherits from this class, and defines
    `open_session` and `fingerprint`. The built-in ones do, and BFCL's is the shortest to read.
    """

    label: str = ""
    """A caveat that is shown with every score."""
    test_split: str = "test"
    sealed: tuple[str, ...] = ()
    """Splits whose episodes may be totalled, but never tuned on or shown one by one."""
    protected: bool = False
    """True if a licence forbids publishing text from its episodes."""
    has_own_tasks: bool = True
    """False if the same tasks also run under another environment's name."""
    repeatable: bool = False
    """True if a local model at temperature 0 always gives the same episode."""

    def tasks(self, split: str) -> Iterable[Task]:
        """Return the tasks of `train`, `dev`, `test` or another split. An unknown one has none."""

    def attempt(self, request: Request) -> Mapping[str, Any] | Attempt:
        """Run one episode, and judge it. This is called from several threads at once.

        Returns:
            An `Attempt`, or a mapping with `success` and optionally `score`, `tokens`, `cost` and
            `messages`. A wrong answer, or running out of steps, is a result with `success` false.

        Raises:
            EpisodeError: The machinery failed. memdose tries again, then records an error, and
                never scores it. Without `open_session`, any exception is taken this way.
        """

    # The rest concerns only an environment that defines `open_session`.

    options: EnvironmentOptions
    """Set by memdose before it calls any method."""
    name: str
    """The name that episodes are saved under. memdose sets it to `options.env`."""
    agent: str = ""
    """The agent's name, which scopes the guidelines that are mined from its runs."""
    concurrency: int = 1
    """How many episodes are worth running at once."""
    timeout: float | None = None
    """The seconds that it allows an episode. One that timed out is run again if this is raised."""
    runs_checks: bool | None = False
    """Whether its agent tests calls with `Job.checks`. `None` if only an episode can tell."""
    costs_only_time: bool = False
    """True if the model runs on this machine, so that no budget can stop a batch half way."""
    keeps_outputs: bool = False
    """True if it keeps a benchmark's own files for each episode under `options.experiment`."""

    def open_session(self, session: EnvironmentSession) -> None:
        """Prepare to run episodes. Raise `InputError` for options that cannot work.

        Start slow things at the first `attempt`, since every episode may be saved already.
        """
        return

    def fingerprint(self, task: Task) -> str:
        """Hash all that decides an episode, apart from the model's name, the dose and the trial."""
        raise MemdoseError(f"--env {self.name} defines `open_session`, so it needs `fingerprint`.")

    def check(self, job: "Job") -> None:
        """Raise `InputError` if the job cannot run, for example because its dose is too large."""
        return

    def in_order(self, jobs: Sequence["Job"]) -> Sequence["Job"]:
        """Return a batch of jobs in the order in which to run them."""
        return jobs

    def lacks_outputs(self, job: "Job") -> bool:
        """Return whether a saved episode must run again, since the files to keep are missing."""
        return False

    def estimate(self, job: "Job") -> "Usage | None":
        """Guess the job's usage without running it, or return `None` if there is no way to tell."""
        return None

    def reprice(self, usage: "Usage") -> "Usage":
        """Apply today's prices to a saved episode's usage, so that old and new episodes compare."""
        return usage


def task_record(task: Task) -> dict[str, Any]:
    """Return the task as the user wrote it. One that was made in Python gets the same fields."""
    if "id" in task.data and "instruction" in task.data:
        return dict(task.data)
    fields = {"id": task.id, "instruction": task.instruction, "scenario": task.scenario}
    return {**fields, "split": task.split, **task.data}


def episode_keys(environment: Environment, model: str, job: "Job") -> tuple[str, str]:
    """Return the job's `Episode.key` and `Episode.input_key`. Paid work is saved under them."""
    fingerprint = environment.fingerprint(job.task)
    input_key = digest(environment.name, fingerprint, model, job.trial, job.shown)
    return digest(input_key, job.selection.dose), input_key
