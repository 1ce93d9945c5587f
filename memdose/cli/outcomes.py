"""The commands for runs that have no outcome: `label` and `judge`."""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from memdose.cli import options
from memdose.cli.console import ConsoleProgress, counted, print_json, say, warn
from memdose.cli.mining import exit_if_failed, usage_json, usage_text
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    LibraryDir,
    SettingsFor,
    model_options,
    option_groups,
)
from memdose_dosing.errors import InputError

if TYPE_CHECKING:
    from memdose_distill.estimates.accuracy import Accuracy
    from memdose_distill.estimates.classifier import Shortfall
    from memdose_distill.library.judging import Judged, Method

app = typer.Typer()

MORE_LABELS = 20
"""How many to suggest when the labels were enough to test, but too few to pass the test."""


@app.command()
def label(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="A run's id, or its first few characters.")
    ] = None,
    outcome: Annotated[
        Literal["pass", "fail", "none"] | None,
        Argument(help="How it went. none removes your label."),
    ] = None,
    count: Annotated[
        int | None,
        Option("--next", min=1, metavar="N", help="List the N runs most worth labelling."),
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Record whether a run passed or failed.

    Your label overrides the outcome in the log, even when the log is read again, and any estimate.
    The next `memdose mine` learns from it.
    """
    from memdose_distill.library import outcomes
    from memdose_distill.library.store import Store

    if count and run is None:
        _list_next(library, count, as_json)
        return
    if count or run is None or outcome is None:
        raise InputError("Give either a run and its outcome, as in `label RUN pass`, or --next N.")
    with Store.open(library) as store:
        stored = outcomes.label(store, run, None if outcome == "none" else outcome == "pass")
    if as_json:
        print_json({"runs": [{"id": stored.id, "success": stored.success}]})
        return
    now = {True: "counts as passed", False: "counts as failed", None: "has no outcome"}
    say(f"The run {stored.id} now {now[stored.success]}. Next: memdose mine")


def _list_next(library: Path, count: int, as_json: bool) -> None:
    from memdose_distill.library.browse import summarise_runs
    from memdose_distill.library.judging import next_to_label
    from memdose_distill.library.store import Store
    from memdose_dosing.text import clip

    with Store.open(library) as store:
        runs = summarise_runs(store, next_to_label(store, count), 0, count).runs
    if as_json:
        print_json({"runs": [asdict(run) for run in runs]})
        return
    if not runs:
        say("No run that can be mined is waiting for an outcome.")
        return
    for run in runs:  # an estimate is not shown, so that it does not sway the label
        say(f"{run.id}  {counted(run.steps, 'step')}  {clip(run.task, 70)}")
    first = shlex.quote(runs[0].id)
    say(f"\nRead one:  memdose show {first}\nLabel it:  memdose label {first} pass|fail")
    say("`memdose ui` offers the same runs, under Runs, and labels each with one key.")


@app.command()
@option_groups(settings_for=model_options)
def judge(
    *,
    model: Annotated[
        str | None,
        Option(help=f"Let this LLM judge the runs that are left open. {options.MODEL_HELP}"),
    ] = None,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    settings_for: SettingsFor,
    redact: options.Redact = None,
    redact_personal: options.RedactPersonal = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Estimate the missing outcomes from the known ones.

    It leaves a run open when it is unsure, and tests its accuracy on scenarios that it did not
    learn from. Without --model it costs nothing. Each call replaces all earlier estimates. They
    count half in mining, and are never used in a calibration or a live test.
    """
    from memdose.library import open_teacher
    from memdose_distill.library import judging
    from memdose_distill.library.store import Store

    progress, estimator = ConsoleProgress(), None
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(library))
        if model:
            from memdose_distill.estimates.model import ModelEstimator
            from memdose_distill.redaction.redact import Redactor

            llm = stack.enter_context(open_teacher(settings_for(model), budget, progress))
            redactor = Redactor(redact or (), redact_personal)
            estimator = ModelEstimator(llm, store, redactor, progress)
        judged = judging.judge(store, estimator, progress, dry_run)
    failed = estimator.failed if estimator else []
    if estimator and (ids := estimator.too_long):
        warn(f"Too long to send, even when shortened: {counted(len(ids), 'run')}, as {min(ids)}.")
    if estimator and (ids := estimator.given_up):
        warn(
            f"Not sent again, since {model} could not answer twice: {counted(len(ids), 'run')}. "
            "To try again, change --model, --reply-tokens or --context."
        )
    if as_json:
        print_json(_judged_json(judged) | {"failed": len(failed), "dry_run": dry_run})
    else:
        say("\n".join(_judged_lines(judged, bool(model), dry_run)))
    exit_if_failed(failed, "Judging")


