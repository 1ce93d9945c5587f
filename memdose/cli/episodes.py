"""Run episodes."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from memdose.cli import options
from memdose.cli.console import ConsoleProgress, print_json, say, table, warn
from memdose.cli.environments import Limit, Model, environment_options, scope_options
from memdose.cli.figures import dollars, estimate_fields, estimate_line, points, whole
from memdose.cli.groups import option_groups
from memdose.cli.models import Reach, model_options
from memdose_dosing.guideline import Scope
from memdose_eval.environments.registry import load_tasks, open_runner, sample_scenarios
from memdose_eval.episodes.protocol import EnvironmentOptions

if TYPE_CHECKING:
    from memdose_eval.episodes.jobs import Job
    from memdose_eval.episodes.metrics import Scores
    from memdose_eval.episodes.runner import Runner

app = typer.Typer()


@app.command()
@option_groups(setup=environment_options, reach=model_options, scope=scope_options)
def run(
    *,
    model: Model,
    split: Annotated[str, Option("--split", help="Which tasks: train, dev or a test split.")],
    dose: Annotated[
        str, Option("--dose", help="none, curated (sizes may follow) or full.")
    ] = "none",
    trials: Annotated[int, Option("--trials", min=1, help="Episodes for each task.")] = 1,
    limit: Limit = None,
    seed: options.Seed = 0,
    setup: EnvironmentOptions,
    reach: Reach,
    scope: Scope,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Run a model on tasks with one dose, and record the episodes."""
    from memdose_distill.actions.pack import pack_library
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.errors import JobStopped
    from memdose_dosing.dose import Dose
    from memdose_eval.calibration.guards import mined_among
    from memdose_eval.episodes.jobs import make_jobs
    from memdose_eval.episodes.metrics import score
    from memdose_eval.episodes.runner import raise_for_errors

    needs_guidelines = Dose.parse(dose).kind != "none"
    tasks = sample_scenarios(load_tasks(setup, split), limit, seed)
    settings = reach(model)
    with (
        Store.open(library, create=not needs_guidelines) as store,
        open_runner(setup, settings, store, Budget(budget), ConsoleProgress()) as runner,
    ):
        jobs = make_jobs(pack_library(store, scope), model, dose, tasks, trials)
        if dry_run:
            print_estimate(runner, jobs, as_json)
            return
        if needs_guidelines and mined_among(store, setup.env, tasks):
            warn("The guidelines were mined from some of these scenarios: a gain proves nothing.")
        resumed, stop = len(jobs) - len(runner.waiting(jobs)), None
        try:
            episodes = runner.run(jobs)
        except JobStopped as stopped:
            episodes, stop = list(filter(None, map(runner.recorded, jobs))), stopped
    scores, name = score(episodes, tasks), Dose.parse(dose).name
    if as_json:
        head = {"model": model, "env": setup.env, "split": split, "dose": name}
        work = {"planned": len(jobs), "resumed": resumed, "stopped": str(stop) if stop else None}
        print_json(head | asdict(scores) | work)
    elif scores.episodes:
        say(f"{model} on {setup.env} {split}, with the dose {name}\n")
        _print_scores(scores)
        if scores.episodes < len(jobs):
            say(f"\nThese scores cover only {scores.episodes:,} of the {len(jobs):,} episodes.")
        elif resumed:
            say(f"\n{resumed} episodes were saved already. For fresh ones, raise --trials.")
    if scores.episodes and scores.incomplete_scenarios:
        warn(f"SGC leaves out incomplete scenarios: {', '.join(scores.incomplete_scenarios)}.")
    if scores.episodes and runner.label:
        warn(runner.label)
    if stop:
        raise stop
    raise_for_errors(episodes)


def print_estimate(
    runner: "Runner", jobs: "list[Job]", as_json: bool, any_dose: bool = False
) -> None:
    runner.check(jobs)
    waiting = len(runner.waiting(jobs, any_dose))
    usage = runner.estimate(jobs, any_dose)
    if as_json:
        print_json({"dry_run": True} | estimate_fields(waiting, usage))
    else:
        say(estimate_line(waiting, usage))


def _print_scores(scores: "Scores") -> None:
    groups = {"all": scores} | {f"difficulty {n}": s for n, s in scores.by_difficulty.items()}
    rows = [
        (
            *(name, s.tasks, s.episodes, points(s.tgc), points(s.sgc)),
            *(whole(s.tokens_per_task), dollars(s.cost_per_task)),
        )
        for name, s in groups.items()
    ]
    say(table(("", "tasks", "episodes", "TGC", "SGC", "tokens/task", "cost/task"), rows))
