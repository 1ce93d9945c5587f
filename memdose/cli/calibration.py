"""The commands that measure doses and show the results: `calibrate`, `compare` and `report`."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memdose.cli import options
from memdose.cli.console import (
    ConsoleProgress,
    dollars,
    points,
    print_json,
    say,
    table,
    warn,
    whole_number,
)
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    LibraryDir,
    SettingsFor,
    environment_options,
    model_options,
    option_groups,
    scope_options,
)
from memdose_dosing.calibration.results import Metric
from memdose_dosing.errors import InputError, MemdoseError

if TYPE_CHECKING:
    from memdose_dosing.calibration.results import Comparison, Summary, Verdict
    from memdose_dosing.records import Scope
    from memdose_eval.episodes.protocol import EnvironmentOptions
    from memdose_eval.experiments.calibrate import Calibration, Estimate, Spend
    from memdose_eval.experiments.compare import Compared
    from memdose_eval.experiments.plan import Plan

app = typer.Typer()

ByMetric = Annotated[
    Metric,
    Option(
        "--metric",
        help="The score that decides. tgc is the percent of tasks passed. sgc is the percent of "
        "scenarios in which every variant of the task passed.",
    ),
]
REPORT_FILE = "memdose-report.html"
SCORES_KEY = (
    "TGC is the percent of tasks passed. SGC is the percent of scenarios in which every variant "
    "passed."
)


def calibration_options(
    doses: Annotated[
        list[str] | None,
        Option(
            "--dose",
            help="A dose to try; repeat it.  [default: none, curated, full; and two more for "
            "checks and two for worked examples, if the library has them]",
        ),
    ] = None,
    search: Annotated[
        bool, Option("--search", help="Try several sizes of dose, from small to large.")
    ] = False,
    margin: Annotated[
        float,
        Option("--margin", help="Prefer a cheaper dose this close to the best; 0.03 is 3 points."),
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
) -> "Plan":
    """The option group that says which doses to try, and how to choose among them."""
    from memdose_dosing.calibration.settings import CalibrationSettings
    from memdose_eval.experiments.plan import Plan, dose_names

    rule = CalibrationSettings(
        doses=dose_names(doses or (), search),
        margin=margin,
        confidence=confidence,
        metric=metric,
        trials=trials,
        grid=grid,
        seed=seed,
    )
    return Plan(rule, try_forms=not doses)


@app.command()
@option_groups(
    setup=environment_options,
    method=calibration_options,
    settings_for=model_options,
    scope=scope_options,
)
def calibrate(
    *,
    models: Annotated[list[str], Option("--model", help=f"{options.MODEL_HELP} Repeat for more.")],
    split: Annotated[str, Option("--split", help="The held-out tasks to choose on.")] = "dev",
    method: "Plan",
    confirm: Annotated[
        bool, Option("--confirm", help="Then test the chosen dose against none on the test split.")
    ] = False,
    allow_overlap: Annotated[
        bool,
        Option(
            "--allow-overlap", help="Allow tasks that were mined. The result is marked as biased."
        ),
    ] = False,
    limit: options.Limit = None,
    setup: "EnvironmentOptions",
    settings_for: SettingsFor,
    scope: "Scope",
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Measure how many guidelines a model should get, and in what form.

    It runs each dose on held-out tasks, and records the cheapest that scores about as well as the
    best. Each attempt at a task is an episode, which calls the model: --dry-run estimates the cost.
    """
    from memdose.status import remember_calibration
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_eval.environments.registry import load_tasks, sample_scenarios, test_split
    from memdose_eval.experiments.calibrate import Estimate, calibrate_models

    settings = [settings_for(model) for model in dict.fromkeys(models)]
    tasks = sample_scenarios(load_tasks(setup, split), limit, method.rule.seed)
    confirm_on = load_tasks(setup, test_split(setup)) if confirm else ()
    plan = replace(method, scope=scope, allow_overlap=allow_overlap, confirm_on=confirm_on)
    output: dict[str, Any] = {}
    unfinished = []
    with Store.open(library) as store:
        for runner, result in calibrate_models(
            setup, settings, store, tasks, plan, Budget(budget), ConsoleProgress(), dry_run
        ):
            if output and not as_json:
                say()
            if isinstance(result, Estimate):
                output[runner.model] = _estimate_json(result)
                if not as_json:
                    _print_estimate(runner.model, result)
                continue
            remember_calibration(store, result.model, sys.argv[1:])
            output[runner.model] = calibration_json(result) | {"launched": runner.launched}
            if not as_json:
                print_calibration(result)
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
            help="The results or logs of each arm (a setup to compare), the baseline first. "
            "PATH#ARM picks one arm from a file that holds several.",
        ),
    ],
    metric: ByMetric = "tgc",
    score: options.ScoreName = None,
    threshold: options.Threshold = None,
    as_json: AsJson = False,
) -> None:
    """Compare results that were measured elsewhere, task by task."""
    from memdose_distill.readers.options import ReadOptions, ReadReport
    from memdose_eval.experiments.compare import compare_files

    report = ReadReport()
    compared = compare_files(arms, ReadOptions(score=score, threshold=threshold), report, metric)
    for where, why in report.skipped:
        warn(f"Skipped {where}: {why}.")
    for note in [*report.notes, *_left_out(compared)]:
        warn(note)
    if as_json:
        print_json({name: _arm_json(arm) for name, arm in compared.items()})
    else:
        _print_comparison(compared)


