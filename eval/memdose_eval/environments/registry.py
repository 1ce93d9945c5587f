"""Find an environment by name, list its tasks, and open a runner for it."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import TYPE_CHECKING

from memdose_distill.llm.settings import ModelSettings
from memdose_distill.progress import SILENT, Progress
from memdose_dosing.errors import InputError
from memdose_dosing.extensions import installed, load
from memdose_dosing.records import Task
from memdose_eval.episodes.protocol import Environment, EnvironmentOptions, EnvironmentSession

if TYPE_CHECKING:
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_eval.episodes.runner import Runner

BUILT_IN = {
    "practice": "memdose_eval.environments.appworld.environment:PracticeEnvironment",
    "appworld": "memdose_eval.environments.appworld.environment:OfficialEnvironment",
    "bfcl": "memdose_eval.environments.bfcl.environment:BfclEnvironment",
    "bfcl-turns": "memdose_eval.environments.bfcl.environment:BfclTurnsEnvironment",
    "command": "memdose_eval.environments.own_agent.environment:CommandEnvironment",
}
"""In the same form as an entry point of the group `memdose.environments`."""


@dataclass(frozen=True, slots=True)
class EnvironmentInfo:
    """The class attributes of an `Environment`, with defaults for those that a plug-in omits."""

    label: str
    test_split: str
    sealed: tuple[str, ...]
    protected: bool
    has_own_tasks: bool
    repeatable: bool


def load_tasks(options: EnvironmentOptions, split: str) -> list[Task]:
    """Return the tasks of one split. Raise `InputError` if there are none."""
    tasks = _make_environment(options).tasks(split)
    if found := [replace(task, split=_split_of(task, split)) for task in tasks]:
        return found
    raise InputError(f"--env {options.env} has no task in the split '{split}'. Check --split.")


def sample_scenarios(tasks: Sequence[Task], limit: int | None, seed: int = 0) -> list[Task]:
    """Keep the tasks of `limit` random scenarios. A larger limit keeps those of a smaller one."""
    scenarios = sorted({task.scenario for task in tasks})
    random.Random(seed).shuffle(scenarios)
    chosen = set(scenarios[:limit])
    return [task for task in tasks if task.scenario in chosen]


@contextmanager
def open_runner(
    options: EnvironmentOptions,
    settings: ModelSettings,
    store: "Store",
    budget: "Budget | None" = None,
    progress: Progress = SILENT,
) -> Iterator["Runner"]:
    """Open a runner for one model in one environment.

    No worker or model starts before an episode needs it. Leaving the block ends them all.

    Args:
        options: Which environment, and how to run it.
        settings: The model.
        store: The library in which episodes are saved.
        budget: The cap on spending, which several runners may share.
        progress: Where progress is shown.
    """
    from memdose_eval.episodes.runner import Runner

    environment = _make_environment(options)
    if options.experiment is not None and not getattr(environment, "keeps_outputs", False):
        raise InputError(f"--env {options.env} has no outputs to keep. Leave out --experiment.")
    with ExitStack() as cleanup:
        session = EnvironmentSession(settings, store, budget, progress, cleanup)
        if _opens_session(environment):
            environment.open_session(session)
        else:
            from memdose_eval.environments.own_agent.environment import wrap_plugin

            environment = wrap_plugin(environment, options, session)
        yield Runner(environment, settings.name, store, progress)


def test_split(options: EnvironmentOptions) -> str:
    """Return the name of the split on which a result is confirmed."""
    return _info(options.env).test_split


def is_deterministic(options: EnvironmentOptions, settings: ModelSettings) -> bool:
    """Return whether the same prompts give the same episode. No hosted model promises that."""
    greedy = settings.is_local and options.temperature == 0 and not settings.args
    return _info(options.env).repeatable and greedy


@cache  # a report asks once for each episode, and reading the entry points is slow
def saved_environment(name: str) -> EnvironmentInfo | None:
    """Describe an environment that a library names, or return `None` if it is unknown.

    A library may come from anyone, so a name of the form `module:Name` is never imported.
    """
    name = "command" if name in ("", "callable") else name
    with suppress(InputError):  # a broken plug-in should not keep a report from being written
        return None if ":" in name else _info(name)
    return None


def _find_class(name: str) -> type[Environment]:
    targets = BUILT_IN if name in BUILT_IN else installed("environments")
    if name not in targets and ":" not in name:
        choices = ", ".join(BUILT_IN | targets)
        raise InputError(f"There is no --env '{name}'. Choose {choices} or package.module:Name.")
    found: type[Environment] = load(targets.get(name, name))
    if not (hasattr(found, "tasks") and hasattr(found, "attempt")):
        raise InputError(f"--env {name} is not an environment: it needs `tasks` and `attempt`.")
    return found


def _info(name: str) -> EnvironmentInfo:
    found, names = _find_class(name), [field.name for field in fields(EnvironmentInfo)]
    return EnvironmentInfo(*(getattr(found, name, getattr(Environment, name)) for name in names))


def _make_environment(options: EnvironmentOptions) -> Environment:
    environment = _find_class(options.env)()
    if _opens_session(environment):
        environment.options, environment.name = options, options.env
    return environment


def _opens_session(environment: Environment) -> bool:
    kind = type(environment)
    return Environment in kind.__mro__ and kind.open_session is not Environment.open_session


def _split_of(task: Task, asked: str) -> str:
    """A task belongs to the split that it was listed for, but may spell it in its own way."""
    return task.split if task.split == asked.strip().lower() else asked
