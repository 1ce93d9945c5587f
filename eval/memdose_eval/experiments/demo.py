"""The demo's tasks, and the example that it shows of a task that a dose changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memdose_distill.library.explain import explain
from memdose_distill.library.store import Store
from memdose_distill.records import Run
from memdose_dosing.records import Task
from memdose_eval.environments.appworld.practice import read_yaml
from memdose_eval.environments.registry import load_tasks
from memdose_eval.episodes.protocol import EnvironmentOptions


def demo_setup(local: bool) -> EnvironmentOptions:
    """Return the demo's options. A small model gets one step, since a second seldom helps it."""
    return EnvironmentOptions("practice", max_steps=1 if local else None)


def demo_tasks(setup: EnvironmentOptions, split: str) -> list[Task]:
    """Return the tasks of `train` or `dev` that were chosen for the demo."""
    chosen = read_yaml("demo.yaml")[split]
    return [task for task in load_tasks(setup, split) if task.scenario in chosen]


@dataclass(frozen=True, slots=True)
class Mistake:
    """A failed train task that a guideline was learned from."""

    task: str
    code: str
    error: str
    """The last line of the error, or empty if the code ran and did the wrong thing."""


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
    learned_from: Mistake | None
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
        learned_from=_mistake_behind(store, after.delivered),
        dose_fixed=sum(outcomes),
        dose_broke=len(outcomes) - sum(outcomes),
    )


def _mistake_behind(store: Store, guidelines: Sequence[str]) -> Mistake | None:
    """Find the failed run that most of these guidelines cite."""
    cited = (each for id in guidelines for each in explain(store, id, limit=None).evidence)
    failed = Counter(sorted(each.run for each in cited if each.success is False))
    if not failed or not (run := store.run(failed.most_common(1)[0][0])):
        return None
    error = next((step.text for step in run.steps if step.error), "")
    return Mistake(run.task, _code(run), error.strip().rpartition("\n")[2])


def _code(run: Run | None) -> str:
    calls = [step for step in run.steps if step.kind == "call"] if run else []
    return "\n".join(str(call.arguments["code"]) for call in calls) or "(no code)"
