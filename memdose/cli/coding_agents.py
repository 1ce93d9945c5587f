"""The commands for coding agents: `install`, `suggest`, `hook` and `handoff`."""

import math
import sys
from dataclasses import asdict
from datetime import datetime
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
from memdose.home import find_library, nearby
from memdose_dosing.errors import InputError

app = typer.Typer()


@app.command()
def install(
    context: typer.Context,
    agent: Annotated[
        Literal["claude-code", "codex", "copilot"], Argument(help="The coding agent.")
    ],
    project: Annotated[
        Path | None, Option(metavar="DIR", help="The project, if not this one.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Take the hooks and the skill out.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Add hooks that record, advise and check a coding agent.

    The hooks and the /memdose skill apply to one project, and --undo takes them out.
    """
    from memdose.integrations.coding_agents import install as hooks
    from memdose.integrations.coding_agents.agents import AGENTS
    from memdose.integrations.coding_agents.learning import embed
    from memdose.integrations.coding_agents.state import project_root
    from memdose_distill.library.store import Store

    chosen = AGENTS[agent]
    folder = (
        project.expanduser().resolve() if project else hooks.default_project(chosen, Path.cwd())
    )
    if not folder.is_dir():
        raise InputError(f"--project {project}: there is no such folder.")
    source = context.get_parameter_source("library")
    named = source is not None and source.name in ("COMMANDLINE", "ENVIRONMENT")
    if named:
        library = library.expanduser().resolve()
    else:
        library = find_library(folder, default=project_root(folder))
    file, steps = nearby(folder / chosen.settings_file), []
    if undo:
        changed = hooks.uninstall(chosen, folder)
        lines = [f"Took memdose's hooks out of {file}, and its skill. The library is kept."]
    else:
        with Store.open(library, create=True) as store:
            done = hooks.install(chosen, folder, library, name_library=named)
            embed(store)
        changed, steps = done.changed, done.user_steps
        lines = [
            f"Added memdose's hooks to {file}, and its skill to {chosen.skills_folder}.",
            f"{chosen.title}'s conversations here now go into the library in {nearby(library)}.",
            "`memdose status` shows how it goes, and --undo takes the hooks out.",
        ]
    if as_json:
        paths = {"settings": str(file), "library": str(library)}
        print_json({"changed": changed, **paths, "user_steps": steps})
        return
    if not changed:
        lines = [f"{file} {'has none of' if undo else 'already has'} memdose's hooks."]
    say("\n".join([*lines, *(f"Your step: {step}" for step in steps)]))


@app.command()
def suggest(
    page: Annotated[int, Option(min=1, help="Which page to show. The first has the best.")] = 1,
    since: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], metavar="DATE", help="Only conversations from this day on."),
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Show the moments in your conversations that may hold a lesson.

    Each has its context, and a RUN:STEP for `memdose add --cite`. The /memdose skill has your
    coding agent read them and write the guidelines. This command calls no model and changes no
    guideline.
    """
    from memdose_distill.library import mining
    from memdose_distill.library.store import Store
    from memdose_distill.miners.people.limits import MOMENTS_SHOWN
    from memdose_distill.miners.people.moments import format_moment

    with Store.open(library) as store:
        moments = mining.suggest(store, since.date().isoformat() if since else "")
    pages = math.ceil(len(moments) / MOMENTS_SHOWN)
    shown = moments[(page - 1) * MOMENTS_SHOWN : page * MOMENTS_SHOWN]
    if as_json:
        print_json({"moments": list(map(asdict, shown)), "page": page, "pages": pages})
    elif not moments:
        say(
            "No moment to suggest. Moments come from your own conversations: a coding agent's "
            "logs, or logs that were mined with --trust-users."
        )
    elif not shown:
        say(f"There is no page {page}. The last is page {pages}.")
    else:
        say("\n\n".join(map(format_moment, shown)))
        more = f" Next: memdose suggest --page {page + 1}" if page < pages else ""
        say(f"\nPage {page} of {pages}.{more}")


@app.command()
def hook(
    agent: Annotated[
        str, Option(metavar="NAME", help="The coding agent, as for `memdose install`.")
    ] = "claude-code",
    event: Annotated[
        str | None, Option(metavar="NAME", help="The event, if the input does not name it.")
    ] = None,
    dose: Annotated[
        str | None, Option("--dose", help="Use this dose, as for `memdose select`.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Answer one hook event. The coding agent runs this, not you.

    It reads the event from standard input, and always exits 0.
    """
    from memdose.integrations.coding_agents.hook import main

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
