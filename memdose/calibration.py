"""`memdose.calibrate`: calibrate an agent that is a Python function."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from memdose.home import library_folder
from memdose.library import Library, PathName
from memdose_dosing.calibration.results import Metric, Verdict
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.errors import MemdoseError
from memdose_dosing.records import Task

if TYPE_CHECKING:
    from memdose_eval.environments.own_agent.environment import AgentFunction

_log = logging.getLogger("memdose")


def calibrate(
    tasks: Iterable[Task | Mapping[str, Any]] | PathName,
    agent: "AgentFunction",
    *,
    model: str,
    library: Library | PathName | None = None,
    doses: Iterable[str] | None = None,
    margin: float = 0.03,
    confidence: float = 0.85,
    metric: Metric = "tgc",
    trials: int = 1,
    grid: bool = False,
    seed: int = 0,
    allow_overlap: bool = False,
    budget: float | None = None,
    concurrency: int = 1,
    timeout: float | None = 600.0,
    version: str = "",
    model_args: Mapping[str, Any] | None = None,
) -> Verdict:
    """Choose a dose of the library's guidelines for a model, and record it there.

    Episodes are saved as they finish, so calling it again resumes.

    Args:
        tasks: Held-out tasks, a file of them, or that file's lines as mappings. Those of the test
            split are left out if there are others.
        agent: Takes `{task, model, dose, guidelines, trial}`, and returns an `Outcome` or a mapping
            with `success`. Under a dose with checks the request also has `check`, which takes the
            messages and a call as `Pack.check` does.
        model: The name of the model that the agent uses.
        library: The library, or its folder.
        doses: The doses to compare. By default `none`, `curated` and `full`, and two with checks if
            the library has checks and the agent uses `check`.
        margin: How far below the best a cheaper dose may score, as a fraction.
        confidence: The chance of being right at which the verdict is conclusive.
        metric: The score that decides: `tgc` counts tasks, and `sgc` counts whole scenarios.
        trials: The most episodes for one task and dose.
        grid: Run every dose on every task, with no early stop.
        seed: Fixes the order of the tasks.
        allow_overlap: Accept scenarios that were mined, and mark the result as contaminated.
        budget: The most US dollars that the agent may report having spent.
        concurrency: How many episodes run at once.
        timeout: The seconds that one episode may take.
        version: Change it to run the episodes afresh, after a change that memdose cannot see.
        model_args: Passed to the agent, and recorded with the prescription.

    Raises:
        MemdoseError: The budget or errors cut the calibration short.
    """
    from memdose_distill.library.packing import pack_library
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.settings import ModelSettings
    from memdose_eval.environments.own_agent.environment import FunctionEnvironment
    from memdose_eval.episodes.runner import Runner
    from memdose_eval.experiments.calibrate import calibrate_model
    from memdose_eval.experiments.plan import Plan, dose_names

    rule = CalibrationSettings(
        doses=dose_names(doses or ()),
        margin=margin,
        confidence=confidence,
        metric=metric,
        trials=trials,
        grid=grid,
        seed=seed,
    )
    settings = ModelSettings(model, concurrency=concurrency, args=model_args or {})
    held_out = _to_choose_on(tasks)
    with (
        Store.open(
            library.path if isinstance(library, Library) else library_folder(library)
        ) as store,
        FunctionEnvironment(
            agent, settings, Budget(budget), timeout, version, store=store
        ) as environment,
    ):
        runner = Runner(environment, model, store)
        plan = Plan(
            rule, allow_overlap=allow_overlap, model_args=settings.args, try_forms=doses is None
        )
        result = calibrate_model(runner, store, pack_library(store), held_out, plan)
    for note in result.notes:
        _log.warning("%s", note)
    if result.incomplete or result.verdict is None:
        raise MemdoseError(f"The calibration of {model} is incomplete. {result.incomplete}")
    return result.verdict


def _to_choose_on(given: Iterable[Task | Mapping[str, Any]] | PathName) -> list[Task]:
    from memdose_eval.environments.own_agent.task_file import parse_task, read_tasks
    from memdose_eval.experiments.guards import is_test

    listed = read_tasks(os.fspath(given)) if isinstance(given, str | os.PathLike) else given
    tasks = [
        each
        if isinstance(each, Task)
        else parse_task(dict(each) if isinstance(each, Mapping) else each, f"tasks[{number}]")
        for number, each in enumerate(listed)
    ]
    kept = [task for task in tasks if not is_test(task)] or tasks
    if left := len(tasks) - len(kept):
        _log.warning("Left out %d tasks of the test split: choosing on them would spoil it.", left)
    # Runs with no split could be mined later, which would spoil these tasks for measuring.
    return [replace(task, split=task.split or "dev") for task in kept]
