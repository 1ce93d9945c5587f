"""The commands for coding agents: `install`, `hook` and `handoff`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from memdose.cli import options
from memdose.cli.console import print_json, read_report_json, say, warn, warn_about_reading
from memdose.cli.mining import exit_if_teacher_failed, optional_teacher
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    LibraryDir,
    SettingsFor,
    model_options,
    option_groups,
)
from memdose.home import find_library, find_project, nearby
from memdose_dosing.errors import InputError

app = typer.Typer()


@app.command()
def install(
    context: typer.Context,
    agent: Annotated[Literal["claude-code"], Argument(help="The coding agent.")],
    project: Annotated[
        Path | None, Option(metavar="DIR", help="The project, if not this one.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Take the hooks out again.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Add hooks that record a coding agent's work and advise it.

    The hooks apply to one project, and --undo takes them out.
    """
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
            f"Added memdose's hooks to {file}, which you should not commit.",
            f"Claude Code's conversations there now go into the library in {nearby(library)}.",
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
        str | None, Option("--dose", help="Use this dose, as for `memdose select`.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Answer one hook event. The coding agent runs this, not you.

    It reads the event from standard input, and always exits 0.
    """
    from memdose.integrations.claude_code.hook import main

    main(sys.argv[1:])  # it reads its flags itself, so that a wrong one is only a logged fault


@app.command()
@option_groups(settings_for=model_options)
def handoff(
    path: Annotated[str, Argument(metavar="PATH", help="A log; - is standard input.")],
    settings_for: SettingsFor,
    tokens: Annotated[int, Option("--tokens", min=1, help="The most tokens to print.")] = 2000,
    run: Annotated[
        str | None, Option("--run", metavar="ID", help="One of several runs, by id or task.")
    ] = None,
    format: options.LogFormat = None,
    redact: options.Redact = None,
    redact_personal: options.RedactPersonal = False,
    model: options.TeacherName = None,
    budget: options.BudgetUsd = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Summarise a run, so that another agent can continue it.

    It needs no library.
    """
    from memdose_distill.readers.options import ReadReport
    from memdose_distill.readers.read import read_runs
    from memdose_distill.session.handoff import choose_run, write_briefing

    report = ReadReport()
    how = options.log_options(format, redact=redact, redact_personal=redact_personal)
    chosen, count = choose_run(read_runs([path], how, report), run)
    warn_about_reading(report)
    if count > 1:
        warn(f"This is the last of {count:,} runs, {chosen.id}. Choose another with --run.")
    with optional_teacher(model, settings_for, budget) as teacher:
        briefing = write_briefing(chosen, tokens, teacher)
    if as_json:
        result = {"text": briefing.text, "tokens": briefing.tokens, "left_out": briefing.left_out}
        print_json({**result, "run": chosen.id, **read_report_json(report)})
    else:
        say(briefing.text)
    exit_if_teacher_failed(teacher)
