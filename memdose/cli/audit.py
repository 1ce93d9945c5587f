"""Read the library and its history."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, get_args

import typer

from memdose.cli import options
from memdose.cli.console import print_json, say, table
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Kind, Status

app = typer.Typer()

GuidelineId = Annotated[str, typer.Argument(metavar="ID", help="A guideline's id, or its start.")]


@app.command("list")
def list_(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORD...]", help="Only guidelines that have all these words."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Add the candidate, superseded and retired ones.")
    ] = False,
    tool: Annotated[list[str] | None, typer.Option(help="Only those about this tool.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help=", ".join(get_args(Kind)) + ".")] = None,
    status: Annotated[
        list[str] | None, typer.Option(help=", ".join(get_args(Status)) + ".")
    ] = None,
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Only those at least this confident.")
    ] = 0.0,
    stale: Annotated[
        bool, typer.Option("--stale", help="Only those that later runs put in doubt.")
    ] = False,
    from_agent: options.FromAgent = None,
    from_env: options.FromEnv = None,
    from_model: options.FromModel = None,
    at: Annotated[
        str | None, typer.Option(metavar="VERSION", help="As of an earlier version.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """List the deliverable guidelines, the most confident first."""
    from memdose.cli.guideline_output import TERMS, describe, guideline_json
    from memdose_distill.actions.filters import Filter
    from memdose_distill.actions.init import check_sources
    from memdose_distill.actions.tally import counted
    from memdose_distill.library.store import Store

    kinds = [name.replace("optimization", "optimisation") for name in kind or ()]
    wanted = Filter(
        everything=everything,
        statuses=_among("--status", status or [], get_args(Status)),
        kinds=_among("--kind", kinds, get_args(Kind)),
        tools=tuple(tool or ()),
        scope=options.scope(from_agent, from_env, from_model),
        min_confidence=min_confidence,
        words=tuple(words or ()),
        stale=stale,
    )
    with Store.open(library) as store:
        check_sources(store)
        guidelines = store.guidelines(None if at is None else version_number(at))
    shown = [guideline for guideline in guidelines if wanted.allows(guideline)]
    if as_json:
        print_json([guideline_json(guideline) for guideline in shown])
        return
    for guideline in shown:
        say(describe(guideline) + "\n")
    if shown:
        say(TERMS)
    hidden = 0 if everything or status else sum(not g.deliverable for g in guidelines)
    say(
        (f"{len(shown):,} of " if len(shown) < len(guidelines) else "")
        + f"{counted(len(guidelines), 'guideline')}."
        + (f" --all adds those that are not delivered ({hidden:,})." if hidden else "")
        + (" `memdose why ID` shows the evidence." if shown else "")
    )


def _among(flag: str, values: list[str], allowed: tuple[str, ...]) -> tuple[str, ...]:
    for value in values:
        if value not in allowed:
            raise InputError(f"{flag} {value}: choose from {', '.join(allowed)}.")
    return tuple(values)


def version_number(text: str) -> int:
    if not (digits := text.removeprefix("v")).isdecimal():
        raise InputError(f"{text!r} is not a version's number. `memdose log` lists them.")
    return int(digits)


@app.command()
def why(
    id: GuidelineId,
    everything: Annotated[
        bool, typer.Option("--all", help="Quote every run and lesson, unshortened.")
    ] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Show a guideline with its evidence, its confidence's working and its history."""
    from memdose.cli.guideline_output import explanation_json, explanation_text
    from memdose_distill.actions.explain import explain
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        explanation = explain(store, id, None if everything else 5)
    if as_json:
        print_json(explanation_json(explanation))
    else:
        say(explanation_text(explanation, whole=everything))


@app.command()
def log(
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, help="Only the newest few.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """List the library's versions with their causes, newest first."""
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        versions = store.log()[:limit]
    if as_json:
        print_json([asdict(version) for version in versions])
    elif versions:
        rows = [(each.version, each.time, " ".join(each.cause.split())) for each in versions]
        say(table(("version", "time", "cause"), rows, text_columns=3))
    else:
        say("No versions yet: nothing has been mined or imported.")


@app.command()
def diff(
    a: Annotated[
        str | None, typer.Argument(help="A version or a pack file.  [default: the one before B]")
    ] = None,
    b: Annotated[
        str | None, typer.Argument(help="Another of the same.  [default: the latest version]")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Show what changed between two versions, or between two packs."""
    from memdose_distill.actions.history import diff_versions
    from memdose_distill.library.store import Store
    from memdose_dosing.packs.diff import describe_changes, diff_packs
    from memdose_dosing.packs.file import load_pack

    if all(side is None or side.removeprefix("v").isdecimal() for side in (a, b)):
        with Store.open(library) as store:
            after = store.version if b is None else version_number(b)
            before = max(after - 1, 0) if a is None else version_number(a)
            changes = diff_versions(store, before, after)
    elif a and b and not any(side.isdecimal() and not Path(side).exists() for side in (a, b)):
        changes = diff_packs(load_pack(a), load_pack(b))
    else:
        raise InputError("Give two versions from `memdose log`, or two pack files.")
    if as_json:
        print_json([asdict(change) for change in changes])
    else:
        say(describe_changes(changes))
