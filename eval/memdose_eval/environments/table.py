"""From the user's choice of environment to its tasks and a runner."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, cast

from distill.gateway.settings import ModelSettings
from distill.progress import SILENT, Progress
from dosing.errors import InputError
from dosing.extensions import installed, load
from dosing.task import Task
from memdose_eval.environments.benchmark import Benchmark, Session, Setup

if TYPE_CHECKING:
    from distill.gateway.budget import Budget
    from distill.library.store import Store
    from memdose_eval.episodes.runner import Runner

_OURS = {
    "practice": "appworld.benchmark:Practice",
    "appworld": "appworld.benchmark:Official",
    "bfcl": "bfcl.benchmark:WholeTasks",
    "bfcl-turns": "bfcl.benchmark:Turns",
    "command": "own_agent.benchmark:Command",
}


def benchmark(name: str) -> Benchmark:
    """What `--env` names: a line of the table, an entry point, or `package.module:Name`."""
    if name in _OURS:
        return cast(Benchmark, load(f"{__package__}.{_OURS[name]}")())
    from memdose_eval.environments.own_agent.extension import Extension

    theirs = installed("environments")
    if name not in theirs and ":" not in name:
        choices = ", ".join(_OURS | theirs)
        raise InputError(f"There is no --env '{name}'. Choose {choices} or package.module:Name.")
    return Extension(theirs.get(name, name))


@cache
def recorded(name: str) -> Benchmark | None:
    """The same for a name in a library, which may be anything, and never says what to import."""
    name = "command" if name in ("", "callable") else name
    with suppress(InputError):  # a broken extension should not keep a report from being written
        return None if ":" in name else benchmark(name)
    return None


def test_split(setup: Setup) -> str:
    return benchmark(setup.env).test_split


def is_deterministic(setup: Setup, settings: ModelSettings) -> bool:
    """Whether the same prompts give the same episode. No provider promises that of its models."""
    steered = benchmark(setup.env).our_agent and not settings.args
    return steered and settings.is_local and setup.temperature == 0


def load_tasks(setup: Setup, split: str) -> list[Task]:
    return benchmark(setup.env).tasks(setup, split)


def sample_scenarios(tasks: Sequence[Task], limit: int | None, seed: int = 0) -> list[Task]:
    """The tasks of `limit` whole scenarios. A larger limit keeps those of a smaller one."""
    scenarios = sorted({task.scenario for task in tasks})
    random.Random(seed).shuffle(scenarios)
    chosen = set(scenarios[:limit])
    return [task for task in tasks if task.scenario in chosen]


@contextmanager
def open_runner(
    setup: Setup,
    settings: ModelSettings,
    store: "Store",
    budget: "Budget | None" = None,
    progress: Progress = SILENT,
) -> Iterator["Runner"]:
    """No worker or model starts before an episode needs it, and leaving ends them all."""
    with ExitStack() as stack:
        chosen = benchmark(setup.env)
        runner = chosen.open(setup, Session(settings, store, budget, progress, stack))
        runner.label = chosen.label
        yield runner
