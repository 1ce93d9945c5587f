"""The commands for coding agents: `install`, `suggest`, `hook` and `handoff`."""

import math
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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

if TYPE_CHECKING:
    from memdose_distill.library.store import Store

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
    coding agent read them and write the guidelines. It calls no model and changes no guideline.
    """
    from memdose_distill.library.caches import cached_embedder
    from memdose_distill.library.store import Store
    from memdose_distill.miners.people.limits import MOMENTS_SHOWN
    from memdose_distill.miners.people.moments import find_moments, format_moment

    with Store.open(library) as store:
        first_day = since.date().isoformat() if since else ""
        runs = (run for run in store.runs(store.minable()) if (run.time or first_day) >= first_day)
        moments = find_moments(runs, cached_embedder(store), _decided_steps(store))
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


def _decided_steps(store: "Store") -> set[tuple[str, int]]:
    """Collect the steps that a guideline cites, unless it still waits for review."""
    snapshot = store.snapshot()
    return {
        (citation.run, step)
        for record in snapshot.entries.values()
        if record.guideline and record.guideline.status != "candidate"
        for source in (record.decision, *snapshot.lessons_of(record))
        for citation in source.citations
        for step in citation.steps
    }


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
