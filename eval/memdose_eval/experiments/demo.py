"""The demo's tasks, and the example that it shows of a task that a dose changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memdose_distill.library.store import Store
from memdose_distill.records import Run
from memdose_dosing.records import Task
from memdose_eval.environments.registry import load_tasks
from memdose_eval.episodes.protocol import EnvironmentOptions
from memdose_eval.experiments import thresholds


def demo_setup(local: bool) -> EnvironmentOptions:
    """Return the demo's options. A small model gets one step, since a second seldom helps it."""
    return EnvironmentOptions("practice", max_steps=1 if local else None)


def demo_tasks(setup: EnvironmentOptions) -> tuple[list[Task], list[Task]]:
    """Return one variant of each of the easiest train scenarios, and the shortest dev scenarios.

    On a CPU most of the time goes on writing replies, and a short task has a short reply.
    """
    train = {task.scenario: task for task in reversed(_easiest(load_tasks(setup, "train")))}
    dev, lengths = _easiest(load_tasks(setup, "dev")), Counter[str]()
    for task in dev:
        lengths[task.scenario] += len(task.instruction)
    briefest = sorted(lengths, key=lengths.__getitem__)[: thresholds.DEMO_DEV_SCENARIOS]
    return list(reversed(train.values())), [task for task in dev if task.scenario in briefest]


def _easiest(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if task.difficulty == 1]


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One task whose outcome a dose changed."""

    task: str
    dose: str
    fixed: bool
    """Otherwise the dose broke it."""
    before: str
    after: str
    """The code that the agent ran, without guidelines and with them."""
    guidelines: tuple[str, ...]
    dose_fixed: int
    dose_broke: int
    """Of all the tasks, so that one example does not pass for the whole result."""


def find_change(store: Store, episode_keys: Mapping[str, Sequence[str]]) -> Change | None:
    """Find a changed task. Prefer one that was fixed, and then one shown few guidelines."""
    arms = {
        dose: {e.task_id: e for e in map(store.episode, keys) if e}
        for dose, keys in episode_keys.items()
    }
    changed = [
        (before, after)
        for arm in arms.values()
        for id, after in arm.items()
        if after.delivered and (before := arms["none"].get(id)) and before.success != after.success
    ]
    if not changed:
        return None
    before, after = min(changed, key=lambda pair: (not pair[1].success, len(pair[1].delivered)))
    outcomes = [bool(other.success) for _, other in changed if other.dose == after.dose]
    run = store.run(after.key)
    return Change(
        task=run.task if run else after.task_id,
        dose=after.dose,
        fixed=bool(after.success),
        before=_code(store.run(before.key)),
        after=_code(run),
        guidelines=after.delivered,
        dose_fixed=sum(outcomes),
        dose_broke=len(outcomes) - sum(outcomes),
    )


def _code(run: Run | None) -> str:
    calls = [step for step in run.steps if step.kind == "call"] if run else []
    return "\n".join(str(call.arguments["code"]) for call in calls) or "(no code)"
