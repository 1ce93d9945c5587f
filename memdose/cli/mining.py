"""Add to the library: mine runs, or import guidelines written elsewhere."""

from contextlib import ExitStack
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memdose.cli import options, reading
from memdose.cli.console import ConsoleProgress, print_json, say, warn
from memdose_distill.readers.options import ReadReport

if TYPE_CHECKING:
    from memdose_distill.actions.mine import Mined

app = typer.Typer()


@app.command()
def mine(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help=reading.PATHS_HELP)
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", help=f"Let a model mine too. {options.MODEL_HELP}")
    ] = None,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    api_base: options.ApiBase = None,
    price: options.Prices = None,
    context: options.ContextWindow = None,
    concurrency: options.Concurrency = 8,
    request_timeout: options.RequestTimeout = 300.0,
    model_args: options.ModelArgs = None,
    reply_tokens: options.ReplyTokens = None,
    program: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A DSPy program for --model to run, saved as JSON."),
    ] = None,
    logs: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Logs to follow: only what is new in them is read."),
    ] = None,
    format: reading.LogFormat = None,
    outcomes: reading.OutcomesFile = None,
    score: reading.ScoreName = None,
    threshold: reading.Threshold = None,
    strict: reading.Strict = False,
    redact: reading.Redact = None,
    redact_personal: reading.RedactPersonal = False,
    trust_users: reading.TrustUsers = False,
    split: reading.RunSplit = None,
    agent: reading.RunAgent = None,
    run_env: reading.RunEnvironment = None,
    run_model: reading.RunModel = None,
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Store runs, mine what is new, and consolidate it into guidelines.

    Without a path, mines what was recorded or launched since the last time, and what is new in
    the --logs, which memdose.toml can name.
    """
    from memdose.cli import mining_output
    from memdose.library import describe_paths, open_teacher
    from memdose_distill.actions import mine as mining
    from memdose_distill.actions.gather import gather
    from memdose_distill.library.rehearsal import rehearsal
    from memdose_distill.library.runs import StoredMarks
    from memdose_distill.library.store import Store
    from memdose_distill.miners.llm.mine import load_program
    from memdose_distill.readers.read import read_runs

    progress = ConsoleProgress()
    report = ReadReport(progress=progress)
    labels = (split, agent, run_env, run_model)
    how = reading.read_options(
        format, outcomes, score, threshold, strict, redact, redact_personal, *labels, trust_users
    )
    settings, saved = None, load_program(model, program)
    if model:
        settings = options.model_settings(
            model, api_base, price, context, concurrency, request_timeout, model_args, reply_tokens
        )
    with ExitStack() as stack:
        gateway = (
            stack.enter_context(open_teacher(settings, budget, progress)) if settings else None
        )
        opener = rehearsal if dry_run else Store.open
        opened = cache(lambda: stack.enter_context(opener(library, bool(paths or logs))))
        runs = read_runs(paths or [], how, report, StoredMarks(lambda: opened().database))
        # The first run is read at once, so that a wrong path leaves no empty library behind.
        runs = chain(list(islice(runs, 1)), runs) if paths else iter(())
        store = opened()
        gather(store, None if paths else logs or [], how, report)
        mined = mining.mine(
            store,
            runs,
            None if dry_run else gateway,
            progress,
            redacted=True,
            cause=describe_paths(paths or []),
            program=saved,
        )
        estimate = mining.estimate(store, gateway, progress, saved) if dry_run and gateway else None
    reading.warn_about(report)
    if as_json:
        print_json(mining_output.as_json(mined, dry_run, estimate) | reading.report_json(report))
    else:
        say(mining_output.as_text(mined, dry_run, estimate))
    _exit_if_failed(mined)


def _exit_if_failed(mined: "Mined") -> None:
    if not mined.failed:
        return
    places: dict[str, list[str]] = {}
    for where, why in mined.failed:
        places.setdefault(why, []).append(where)
    for why, (first, *others) in islice(places.items(), 10):
        warn(f"Failed: {first}{f' and {len(others):,} more' if others else ''}: {why}")
    warn("Mining is incomplete. Finished work is saved: run the same command again to resume.")
    raise typer.Exit(1)


@app.command("import")
def import_(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="Markdown or plain lists, ACE or altk-evolve files, or packs; or folders of them.",
        ),
    ],
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Take in guidelines written elsewhere, merging repeats and linking conflicts."""
    from memdose.cli.mining_output import tally_json, tally_lines
    from memdose_distill.actions.importing import import_lessons
    from memdose_distill.actions.tally import counted
    from memdose_distill.importers.read import read_guidelines
    from memdose_distill.library.store import Store

    imported = read_guidelines(paths, library)
    with Store.open(library, create=True) as store:
        tally = import_lessons(store, imported.lessons, ConsoleProgress())
    report = ReadReport(skipped=imported.skipped)
    reading.warn_about(report)
    read = len(imported.lessons)
    if as_json:
        skipped = reading.report_json(report)["skipped"]
        print_json({"read": read, **tally_json(tally), "skipped": skipped})
        return
    repeats = read - tally.added
    line = f"Read {counted(read, 'guideline')}"
    say(f"{line}, of which {repeats:,} only repeated another." if repeats else f"{line}.")
    say("\n".join(tally_lines(tally)))
