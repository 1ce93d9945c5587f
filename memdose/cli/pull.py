"""The command that fetches runs from a trace store: `pull`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from memdose.cli import options
from memdose.cli.console import (
    ConsoleProgress,
    counted,
    print_json,
    read_report_json,
    say,
    warn_about_reading,
)
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir
from memdose.home import redaction
from memdose_dosing.errors import InputError

app = typer.Typer()


@app.command()
def pull(
    name: Annotated[
        Literal["phoenix", "langfuse", "langsmith"],
        Argument(metavar="STORE", help="phoenix, langfuse or langsmith."),
    ],
    project: Annotated[
        str | None, Option("--project", metavar="NAME", help="The Phoenix or LangSmith project.")
    ] = None,
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="The server, if no environment variable names it."),
    ] = None,
    since: Annotated[
        str | None,
        Option("--since", metavar="DATE", help="How far back to go, in UTC.  [default: 30 days]"),
    ] = None,
    again: Annotated[
        bool, Option("--again", help="Fetch everything since --since, and not only what is new.")
    ] = False,
    score: Annotated[
        str | None, Option("--score", metavar="NAME", help="Which score says whether a run passed.")
    ] = None,
    threshold: options.Threshold = None,
    strict: options.Strict = False,
    redact: options.Redact = None,
    redact_personal: options.RedactPersonal = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Fetch new traces and scores from a trace store.

    The traces of one session become one run, and a score becomes its outcome, even if it comes
    days later. Keys are read from PHOENIX_API_KEY, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, or
    LANGSMITH_API_KEY, and are never stored. Run `memdose mine` next.
    """
    from memdose.integrations.trace_stores import pull as pulling
    from memdose_distill.library.store import Store
    from memdose_distill.readers.options import ReadOptions, ReadReport

    patterns, personal = redaction(Path.cwd())  # what `mine` hides is never stored
    how = ReadOptions(
        score=score,
        threshold=threshold,
        strict=strict,
        redact=tuple(dict.fromkeys((*patterns, *(redact or ())))),
        redact_personal=personal or redact_personal,
    )
    start, report = _unix_time(since) if since else None, ReadReport(progress=ConsoleProgress())
    with (
        closing(pulling.connect(name, url, project)) as source,
        Store.open(library, create=True) as store,
    ):
        done = pulling.pull(store, source, how, report, start, again)
    warn_about_reading(report)
    counts = {
        "runs": len(done.new),
        "updated": len(done.grown),
        "outcomes": len(done.scored),
        "unfinished": len(done.unfinished),
        "forgotten": len(done.forgotten),
    }
    if as_json:
        print_json(counts | read_report_json(report))
        return
    if done.new or done.grown or done.scored:
        say(
            f"{source.label}: {counted(len(done.new), 'new run')}, {len(done.grown):,} updated, "
            f"{counted(len(done.scored), 'new outcome')}. Next: `memdose mine`."
        )
    else:
        say(f"{source.label}: nothing new.")
    if done.unfinished:
        say(f"Still running, and left for the next pull: {counted(len(done.unfinished), 'trace')}.")
    if done.forgotten:
        say(f"Left out: {counted(len(done.forgotten), 'run')} that `memdose forget` removed.")


def _unix_time(text: str) -> float:
    from datetime import UTC, datetime

    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"--since {text}: give a date, such as 2026-03-01.") from None
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    if moment > datetime.now(UTC):
        raise InputError(f"--since {text} is in the future.")
    return moment.timestamp()