def _judged_json(judged: "Judged") -> dict[str, Any]:
    def method_json(method: "Method") -> dict[str, Any]:
        test = asdict(method.accuracy) if method.accuracy else None
        return {"estimated": len(method.estimates), "test": test}

    return {
        "runs": [{"id": id, "success": judged.runs[id]} for id in sorted(judged.runs)],
        "accuracy": judged.accuracy,
        "known": judged.known,
        "labels_needed": judged.shortfall.labels if judged.runs else 0,
        "classifier": method_json(judged.classifier),
        "model": method_json(judged.model) if judged.model else None,
        "withdrawn": judged.withdrawn,
        **usage_json(judged.usage),
    }


def _judged_lines(judged: "Judged", has_model: bool, dry_run: bool) -> Iterator[str]:
    if not judged.runs:
        yield "No run that can be mined is waiting for an outcome."
        return
    counts = Counter(judged.runs.values())
    decided = counts[True] + counts[False]
    yield (
        f"{'Would estimate' if dry_run else 'Estimated'} {decided:,} of "
        f"{counted(len(judged.runs), 'missing outcome')}"
        + (f": {counts[True]:,} passed and {counts[False]:,} failed." if decided else ".")
    )
    if judged.shortfall.labels:
        yield _shortfall_text(judged.known, judged.shortfall)
    else:
        yield from _method_lines("The classifier", judged.classifier)
        if judged.unlabelled_agents:
            runs = counted(judged.unlabelled_agents, "run")
            yield f"It left {runs} open, of agents or environments with too few known outcomes."
    if judged.model:
        yield from _method_lines("The model", judged.model)
    if judged.accuracy is not None:
        yield "That holds only if the runs with known outcomes are like the others."
    if judged.withdrawn:
        yield f"Removed {counted(judged.withdrawn, 'earlier estimate')}."
    if dry_run:
        if has_model:
            yield f"The model would take at most about {usage_text(judged.usage)}."
        yield "This was a dry run: nothing was stored or spent."
        return
    if judged.usage.calls:
        yield f"The model took {usage_text(judged.usage)}."
    if decided or judged.withdrawn:
        yield "Next: memdose mine"
    else:
        yield f"Next: memdose label --next {judged.shortfall.labels or MORE_LABELS}"


def _shortfall_text(known: int, lacking: "Shortfall") -> str:
    kinds = {
        "that passed": lacking.passed,
        "that failed": lacking.failed,
        "from other scenarios": lacking.scenarios,
    }
    among = ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
    return (
        f"The classifier has {counted(known, 'known outcome')} to learn from, and needs at least "
        f"{counted(lacking.labels, 'more label')}" + (f", among them {among}." if among else ".")
    )


def _method_lines(name: str, method: "Method") -> Iterator[str]:
    test, made = method.accuracy, counted(len(method.estimates), "estimate")
    if not test and method.estimates:
        yield f"{name} made {made}, of unknown accuracy. Label some runs, and it is tested on them."
    elif not test:
        yield f"{name} made no estimate: too few of its answers were both sure and right."
    elif not test.is_useful:
        yield f"{name} made no estimate: {_why_not(test)}."
    elif not method.estimates:
        yield f"{name} passed its test, but was sure of no other run."
    else:
        yield f"{name} made {made}. Expect about {test.stated:.0%} or more to be right."
        yield (
            f"That allows for luck in its test, which gave {test.measured:.0%} on "
            f"{counted(test.runs, 'known run')} of {counted(test.scenarios, 'scenario')} that it "
            f"had not learned from. Always guessing the commoner outcome gives {test.guess:.0%}."
        )


def _why_not(test: "Accuracy") -> str:
    from memdose_distill.estimates.settings import MIN_ACCURACY

    if test.may_be_luck:
        return "in its test, it told passed from failed runs no better than luck could"
    if test.measured <= test.guess:
        bar = f"always guessing the commoner outcome gives {test.guess:.0%}"
    else:
        bar = f"{MIN_ACCURACY:.0%} is needed"
    return f"its test gives an accuracy of about {test.measured:.0%}, and {bar}"
