"""Calibrate doses, and compare results made elsewhere."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from memdose.cli import options, reading, verdicts
from memdose.cli.console import ConsoleProgress, print_json, say, warn
from memdose.cli.environments import Limit, environment_options, scope_options
from memdose.cli.groups import option_groups
from memdose.cli.models import Reach, model_options
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_dosing.calibration.results import Metric
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.errors import MemdoseError
from memdose_dosing.guideline import Scope
from memdose_eval.environments.registry import load_tasks, sample_scenarios, test_split
from memdose_eval.episodes.protocol import EnvironmentOptions

app = typer.Typer()

ByMetric = Annotated[Metric, Option("--metric", help="The score that decides.")]


def rule_options(
    doses: Annotated[
        list[str] | None,
        Option("--dose", help="A dose to try; repeat it.  [default: none, curated, full]"),
    ] = None,
    search: Annotated[bool, Option("--search", help="Try a ladder of dose sizes.")] = False,
    margin: Annotated[
        float, Option("--margin", help="A cheaper dose wins within this fraction of the best.")
    ] = 0.03,
    confidence: Annotated[
        float, Option("--confidence", help="Stop once the choice is this likely to be right.")
    ] = 0.85,
    metric: ByMetric = "tgc",
    trials: Annotated[
        int, Option("--trials", min=1, help="The most episodes for each task and dose.")
    ] = 1,
    grid: Annotated[
        bool, Option("--grid", help="Run every dose on every task, with no early stop.")
    ] = False,
    seed: options.Seed = 0,
) -> CalibrationSettings:
    from memdose_eval.calibration.plan import dose_names

    return CalibrationSettings(
        doses=dose_names(doses or (), search),
        margin=margin,
        confidence=confidence,
        metric=metric,
        trials=trials,
        grid=grid,
        seed=seed,
    )


@app.command()
@option_groups(
    setup=environment_options, rule=rule_options, reach=model_options, scope=scope_options
)
def calibrate(
    *,
    models: Annotated[list[str], Option("--model", help=f"{options.MODEL_HELP} Repeat for more.")],
    split: Annotated[str, Option("--split", help="The held-out tasks to choose on.")] = "dev",
    rule: CalibrationSettings,
    confirm: Annotated[
        bool, Option("--confirm", help="Then measure the choice against none on the test split.")
    ] = False,
    allow_overlap: Annotated[
        bool, Option("--allow-overlap", help="Accept mined scenarios, and mark the result.")
    ] = False,
    limit: Limit = None,
    setup: EnvironmentOptions,
    reach: Reach,
    scope: Scope,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Choose and record, for each model, the cheapest dose that scores about as well as any."""
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_eval.calibration.estimate import Estimate
    from memdose_eval.calibration.models import calibrate_models
    from memdose_eval.calibration.plan import Plan

    settings = [reach(model) for model in dict.fromkeys(models)]
    tasks = sample_scenarios(load_tasks(setup, split), limit, rule.seed)
    plan = Plan(rule, scope, allow_overlap, load_tasks(setup, test_split(setup)) if confirm else ())
    output: dict[str, Any] = {}
    unfinished = []
    with Store.open(library) as store:
        for runner, result in calibrate_models(
            setup, settings, store, tasks, plan, Budget(budget), ConsoleProgress(), dry_run
        ):
            if output and not as_json:
                say()
            if isinstance(result, Estimate):
                output[runner.model] = verdicts.estimate_json(result)
                if not as_json:
                    verdicts.print_estimate(runner.model, result)
                continue
            output[runner.model] = verdicts.calibration_json(result) | {"launched": runner.launched}
            if not as_json:
                verdicts.print_calibration(result)
            if result.incomplete:
                unfinished.append(result)
    if as_json:
        print_json(output)
    if unfinished:
        names = ", ".join(result.model for result in unfinished)
        raise MemdoseError(f"The calibration of {names} is incomplete. {unfinished[0].incomplete}")


@app.command()
def compare(
    arms: Annotated[
        list[str],
        Argument(
            metavar="NAME=PATH...",
            help="Results or run logs for each arm, the baseline first. PATH#ARM picks one arm "
            "from a file of several.",
        ),
    ],
    metric: ByMetric = "tgc",
    score: reading.ScoreName = None,
    threshold: reading.Threshold = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare results that were made elsewhere, paired by task."""
    from memdose_eval.comparison.compare import compare_files

    report = ReadReport()
    compared = compare_files(arms, ReadOptions(score=score, threshold=threshold), report, metric)
    for where, why in report.skipped:
        warn(f"Skipped {where}: {why}.")
    for note in [*report.notes, *verdicts.left_out(compared)]:
        warn(note)
    if as_json:
        print_json({name: verdicts.arm_json(arm) for name, arm in compared.items()})
    else:
        verdicts.print_comparison(compared)
