"""Say what a set of logs holds."""

from dataclasses import asdict
from typing import Annotated

import typer

from memdose.cli import reading
from memdose.cli.console import ConsoleProgress, print_json, say, table
from memdose.cli.options import AsJson
from memdose_distill.readers.options import ReadReport

app = typer.Typer()


@app.command()
def runs(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help=reading.PATHS_HELP)],
    format: reading.LogFormat = None,
    outcomes: reading.OutcomesFile = None,
    score: reading.ScoreName = None,
    threshold: reading.Threshold = None,
    strict: reading.Strict = False,
    as_json: AsJson = False,
    library: Annotated[str | None, typer.Option("--library", hidden=True)] = None,
) -> None:
    """Say what a set of logs holds. Stores nothing."""
    # --library is taken and ignored, so that a script can pass it to every command.
    from memdose_distill.readers.read import read_runs
    from memdose_distill.readers.summary import summarise

    options = reading.read_options(format, outcomes, score, threshold, strict)
    report = ReadReport(progress=ConsoleProgress())
    summary = summarise(read_runs(paths, options, report))
    reading.warn_about(report)
    if as_json:
        print_json(asdict(summary) | {"formats": report.formats} | reading.report_json(report))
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
    say(f"\nRead as: {', '.join(report.formats)}")
    if summary.models:
        say(f"Models: {', '.join(summary.models)}")
    if len(summary.models) > 1 and summary.pass_k:
        say("pass^k is the mean over these models. Read one model's logs for its own figure.")
    if summary.held_out:
        say(f"From a dev or test split, and so never mined: {summary.held_out:,}")
    if summary.unknown and not outcomes:
        say("Runs with no outcome still teach through tool errors. --outcomes FILE adds results.")
