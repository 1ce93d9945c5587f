"""What is checked before a calibration spends anything."""

from collections.abc import Sequence
from dataclasses import dataclass

from memdose_distill.library.store import Store
from memdose_dosing.calibration.settings import check_tasks
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Scope
from memdose_dosing.packs.pack import Pack
from memdose_dosing.task import Task
from memdose_eval.calibration.plan import Dosing, Plan
from memdose_eval.environments.registry import saved_environment
from memdose_eval.episodes.runner import Runner


@dataclass(frozen=True, slots=True)
class Cleared:
    dosing: Dosing
    overlap: list[str]
    """Scenarios that were mined, where the plan allows that."""


def clear(runner: Runner, store: Store, pack: Pack, tasks: Sequence[Task], plan: Plan) -> Cleared:
    """Raises `InputError` for a calibration that could not be run or could not be trusted."""
    check_tasks(tasks)
    if not plan.allow_empty:
        check_guidelines(pack, plan.scope)
    if len(plan.rule.doses) < 2:
        raise InputError("One dose leaves nothing to choose. Name another with --dose.")
    if shared := {t.scenario for t in tasks} & {t.scenario for t in plan.confirm_on}:
        raise InputError(
            f"--confirm needs test scenarios that the calibration does not use, and these are in "
            f"both: {_some(sorted(shared))}. Calibrate on another split."
        )
    every = [*tasks, *plan.confirm_on]
    check_tasks(every)
    overlap = mined_among(store, runner.environment.name, every)
    if overlap and not plan.allow_overlap:
        raise InputError(
            f"The guidelines were mined from {len(overlap)} of the scenarios to be measured "
            f"({_some(overlap)}), which would flatter them. Use held-out tasks, or pass "
            "--allow-overlap to go on with the prescription marked as contaminated."
        )
    dosing = Dosing(pack, runner.model, every, plan)
    runner.check(dosing.jobs(every, plan.rule.doses))
    return Cleared(dosing, overlap)


def is_test(task: Task) -> bool:
    return "test" in task.split.lower()


def check_guidelines(pack: Pack, scope: Scope) -> None:
    if pack.guidelines:
        return
    if scope != Scope():
        raise InputError("No deliverable guideline is in that scope. Loosen the --from-* options.")
    raise InputError(
        "The library has no deliverable guidelines, so every dose is the same as none. Run "
        "`memdose mine` or `memdose import` first; `memdose list --all` shows any candidates."
    )


def mined_among(store: Store, environment: str, tasks: Sequence[Task]) -> list[str]:
    """The scenarios of `tasks` that share a scenario's name or a task's id with a mined run."""
    sources = [
        source
        for source in store.book().sources.values()
        if environment == source.environment
        or _unnamed(environment)
        or _unnamed(source.environment)
    ]
    scenarios, ids = {s.scenario for s in sources}, {s.task_id for s in sources}
    return sorted({t.scenario for t in tasks if t.scenario in scenarios or t.id in ids})


def _unnamed(environment: str) -> bool:
    known = saved_environment(environment)
    return known is not None and not known.has_own_tasks


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