@app.command()
def report(
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"Where to write the page.  [default: {REPORT_FILE}; in the library's folder, "
            "which git ignores, if the page may quote AppWorld]",
        ),
    ] = None,
    csv: Annotated[
        Path | None,
        Option("--csv", metavar="FILE", help="Also write the episodes, one in each row."),
    ] = None,
    verdicts_csv: Annotated[
        Path | None,
        Option("--verdicts-csv", metavar="FILE", help="Also write each model's result in a row."),
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Write the calibration results and guidelines as one HTML page."""
    from memdose_distill.library.store import Store
    from memdose_eval.report.page import protected_environments, write_report
    from memdose_eval.report.table import SEALED_NOTE, write_csv, write_verdicts_csv

    if output is None:
        with Store.open(library) as store:
            folder = store.database.path.parent if protected_environments(store) else Path()
        output = folder / REPORT_FILE
    if output.suffix.lower() == ".csv":
        raise InputError(f"--output is the HTML page. For the episodes, give --csv {output}.")
    named = {"--output": output, "--csv": csv, "--verdicts-csv": verdicts_csv}
    files = {flag: path for flag, path in named.items() if path}
    for one, other in combinations(files, 2):
        if files[one].resolve() == files[other].resolve():
            raise InputError(f"{one} and {other} are both {files[one]}. Give each its own file.")
    with Store.open(library) as store:
        for path in files.values():
            if path.resolve() == store.database.path.resolve():
                raise InputError(f"{path} is the library itself. Give another file to write.")
        write_report(store, output)
        rows, sealed = write_csv(store, csv) if csv else (0, 0)
        if verdicts_csv:
            write_verdicts_csv(store, verdicts_csv)
    if sealed:
        warn(SEALED_NOTE.format(sealed))
    if as_json:
        extra = {"verdicts_csv": str(verdicts_csv)} if verdicts_csv else {}
        print_json({"report": str(output), "csv": str(csv) if csv else None} | extra)
        return
    say(f"Wrote {output}. Open it in a browser; it needs no network.")
    if csv:
        say(f"Wrote {rows:,} episodes to {csv}.")
    if verdicts_csv:
        say(f"Wrote the verdicts to {verdicts_csv}.")


# How results are printed


def calibration_json(result: "Calibration") -> dict[str, Any]:
    evidence = result.evidence()
    del evidence["episode_keys"]
    if evidence["confirmation"]:
        del evidence["confirmation"]["episode_keys"]
    undecided = {"dose": None, "pattern": None, "conclusive": False, "gain_proven": False}
    return (
        {"model": result.model}
        | undecided
        | evidence
        | {
            "episodes": result.episodes,
            "env": result.environment,
            "library_version": result.library_version,
            "contaminated": result.contaminated,
            "recorded": result.prescription is not None,
            "incomplete": result.incomplete or None,
        }
    )


def print_calibration(result: "Calibration") -> None:
    from memdose_eval.experiments.sentences import confirmation_sentence, form_sentence, sentence

    verdict = result.verdict
    say(f"{result.model} on {result.environment} {result.split}".rstrip())
    if verdict is None:
        say(f"Inconclusive: it stopped after {result.episodes} episodes, too few to compare doses.")
        return
    say(f"{sentence(verdict)}\n{form_sentence(verdict, result.forms)}\n")
    _print_doses(verdict)
    say(f"\n{SCORES_KEY}")
    say(
        f"Pattern: {verdict.pattern}. Episodes: {result.episodes:,}, of the "
        f"{verdict.grid_episodes:,} that every dose on every task would take."
    )
    if result.confirmation:
        say(confirmation_sentence(result.confirmation, verdict.metric))
    for note in result.notes:
        say(note)
    if result.prescription:
        say(f"Recorded for library version {result.library_version}.")
    else:
        say("Not recorded: the earlier, finished calibration stands.")


def _print_summaries(head: str, summaries: "dict[str, Summary]") -> None:
    from memdose_eval.experiments.sentences import with_interval

    rows = [
        [
            *(name, f"{each.passes}/{each.episodes}"),
            with_interval(each.tgc, each.tgc_interval, ".1f"),
            *(points(each.sgc), whole_number(each.tokens_per_task), dollars(each.cost_per_task)),
        ]
        for name, each in summaries.items()
    ]
    heads = [head, "passed", "TGC (95%)", "SGC", "tokens/task", "cost/task"]
    if (k := min(len(each.pass_k) for each in summaries.values())) > 1:
        heads.append(f"pass^{k}")
        for row, each in zip(rows, summaries.values(), strict=True):
            row.append(points(each.pass_k[k - 1]))
    say(table(heads, rows))


def _print_gains(head: str, comparisons: "dict[str, Comparison]") -> None:
    from memdose_eval.experiments.sentences import with_interval

    rows = [
        (
            *(name, each.tasks, with_interval(each.gain, each.interval)),
            with_interval(each.sgc_gain, each.sgc_interval),
            with_interval(each.cost_change, each.cost_interval, "+.0f"),
            f"{each.fixed}/{each.broken}",
            "gain" if each.gain_proven else "harm" if each.harm_proven else "no",
        )
        for name, each in comparisons.items()
    ]
    units = {each.cost_unit for each in comparisons.values()} - {None}
    cost = "tokens %" if units == {"tokens"} else "cost %"
    say(table((head, "tasks", "TGC gain", "SGC gain", cost, "fixed/broken", "proven"), rows))


def _print_doses(verdict: "Verdict") -> None:
    shared = {name: result.shared for name, result in verdict.doses.items()}
    if any(result.dropped for result in verdict.doses.values()):
        say(f"On the {shared[verdict.baseline].tasks} tasks that every dose ran:")
    _print_summaries("dose", shared)
    if gains := {name: result.versus for name, result in verdict.doses.items() if result.versus}:
        say()
        _print_gains(f"against {verdict.baseline}", gains)


def _estimate_json(estimate: "Estimate") -> dict[str, Any]:
    return {"dry_run": True} | asdict(estimate.at_most) | {"at_least": asdict(estimate.at_least)}


def _print_estimate(model: str, estimate: "Estimate") -> None:
    say(model)
    if not estimate.at_most.episodes:
        say("  Every episode is saved already, so this would cost nothing.")
        return
    if estimate.at_least != estimate.at_most:
        say(f"  at least {_spend(estimate.at_least)}")
    say(f"  at most {_spend(estimate.at_most)}")
    if estimate.at_most.tokens is None:
        say("  Their cost is unknown until a few have run: try `memdose run --limit 1` first.")


def _spend(spend: "Spend") -> str:
    if spend.tokens is None:
        return f"{spend.episodes:,} new episodes"
    cost = "an unknown cost (set --price)" if spend.cost is None else dollars(spend.cost)
    return f"{spend.episodes:,} new episodes: roughly {spend.tokens:,} tokens, at {cost}"


def _arm_json(arm: "Compared") -> dict[str, Any]:
    against_itself = {"gain": 0.0, "interval": [0.0, 0.0], "gain_proven": False}
    return (
        {"baseline": arm.versus is None}
        | asdict(arm.summary)
        | (asdict(arm.versus) if arm.versus else against_itself)
        | {"sgc_interval": arm.summary.sgc_interval}
        | {"sgc_gain_interval": arm.versus.sgc_interval if arm.versus else None}
        | {"unpaired": arm.unpaired, "unknown": arm.unknown}
    )


def _left_out(compared: "dict[str, Compared]") -> Iterator[str]:
    for name, arm in compared.items():
        if arm.unpaired:
            some = ", ".join(arm.unpaired[:5]) + (", ..." if arm.unpaired[5:] else "")
            yield f"{name}: left out, as another arm lacks them: {len(arm.unpaired)} ({some})."
        if arm.unknown:
            yield f"{name}: trials left out, as they have no result: {arm.unknown}."


def _print_comparison(compared: "dict[str, Compared]") -> None:
    baseline, first = next(iter(compared.items()))
    gains = {name: arm.versus for name, arm in compared.items() if arm.versus}
    say(f"Paired on {first.summary.tasks} tasks in {first.summary.scenarios} scenarios.\n")
    _print_summaries("arm", {name: arm.summary for name, arm in compared.items()})
    say()
    _print_gains(f"against {baseline}", gains)
    proven = ", ".join(name for name, each in gains.items() if each.gain_proven)
    say(f"\n{SCORES_KEY}")
    say(f"A gain is proven for {proven}." if proven else "No gain is proven.")
    say("This holds only if the guidelines were not learned on these tasks.")
