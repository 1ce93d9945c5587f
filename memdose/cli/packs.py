"""The commands that give guidelines to an agent: `export`, `select` and `mcp`."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from memdose.cli.console import counted, print_json, say, warn
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    LibraryDir,
    library_flag,
    option_groups,
    scope_options,
)
from memdose_dosing.errors import InputError, MemdoseError, missing_extra
from memdose_dosing.records import Scope

if TYPE_CHECKING:
    from memdose_dosing.pack import Pack

app = typer.Typer()

PackPath = Annotated[
    Path | None, Option("--pack", metavar="FILE", help="Read this pack, and not the library.")
]
ForModel = Annotated[str | None, Option("--model", help="Use this model's calibrated dose.")]
DoseName = Annotated[
    str | None,
    Option(
        "--dose",
        help="Use this dose instead: none, full, curated, or "
        "curated:core=N,top=N,budget=N,recall=turn.",
    ),
]
InProject = Annotated[
    str | None,
    Option(
        "--project",
        metavar="DIR",
        help="The agent's folder or repository. Some guidelines apply to one project only.",
    ),
]


@app.command()
@option_groups(scope=scope_options)
def export(
    context: typer.Context,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="The file or folder to write. By default, the format's usual place.",
        ),
    ] = None,
    format: Annotated[
        str,
        Option(
            "--format",
            help="pack, markdown, agents-md, claude, skill, cursor, copilot or memory-bank.",
        ),
    ] = "pack",
    model: ForModel = None,
    dose: DoseName = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and exit 1 if a file is out of date.")
    ] = False,
    fail_if_stale: Annotated[
        bool,
        Option(
            "--fail-if-stale",
            help="Write nothing, and exit 1 if the guidelines have changed since calibration.",
        ),
    ] = False,
    accept_loss: Annotated[
        bool,
        Option("--accept-loss", help="Export although a pack has a proven loss, now and later."),
    ] = False,
    project: InProject = None,
    *,
    scope: Scope,
    pack_path: PackPath = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Write the guidelines as a pack, or as files such as AGENTS.md.

    After a proven loss in production, it writes nothing until that is rolled back or accepted.
    """
    from memdose.losses import accept_losses, describe_loss, open_losses, remember_pack
    from memdose_distill.library.store import Store
    from memdose_dosing.exporters.export import export as export_pack
    from memdose_dosing.exporters.export import usual_path
    from memdose_dosing.selector import describe_dose

    pack = _pack(pack_path, library, scope)
    path = output.expanduser() if output else usual_path(format, _root(library))
    with nullcontext() if pack_path else Store.open(library) as store:
        losses = [loss for loss in open_losses(store, pack) if not loss.undone] if store else []
        if losses and not accept_loss:
            told = "\n".join(describe_loss(loss, library_flag(context, library)) for loss in losses)
            raise MemdoseError(f"Nothing was exported. {told}")
        done = export_pack(
            pack, format, path, model, dose, check, project=project, fail_if_stale=fail_if_stale
        )
        if store and not check:
            remember_pack(store, pack)
            if losses:
                accept_losses(store, losses)
    if as_json:
        print_json({"format": format} | asdict(done))
    elif not (check and done.changed):
        where = done.files[0] + (f" and {len(done.files) - 1} more" if done.files[1:] else "")
        topics = f", {done.on_demand:,} of them in topic files" if done.on_demand else ""
        state = "Wrote" if done.changed else "Up to date:"
        say(f"{state} {where}, with {counted(done.guidelines, 'guideline')}{topics}.")
        if done.already_there:
            repeated = counted(len(done.already_there), "guideline")
            say(f"Not repeated: {repeated} that your own text has.")
        for name in [p.model for p in pack.prescriptions] if format == "pack" else []:
            say(describe_dose(pack.resolve(name, None), name))
    if format != "pack":
        (warn if as_json else say)(describe_dose(pack.resolve(model, dose), model))
    elif model or dose or project:
        warn("A pack serves every model and project: --model, --dose and --project change nothing.")
    for warning in done.warnings:
        warn(warning)
    if check and done.changed:
        raise MemdoseError(f"Out of date: {', '.join(done.changed)}. Export again without --check.")


@app.command()
def select(
    task: Annotated[str, Argument(metavar="TASK", help="What the agent is asked to do.")],
    model: ForModel = None,
    dose: DoseName = None,
    error: Annotated[
        str | None, Option("--error", help="The latest tool error, to search for as well.")
    ] = None,
    tools: Annotated[
        list[str] | None,
        Option("--tool", help="A tool that the agent has. Advice about others is left out."),
    ] = None,
    project: InProject = None,
    pack_path: PackPath = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Show what a model would be given for a task."""
    from memdose_dosing.exporters.export import other_projects_warning
    from memdose_dosing.scope import named_project, project_at
    from memdose_dosing.selector import describe_dose

    pack = _pack(pack_path, library, Scope())
    known = pack.projects
    place = named_project(project, known) or project_at(Path(), known)
    resolved = pack.resolve(model, dose, place, tools or None)
    warnings = [*resolved.warnings, *other_projects_warning(pack, resolved)]
    chosen = pack.selector(resolved).for_task(task, error)
    if as_json:
        fields = ("dose", "calibrated", "stale", "core", "retrieved", "text", "tokens")
        print_json({name: getattr(chosen, name) for name in fields} | {"warnings": warnings})
    else:
        if chosen.text:
            say(chosen.text)
        examples = len(resolved.examples.intersection(chosen.retrieved))
        warn(
            f"{describe_dose(resolved, model)} Of {counted(len(pack.guidelines), 'guideline')}, "
            f"{len(chosen.core):,} in the core (those that every task gets) and "
            f"{len(chosen.retrieved) - examples} retrieved, "
            + (f"with {counted(examples, 'worked example')}, " if examples else "")
            + f"about {chosen.tokens:,} tokens."
        )
    for warning in warnings:
        warn(warning)


@app.command()
def mcp(
    pack_path: PackPath = None,
    model: Annotated[
        str | None, Option("--model", help="The model to assume when a call names none.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
) -> None:
    """Serve guidelines and record runs, as an MCP server on stdio."""
    from importlib.util import find_spec

    if not find_spec("mcp"):
        raise missing_extra("mcp", "The MCP server")
    from memdose.integrations.mcp_server import serve

    serve(library, pack_path, model)


def _pack(path: Path | None, library: Path, scope: Scope) -> "Pack":
    if path:
        from memdose_dosing.pack_file import read_pack

        if scope != Scope():
            raise InputError("The --from-* flags narrow a library. Leave them or --pack out.")
        return read_pack(path)
    from memdose_distill.library.importing import follow_repositories
    from memdose_distill.library.packing import pack_library
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        follow_repositories(store)
        return pack_library(store, scope)


def _root(library: Path) -> Path:
    """Find the project's top folder, if the command was run in one of its subfolders."""
    top = library.resolve().parent
    above = library.name == DEFAULT_LIBRARY.name and top in Path.cwd().parents
    return top if above and top != Path.home() else Path()
