"""Refuse an experiment whose result could not be trusted, before it spends anything."""

from collections.abc import Sequence

from memdose_distill.library.store import Store
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack
from memdose_dosing.records import Scope, Task
from memdose_eval.environments.registry import saved_environment
from memdose_eval.episodes.protocol import Environment
from memdose_eval.experiments import thresholds


def is_test(task: Task) -> bool:
    """Return whether the task belongs to a test split."""
    return "test" in task.split.lower()


def check_guidelines(pack: Pack, scope: Scope) -> None:
    """Raise `InputError` if the pack, which was limited to `scope`, has nothing to deliver."""
    if pack.guidelines or pack.examples:
        return
    if scope != Scope():
        raise InputError("No deliverable guideline is in that scope. Loosen the --from-* options.")
    raise InputError(
        "The library has no deliverable guidelines, so every dose is the same as none. Run "
        "`memdose mine` or `memdose import` first; `memdose list --all` shows any candidates."
    )


def check_tunable(environment: Environment, tasks: Sequence[Task]) -> None:
    """Raise `InputError` if the benchmark forbids choosing a dose or guidelines on these tasks."""
    if sealed := next((task.split for task in tasks if task.split in environment.sealed), None):
        raise InputError(
            f"The authors of --env {environment.name} allow no tuning on the split {sealed}. Use "
            "--split dev. Then measure the result once, with `memdose calibrate --confirm` or "
            "`memdose run`."
        )


def mined_among(store: Store, environment: str, tasks: Sequence[Task]) -> list[str]:
    """Return the scenarios of `tasks` that share a name, or a task's id, with a mined run."""
    sources = [
        source
        for source in store.snapshot().sources.values()
        if environment == source.environment
        or _shares_tasks(environment)
        or _shares_tasks(source.environment)
    ]
    scenarios, ids = {s.scenario for s in sources}, {s.task_id for s in sources}
    return sorted({t.scenario for t in tasks if t.scenario in scenarios or t.id in ids})


def _shares_tasks(environment: str) -> bool:
    """Return whether this environment's tasks may also have run under another name."""
    known = saved_environment(environment)
    return known is not None and not known.has_own_tasks


def examples(names: Sequence[str]) -> str:
    """List the first few names, for a message."""
    most = thresholds.NAMES_IN_A_MESSAGE
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
