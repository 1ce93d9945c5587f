"""One task whose outcome a dose changed, to show what the scores are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memdose_distill.library.store import Store
from memdose_distill.run import Run


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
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
    """A fix if there is one, under the dose that shows the fewest guidelines."""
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
