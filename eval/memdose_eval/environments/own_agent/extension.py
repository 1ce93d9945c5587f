"""An environment from another package."""

from dataclasses import replace

from dosing.errors import InputError
from dosing.extensions import load
from dosing.task import Task
from memdose_eval.environments.benchmark import Benchmark, Session, Setup
from memdose_eval.environments.own_agent.benchmark import own_runner
from memdose_eval.environments.own_agent.function import CallableEnvironment
from memdose_eval.episodes.environment import Environment
from memdose_eval.episodes.runner import Runner


class Extension(Benchmark):
    our_agent = False

    def __init__(self, target: str) -> None:
        self._target, self._class = target, load(target)
        self.label = getattr(self._class, "label", "")

    def tasks(self, setup: Setup, split: str) -> list[Task]:
        if tasks := [replace(task, split=split) for task in self._make().tasks(split)]:
            return tasks
        raise InputError(f"--env {setup.env} has no task in the split '{split}'. Check --split.")

    def open(self, setup: Setup, session: Session) -> Runner:
        if setup.ray or session.settings.is_local:
            raise InputError(f"--env {setup.env} calls its own model: no --ray, and no local/.")
        made = self._make()
        own = CallableEnvironment(made.attempt, session.settings, session.budget, setup.timeout)
        own.name, own.agent = setup.env, type(made).__name__
        return own_runner(own, session)

    def _make(self) -> Environment:
        if not all(hasattr(self._class, method) for method in ("tasks", "attempt")):
            raise InputError(f"{self._target} is no environment: it needs `tasks` and `attempt`.")
        made: Environment = self._class()
        return made
