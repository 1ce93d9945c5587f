"""The demo's share of the practice set: small enough for a small model on two cores."""

from collections import Counter
from collections.abc import Sequence

from memdose_dosing.task import Task
from memdose_eval.environments.registry import load_tasks
from memdose_eval.episodes.protocol import EnvironmentOptions

DEV_SCENARIOS = 4


def demo_setup(local: bool) -> EnvironmentOptions:
    """A small model gets one step a task: a second doubles the time, and seldom saves the task."""
    return EnvironmentOptions("practice", max_steps=1 if local else None)


def demo_tasks(setup: EnvironmentOptions) -> tuple[list[Task], list[Task]]:
    """One variant of each of the easiest train scenarios, and the briefest dev scenarios.

    On a CPU most of the time goes on writing replies, and a brief task has a brief reply.
    """
    train = {task.scenario: task for task in reversed(_easiest(load_tasks(setup, "train")))}
    dev, lengths = _easiest(load_tasks(setup, "dev")), Counter[str]()
    for task in dev:
        lengths[task.scenario] += len(task.instruction)
    briefest = sorted(lengths, key=lengths.__getitem__)[:DEV_SCENARIOS]
    return list(reversed(train.values())), [task for task in dev if task.scenario in briefest]


def _easiest(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if task.difficulty == 1]
