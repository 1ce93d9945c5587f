"""`memdose.calibrate`: calibrate an agent that is a Python function."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from dosing.errors import MemdoseError
from dosing.rule.results import Metric, Verdict
from dosing.rule.settings import DOSES, Rule
from dosing.task import Task
from memdose.library import Library, PathName, _folder

if TYPE_CHECKING:
    from memdose_eval.environments.own_agent.function import Agent


def calibrate(
    tasks: Iterable[Task],
    agent: "Agent",
    *,
    model: str,
    library: Library | PathName | None = None,
    doses: Iterable[str] = DOSES,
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
) -> Verdict:
    """Choose a dose of the library's guidelines for `model`, and record it there.

    `agent` takes `{task, model, dose, guidelines, trial}` and returns an `Outcome`, or a mapping
    with `success`. Episodes are saved as they finish; change `version` to have them run afresh.
    A calibration that the budget or errors cut short raises `MemdoseError`, and resumes when called
    again.
    """
    from distill.actions.pack import pack_library
    from distill.gateway.budget import Budget
    from distill.gateway.settings import ModelSettings
    from distill.library.store import Store
    from memdose_eval.calibration.calibrate import calibrate_model
    from memdose_eval.calibration.plan import Plan, dose_names
    from memdose_eval.environments.own_agent.function import CallableEnvironment
    from memdose_eval.episodes.runner import Runner

    rule = Rule(
        doses=dose_names(doses),
        margin=margin,
        confidence=confidence,
        metric=metric,
        trials=trials,
        grid=grid,
        seed=seed,
    )
    settings = ModelSettings(model, concurrency=concurrency)
    # Runs with no split could be mined later, which would spoil these tasks for measuring.
    held_out = [replace(task, split=task.split or "dev") for task in tasks]
    with (
        Store.open(library.path if isinstance(library, Library) else _folder(library)) as store,
        CallableEnvironment(agent, settings, Budget(budget), timeout, version) as environment,
    ):
        runner, plan = Runner(environment, model, store), Plan(rule, allow_overlap=allow_overlap)
        result = calibrate_model(runner, store, pack_library(store), held_out, plan)
    if result.incomplete or result.verdict is None:
        raise MemdoseError(f"The calibration of {model} is incomplete. {result.incomplete}")
    return result.verdict
