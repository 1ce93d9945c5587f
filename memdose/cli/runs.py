"""The commands about runs: what they hold, why they fail, and how to remove what is private."""

import io
import json
import shlex
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memdose.cli import options
from memdose.cli.console import (
    ConsoleProgress,
    counted,
    print_json,
    read_report_json,
    say,
    table,
    warn,
    warn_about_reading,
)
from memdose.cli.guidelines import outcome_words, step_lines
from memdose.cli.mining import share_addressed, tally_json, tally_lines
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir
from memdose_dosing.errors import InputError

if TYPE_CHECKING:
    from memdose_distill.library.failures import Group
    from memdose_distill.records import Run

app = typer.Typer()

MAX_GROUPS_SHOWN = 12
"""`failures` shows about one screen of the largest groups, unless --all is given."""


@app.command()
def runs(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH...]", help=options.PATHS_HELP)
    ] = None,
    format: options.LogFormat = None,
    outcomes: options.OutcomesFile = None,
    score: options.ScoreName = None,
    threshold: options.Threshold = None,
    strict: options.Strict = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Count the runs, outcomes and tool errors in logs. Stores nothing.

    Without a PATH, it counts the runs that the library holds.
    """
    from memdose_distill.library.store import Store
    from memdose_distill.readers.options import ReadReport
    from memdose_distill.readers.read import read_runs
    from memdose_distill.readers.summary import summarise

    report = ReadReport(progress=ConsoleProgress())
    if paths:
        how = options.log_options(format, outcomes, score, threshold, strict)
        summary = summarise(read_runs(paths, how, report))
    else:
        with Store.open(library) as store:
            summary = summarise(store.runs())
    warn_about_reading(report)
    if as_json:
        print_json(asdict(summary) | {"formats": report.formats} | read_report_json(report))
        return
    counts = {
        "Tasks": summary.tasks,
        "Passed": summary.successes,
        "Failed": summary.failures,
        "Outcome unknown": summary.unknown,
        "Tool calls": summary.tool_calls,
        "Tool errors": summary.tool_errors,
    }
    rows = [(name, f"{count:,}") for name, count in counts.items()]
    rows += [(f"pass^{k}", f"{chance:.3f}") for k, chance in summary.pass_k.items()]
    say(table(("Runs", f"{summary.runs:,}"), rows))
    say(f"\nRead as: {', '.join(report.formats)}" if paths else f"\nStored in: {library}")
    if summary.models:
        say(f"Models: {', '.join(summary.models)}")
    if summary.pass_k:
        say("pass^k is the chance that k runs of the same task all pass.")
    if len(summary.models) > 1 and summary.pass_k:
        say("pass^k is the mean over these models. Read one model's logs for its own figure.")
    if summary.held_out:
        say(f"From a dev or test split, and so never mined: {summary.held_out:,}")
    if paths and summary.unknown and not outcomes:
        say("Tool errors are mined even without outcomes. To add outcomes, use --outcomes FILE.")


@app.command()
def show(
    reference: Annotated[
        str,
        Argument(
            metavar="RUN[:STEP]",
            help="A run's id, or its first characters. STEP, from 0, marks a step.",
        ),
    ],
    everything: Annotated[
        bool, Option("--all", help="Shorten no step, and add the system prompt.")
    ] = False,
    around: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Show only the N steps on each side of the marked one."),
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Print a stored run, step by step.

    Long steps are shortened, except for the marked one. `why` and `failures` give run ids.
    """
    from memdose_distill.library.browse import find_step
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        run, marked = find_step(store, reference)
    shown = range(len(run.steps))
    if around is not None:
        if marked is None:
            raise InputError(f"--around needs a step, as in: memdose show {reference}:0")
        shown = shown[max(0, marked - around) : marked + around + 1]
    if as_json:
        fields = asdict(run)
        steps = [{"step": at, **fields["steps"][at]} for at in shown]
        text = json.dumps(fields | {"steps": steps, "marked": marked})
        print_json(json.loads(text, parse_constant=str))  # arguments may hold NaN
    else:
        say("\n".join(_run_lines(run, shown, marked, everything)))


def _run_lines(run: "Run", shown: range, marked: int | None, whole: bool) -> Iterator[str]:
    expected = run.expected
    if isinstance(expected, tuple):
        calls = (f"{c.tool}({json.dumps(c.arguments, ensure_ascii=False)})" for c in expected)
        expected = "; ".join(calls) or "no call"
    facts = {
        "Run": run.id,
        "Outcome": outcome_words(run.success, run.estimate).removeprefix("outcome "),
        "Score": "" if run.score is None else f"{run.score:g}",
        "Task": run.task_id,
        "Scenario": "" if run.scenario == run.task_id else run.scenario,
        "Split": run.split,
        "Model": run.model,
        "Agent": run.agent,
        "Environment": run.environment,
        "Project": run.project,
        "Dose": run.dose,
        "Time": run.time,
        "From": run.source,
        "Asked": "" if any(run.task in step.text for step in run.steps) else run.task,
        "Expected": expected,
        "Feedback": run.feedback,
        "System prompt": run.instructions if whole else "",
    }
    yield from (f"{name:<15}{' '.join(value.split())}" for name, value in facts.items() if value)
    yield ""
    for position in shown:
        first, *rest = step_lines(position, run.steps[position], whole or position == marked)
        yield f"--> {first.lstrip()}" if position == marked else first
        yield from rest


