"""Calibrate several models in turn, on one budget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from memdose_distill.actions.pack import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.budget import Budget
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.progress import Progress
from memdose_dosing.task import Task
from memdose_eval.calibration.calibrate import Calibration, calibrate_model
from memdose_eval.calibration.estimate import Estimate, estimate_calibration
from memdose_eval.calibration.guards import check_guidelines, clear
from memdose_eval.calibration.plan import Plan
from memdose_eval.environments.registry import open_runner
from memdose_eval.episodes.protocol import EnvironmentOptions
from memdose_eval.episodes.runner import Runner


def calibrate_models(
    setup: EnvironmentOptions,
    models: Sequence[ModelSettings],
    store: Store,
    tasks: Sequence[Task],
    plan: Plan,
    budget: Budget,
    progress: Progress,
    dry_run: bool = False,
) -> Iterator[tuple[Runner, Calibration | Estimate]]:
    pack = pack_library(store, plan.scope)
    check_guidelines(pack, plan.scope)
    for later in models[1:]:  # a refusal should come before the first model spends
        with open_runner(setup, later, store) as runner:
            clear(runner, store, pack, tasks, plan)
    work = estimate_calibration if dry_run else calibrate_model
    for settings in models:
        with open_runner(setup, settings, store, budget, progress) as runner:
            result = work(runner, store, pack, tasks, replace(plan, model_args=settings.args))
        yield runner, result
