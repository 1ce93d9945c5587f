"""Day to day: where things stand, and Claude Code's hooks."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memdose.cli.console import print_json, say
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir
from memdose.home import find_library, find_project, nearby
from memdose_dosing.errors import InputError, MemdoseError

if TYPE_CHECKING:
    from memdose.integrations.claude_code.state import Fault
    from memdose.status import Status

app = typer.Typer()

_FAULTS_SHOWN = 5


@app.command()
def status(
    context: typer.Context, library: LibraryDir = DEFAULT_LIBRARY, as_json: AsJson = False
) -> None:
    """Say where the library stands, and what to run next."""
    from memdose.integrations.claude_code.settings import is_installed
    from memdose.integrations.claude_code.state import recent_faults
    from memdose.status import Status, next_step, read_status
    from memdose_distill.library.database import FILE

    library = library.expanduser()
    logs = (context.find_root().default_map or {})["mine"].get("logs", [])
    hooked, faults = is_installed(find_project(Path.cwd())), recent_faults(library)
    hooks = {"hooks_installed": hooked, "hook_faults": [asdict(fault) for fault in faults]}
    exists = library.is_file() or (library / FILE).exists()
    try:
        found = read_status(library, logs) if exists else Status()
    except MemdoseError as failure:  # the hooks' faults matter most when the library is unwell
        if as_json:
            print_json(dict.fromkeys(asdict(Status())) | hooks | {"problem": str(failure)})
        elif faults:
            say("\n".join(_fault_lines(faults)))
        raise
    command, why = next_step(found, hooked)
    if logs and not exists:
        command, why = "memdose mine", "reads the logs that memdose.toml names"
    if as_json:
        print_json({"library": str(library), **asdict(found), **hooks, "next": command})
        return
    say("\n".join(_status_lines(found, library)) if exists else f"No library in {library} yet.")
    for line in _fault_lines(faults):
        say(line)
    say(f"Next: `{command}` {why}." if command else f"Nothing to run: {why}.")


def _status_lines(found: "Status", library: Path) -> Iterator[str]:
    from memdose_distill.actions.tally import counted
    from memdose_eval.comparison.live import live_sentence

    yield f"Library {library}, version {found.version}"
    held_out = f", {found.held_out:,} held out" if found.held_out else ""
    unread = f"; {counted(found.unread_logs, 'log file')} to read" if found.unread_logs else ""
    yield f"Runs: {found.runs:,}, of which {found.unmined:,} not yet mined{held_out}{unread}"
    review = f"; {found.to_review:,} to review" if found.to_review else ""
    core = f", {found.core:,} in the core (which every task gets)" if found.guidelines else ""
    yield f"Guidelines: {found.guidelines:,} to deliver{core}{review}"
    for model, dose in found.doses.items():
        stale = ", but stale: it was measured on other guidelines" if model in found.stale else ""
        yield f"Calibrated for {model}: {dose}{stale}"
    for model, live in found.live.items():
        yield f"Live, {model or 'model not named'}: {live_sentence(live)}"
        yield from (f"  {warning}" for warning in live.warnings)


def _fault_lines(faults: Sequence["Fault"]) -> Iterator[str]:
    if faults:
        yield f"Faults of Claude Code's hooks in the last week: {len(faults):,}"
    latest = {fault.message: fault for fault in faults}
    for fault in sorted(latest.values(), key=lambda fault: fault.time)[-_FAULTS_SHOWN:]:
        yield f"  {fault.time} {fault.event}: {fault.message}"


@app.command()
def install(
    context: typer.Context,
    agent: Annotated[Literal["claude-code"], typer.Argument(help="The coding agent.")],
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The project, if not this one.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the hooks out again.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Have Claude Code learn from its conversations in a project, and be advised as it works."""
    from memdose.integrations.claude_code import settings
    from memdose.integrations.claude_code.learning import embed
    from memdose_distill.library.store import Store

    folder = project.expanduser().resolve() if project else find_project(Path.cwd())
    if not folder.is_dir():
        raise InputError(f"--project {project}: there is no such folder.")
    source = context.get_parameter_source("library")
    named = source is not None and source.name in ("COMMANDLINE", "ENVIRONMENT")
    library = library.expanduser().resolve() if named else find_library(folder)
    file = nearby(folder / settings.FILE)
    if undo:
        changed = settings.uninstall(folder)
        lines = [f"Took memdose's hooks out of {file}. The library is kept."]
    else:
        with Store.open(library, create=True) as store:
            changed = settings.install(folder, library if named else None)
            embed(store)
        lines = [
            f"Added memdose's hooks to {file}, which is not for committing.",
            f"Claude Code's conversations there now teach the library in {nearby(library)}.",
            "`memdose status` shows how it goes, and --undo takes the hooks out.",
        ]
    if as_json:
        print_json({"changed": changed, "settings": str(file), "library": str(library)})
    elif changed:
        say("\n".join(lines))
    else:
        say(f"{file} {'has none of' if undo else 'already has'} memdose's hooks.")


@app.command()
def hook(
    dose: Annotated[
        str | None, typer.Option("--dose", help="Override the prescription, as for `select`.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Answer one Claude Code hook event from standard input. It always exits 0."""
    from memdose.integrations.claude_code.hook import main

    main(sys.argv[1:])  # it reads its flags itself, so that a wrong one is only a logged fault