@app.command()
def dump(
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here, and not to standard output."),
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Write the stored runs and outcomes, for `mine` to read anywhere.

    Runs keep their ids, so mining a dump again adds only what is new. Secrets are redacted, but
    the conversations are whole: keep the file as private as the library.
    """
    from memdose_distill.library import dump as dumping
    from memdose_distill.library.store import Store

    lines = io.StringIO()
    with Store.open(library) as store:
        if output:
            dumped = dumping.dump_to_file(store, output)
        else:
            dumped = dumping.dump(store, lines if as_json else sys.stdout)
    if dumped.set_aside:
        warn(
            f"Left out: {counted(dumped.set_aside, 'run')} that a rollback or an outage set aside."
        )
    if as_json and output:
        print_json(asdict(dumped) | {"output": str(output)})
    elif as_json:
        records = [json.loads(line, parse_constant=str) for line in lines.getvalue().splitlines()]
        print_json(asdict(dumped) | {"records": records})
    elif output:
        alone = f" and {counted(dumped.outcomes, 'outcome')} of other machines' runs"
        say(f"Wrote {counted(dumped.runs, 'run')}{alone if dumped.outcomes else ''} to {output}.")
        say(f"On any machine: memdose mine {shlex.quote(str(output))}")


@app.command()
def failures(
    everything: Annotated[bool, Option("--all", help="Show every group.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Group the failed runs by their likely cause.

    Each group shows the guideline that addresses it, if there is one. After mining with a model,
    it also shows what that teacher said, such as that the expected answer looks wrong.
    """
    from memdose_distill.library import failures as action
    from memdose_distill.library.store import Store
    from memdose_dosing.render import render_line

    with Store.open(library) as store:
        found = action.failures(store)
    if as_json:
        groups = [_group_json(group) for group in found.groups]
        print_json({"failed": found.failed, "addressed": found.addressed, "groups": groups})
        return
    shown = found.groups if everything else found.groups[:MAX_GROUPS_SHOWN]
    for group in shown:
        say(f"{counted(len(group.runs), 'run')}: {group.summary}.")
        say(f"  For example run {group.runs[0]}: {textwrap.shorten(group.task, 110)}")
        if said := group.diagnosis:
            say(f"  The teacher, on step {said['step']}: {said['cause']} {said['right_action']}")
        advice = group.guideline
        line = render_line(advice).removeprefix("- ") if advice else ""
        say(
            f"  Guideline {advice.id}: {line}\n"
            if advice
            else "  No guideline addresses this cause.\n"
        )
    if rest := sum(len(group.runs) for group in found.groups[len(shown) :]):
        say(f"--all shows {counted(rest, 'more run')}, in smaller groups.")
    say(share_addressed(found) if found.failed else "No mined run is known to have failed.")
    if found.unknown:
        say(f"{counted(found.unknown, 'run')} with no outcome: `mine --outcomes FILE` adds them.")


def _group_json(group: "Group") -> dict[str, Any]:
    return {
        "summary": group.summary,
        "runs": len(group.runs),
        "guideline": group.guideline.id if group.guideline else None,
        "example": {"run": group.runs[0], "task": group.task},
        "run_ids": group.runs,
        "diagnosis": group.diagnosis,
    }


@app.command()
def forget(
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN...]", help="Run ids, or their first characters.")
    ] = None,
    task: Annotated[list[str] | None, Option(help="Every run of this task.")] = None,
    scenario: Annotated[list[str] | None, Option(help="Every run of this scenario.")] = None,
    containing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Every run that holds this text.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the runs.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first at a terminal.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Delete runs for good, with what was learned from them.

    They also go from every earlier version of the library, so no rollback brings them back.
    """
    from memdose_distill.library import forget as forgetting
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        chosen = forgetting.choose_runs(
            store, runs or (), task or (), scenario or (), containing or ()
        )
        number = counted(len(chosen), "run")
        if dry_run and as_json:
            print_json({"runs": chosen, "dry_run": True})
        elif dry_run:
            say("\n".join([*chosen, f"Would forget {number}."]))
        if dry_run:
            return
        if sys.stdin.isatty() and not yes:
            typer.confirm(f"Forget {number}? No rollback undoes it.", abort=True, err=True)
        done = forgetting.forget(store, chosen, ConsoleProgress())
    if done.edited:
        warn(f"These were edited by hand. Check that they quote no run: {', '.join(done.edited)}")
    if as_json:
        print_json({"runs": chosen, "dry_run": False, **tally_json(done.tally)})
    else:
        say("\n".join([f"Forgot {number}.", *tally_lines(done.tally)]))
        say("Packs and reports written earlier are not changed.")


@app.command("redact")
def redact_library(
    redact: options.Redact = None,
    redact_personal: options.RedactPersonal = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Hide secrets in the stored runs, as with a new --redact pattern.

    It covers every version of the library.
    """
    from memdose_distill.library import redact as redacting
    from memdose_distill.library.store import Store
    from memdose_distill.redaction.redact import Redactor

    redactor = Redactor(redact or (), redact_personal)
    with Store.open(library) as store:
        done = redacting.redact(store, redactor, ConsoleProgress())
    if done.guidelines:
        warn(f"These guidelines quoted a secret; edit or retire them: {', '.join(done.guidelines)}")
    if as_json:
        print_json(asdict(done))
    elif done.changed_runs or done.changed_records:
        others = counted(done.changed_records, "other record")
        say(f"Redacted {done.changed_runs:,} of {counted(done.runs, 'run')}, and {others}.")
        say("Packs and reports written earlier are not changed. Change any secret that was shared.")
        say("Next: memdose mine")
    else:
        say(f"Found nothing to redact in {counted(done.runs, 'run')}.")
