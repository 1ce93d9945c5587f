"""From the user's choice of environment to its tasks and a runner."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from distill.gateway.settings import ModelSettings
from distill.progress import SILENT, Progress
from distill.usage import Usage
from dosing.errors import InputError
from dosing.task import Task

if TYPE_CHECKING:
    from distill.gateway.budget import Budget
    from distill.library.store import Store
    from memdose_eval.agents.prompts import Prompt
    from memdose_eval.environments.appworld.dataset import Dataset
    from memdose_eval.episodes.runner import Runner

EnvName = Literal["practice", "appworld", "command"]
PromptForm = Literal["auto", "full", "short"]

PRACTICE_LABEL = "These are memdose's practice tasks: not comparable with AppWorld's leaderboard."


@dataclass(frozen=True, slots=True)
class Setup:
    env: EnvName
    tasks_file: Path | None = None
    command: str | None = None
    timeout: float = 600.0
    prompt: PromptForm = "auto"
    max_steps: int | None = None
    temperature: float = 0.0
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.env == "command" and not (self.tasks_file and self.command):
            raise InputError("--env command needs --tasks FILE and --command 'python agent.py'.")


def test_split(setup: Setup) -> str:
    return "test_normal" if setup.env == "appworld" else "test"


def load_tasks(setup: Setup, split: str) -> list[Task]:
    """A split's tasks. Where a file of tasks names no split at all, they all belong to it."""
    if setup.env != "command":
        from memdose_eval.environments.appworld.dataset import open_dataset

        return open_dataset(setup.env).tasks(split)
    from memdose_eval.environments.own_agent.task_file import read_tasks

    assert setup.tasks_file is not None
    tasks = read_tasks(setup.tasks_file)
    splits = {task.split for task in tasks}
    if splits == {""}:
        return [replace(task, split=split) for task in tasks]
    if "" in splits:
        loose = next(task.id for task in tasks if not task.split)
        raise InputError(f"{setup.tasks_file}: {loose} has no split, and others do. Give it one.")
    if split not in splits:
        raise InputError(
            f"{setup.tasks_file} has no task in the split '{split}'. "
            f"Choose from {', '.join(sorted(splits))} with --split."
        )
    return [task for task in tasks if task.split == split]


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
        open_one = _own_agent if setup.env == "command" else _appworld
        yield open_one(setup, settings, store, budget, progress, stack)


def _own_agent(
    setup: Setup,
    settings: ModelSettings,
    store: "Store",
    budget: "Budget | None",
    progress: Progress,
    stack: ExitStack,
) -> "Runner":
    from distill.gateway.catalogue import cost_at_price
    from memdose_eval.environments.own_agent.command import CommandEnvironment
    from memdose_eval.episodes.runner import Runner

    assert setup.command is not None
    processes = None
    if setup.ray:
        from memdose_eval.environments.cluster.driver import RemoteProcesses, connect

        if settings.is_local:
            raise InputError("An agent on a Ray node cannot reach a local/ model. Use --api-base.")
        processes = RemoteProcesses(stack.enter_context(connect(setup.ray, settings.concurrency)))
    own = CommandEnvironment(setup.command, settings, budget, setup.timeout, progress, processes)

    def reprice(usage: Usage) -> Usage:
        # A cost that is there may be the agent's own figure, and a bare total has no price.
        if usage.cost is not None or not usage.output or settings.price is None:
            return usage
        return cost_at_price(settings.price, usage.input, usage.output, usage.cached)

    return Runner(stack.enter_context(own), settings.name, store, progress, reprice)


def _appworld(
    setup: Setup,
    settings: ModelSettings,
    store: "Store",
    budget: "Budget | None",
    progress: Progress,
    stack: ExitStack,
) -> "Runner":
    from distill.gateway.gateway import open_gateway
    from memdose_eval.environments.appworld.dataset import open_dataset
    from memdose_eval.environments.appworld.environment import AppWorldEnvironment, Worlds
    from memdose_eval.environments.appworld.pool import WorldPool
    from memdose_eval.episodes.runner import Runner

    dataset = open_dataset(setup.env)
    prompt = _prompt(setup, dataset, settings)
    gateway = stack.enter_context(open_gateway(settings, budget, progress))
    worlds: Worlds
    if setup.ray:
        from memdose_eval.environments.cluster.driver import RemoteWorlds, connect

        worlds = RemoteWorlds(stack.enter_context(connect(setup.ray, gateway.concurrency)), dataset)
    else:
        worlds = stack.enter_context(WorldPool(dataset, gateway.concurrency))

    def reprice(usage: Usage) -> Usage:
        if usage.cost is not None and settings.price is None:
            return usage
        return replace(gateway.priced(usage.input, usage.output, usage.cached), calls=usage.calls)

    environment = AppWorldEnvironment(dataset, worlds, gateway, prompt, store, setup.temperature)
    return Runner(environment, settings.name, store, progress, reprice)


def _prompt(setup: Setup, dataset: "Dataset", settings: ModelSettings) -> "Prompt":
    from memdose_eval.agents.prompts import full_prompt, short_prompt

    if setup.prompt == "short" and not dataset.signatures:
        raise InputError(f"--env {dataset.name} has too many APIs for --prompt short. Use full.")
    small = setup.prompt == "auto" and settings.is_local and dataset.signatures
    if setup.prompt == "short" or small:
        prompt = short_prompt(dataset.signatures)
    else:
        prompt = full_prompt(dataset.apps)
    return replace(prompt, max_steps=setup.max_steps or prompt.max_steps)
