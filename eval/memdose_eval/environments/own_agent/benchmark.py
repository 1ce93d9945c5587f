"""`--env command`: the user's own tasks and agent."""

from dataclasses import replace

from distill.gateway.catalogue import cost_at_price
from distill.usage import Usage
from dosing.errors import InputError
from dosing.task import Task
from memdose_eval.environments.benchmark import Benchmark, Session, Setup
from memdose_eval.environments.own_agent.base import OwnAgent
from memdose_eval.environments.own_agent.command import CommandEnvironment
from memdose_eval.environments.own_agent.task_file import read_tasks, split_name
from memdose_eval.episodes.runner import Runner


class Command(Benchmark):
    named = our_agent = False

    def tasks(self, setup: Setup, split: str) -> list[Task]:
        """Where a file of tasks names no split at all, they all belong to this one."""
        if not (setup.tasks_file and setup.command):
            raise InputError("--env command needs --tasks FILE and --command 'python agent.py'.")
        tasks = read_tasks(setup.tasks_file)
        split, splits = split_name(split), {task.split for task in tasks}
        if splits == {""}:
            return [replace(task, split=split) for task in tasks]
        if "" in splits:
            loose = next(task.id for task in tasks if not task.split)
            raise InputError(
                f"{setup.tasks_file}: {loose} has no split, and others do. Give it one."
            )
        if split not in splits:
            raise InputError(
                f"{setup.tasks_file} has no task in the split '{split}'. "
                f"Choose from {', '.join(sorted(splits))} with --split."
            )
        return [task for task in tasks if task.split == split]

    def open(self, setup: Setup, session: Session) -> Runner:
        settings, processes = session.settings, None
        if setup.ray:
            from memdose_eval.environments.cluster.driver import RemoteProcesses, connect

            if settings.is_local:
                raise InputError(
                    "An agent on a Ray node cannot reach a local/ model. Use --api-base."
                )
            cluster = session.stack.enter_context(connect(setup.ray, settings.concurrency))
            processes = RemoteProcesses(cluster)
        own = CommandEnvironment(
            setup.command or "",
            settings,
            session.budget,
            setup.timeout,
            session.progress,
            processes,
            setup.tasks_file,
        )
        return own_runner(own, session)


def own_runner(own: OwnAgent, session: Session) -> Runner:
    settings = session.settings

    def reprice(usage: Usage) -> Usage:
        # A cost that is there may be the agent's own figure, and a bare total has no price.
        if usage.cost is not None or not usage.output or settings.price is None:
            return usage
        return cost_at_price(settings.price, usage.input, usage.output, usage.cached)

    session.stack.enter_context(own).track_versions(session.store)
    return Runner(own, settings.name, session.store, session.progress, reprice)
