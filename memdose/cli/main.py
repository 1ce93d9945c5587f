"""The entry point: it gathers the commands, reads `memdose.toml`, and reports failures."""

import atexit
import gc
import inspect
import json
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from memdose.cli import (
    calibration,
    coding_agents,
    experiments,
    guidelines,
    mining,
    outcomes,
    packs,
    pull,
    review,
    runs,
    start,
)
from memdose.cli.console import say, warn
from memdose.home import SETTINGS, find_library, find_settings, nearby, read_settings
from memdose_dosing.errors import InputError, MemdoseError

MAIN_COMMANDS = ("mine", "calibrate", "export")
JOBS = {
    "Get started": start.app,
    "Fetch runs": pull.app,
    "Look at runs": runs.app,
    "Fill in missing outcomes": outcomes.app,
    "Add guidelines": mining.app,
    "Read the guidelines": guidelines.app,
    "Review and change the guidelines": review.app,
    "Compare and report results": calibration.app,
    "Give guidelines to an agent": packs.app,
    "Work with a coding agent": coding_agents.app,
    "Run experiments": experiments.app,
}
"""The sections of the help, in order, after the main commands."""

_PATH_METAVARS = ("FILE", "DIR", "PATH")


def sections() -> Iterator[tuple[str, list[str]]]:
    """Yield each heading of the help, with the names of its commands."""
    yield "Main commands", list(MAIN_COMMANDS)
    for heading, job in JOBS.items():
        names = [c.name or getattr(c.callback, "__name__", "") for c in job.registered_commands]
        names += [str(group.name) for group in job.registered_groups]
        yield heading, [name for name in names if name not in MAIN_COMMANDS]


class _CommandsByJob(TyperGroup):
    """Lists the commands under the headings of `sections`, and then the options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in sections():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])
        with formatter.section("Options"):
            formatter.write_dl([option.get_help_record(ctx) for option in self.get_params(ctx)])

    def _summary(self, name: str) -> str:
        return inspect.cleandoc(self.commands[name].help or "").partition("\n\n")[0]


app = typer.Typer(
    name="memdose",
    cls=_CommandsByJob,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`memdose COMMAND --help` explains a command. --debug shows the traceback of a failure.",
)
for _job in JOBS.values():
    app.add_typer(_job)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"memdose {version('memdose')}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool,
        Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Learn guidelines from an agent's runs, measure how many each model should get, and ship them.

    A run is one recorded attempt at a task. A guideline is a short piece of advice for the agent's
    prompt. The library is the local database that holds both. A dose is how many guidelines a model
    gets: none, curated (a few for each task) or full. A pack is the file that you ship.
    """
    context.default_map = read_defaults(context.command)


def read_defaults(root: Any) -> dict[str, Any]:
    """Read `memdose.toml` into Typer's default map for the commands under `root`.

    A key is a flag without its dashes. At the top of the file it holds for every command that has
    the flag. Under `[calibrate]` it holds for that command alone. Flags and environment variables
    override the file.
    """
    found = find_settings()
    settings = read_settings(found) if found else {}
    return _defaults(root, settings, {"library": str(find_library())}, "", found or Path(SETTINGS))


def _defaults(
    command: Any, settings: dict[str, Any], inherited: dict[str, Any], where: str, file: Path
) -> dict[str, Any]:
    children = getattr(command, "commands", {})
    values = dict(inherited)
    known = _all_flags(command)
    for key, value in settings.items():
        flag = key.replace("_", "-")
        if isinstance(value, dict) and flag == "model-arg" and flag in known:
            values[flag] = [f"{name}={json.dumps(v, default=str)}" for name, v in value.items()]
        elif isinstance(value, dict):
            if key not in children:
                raise InputError(f"{nearby(file)}: [{where}{key}] is not a command.")
        elif flag in known:
            values[flag] = value
        else:
            raise InputError(
                f"{nearby(file)}: '{where}{key}' is unknown; there is no flag --{flag} here."
            )
    defaults = {
        option.name: _as_default(values[flag], option, file.parent)
        for flag, option in _flags(command).items()
        if flag in values
    }
    for name, child in children.items():
        own = settings.get(name)
        defaults[name] = _defaults(
            child, own if isinstance(own, dict) else {}, values, f"{where}{name}.", file
        )
    return defaults


def _as_default(value: Any, option: Any, folder: Path) -> Any:
    """Make a value fit its option. A path is relative to `folder`, which holds the file."""

    def resolve(item: Any) -> Any:
        if option.metavar not in _PATH_METAVARS or not isinstance(item, str) or item in ("", "-"):
            return item
        return str(nearby(folder / Path(item).expanduser()))

    if isinstance(value, list):
        return [resolve(item) for item in value]
    return [resolve(value)] if option.multiple else resolve(value)


def _flags(command: Any) -> dict[str, Any]:
    return {
        name[2:]: option for option in command.params for name in option.opts if name[:2] == "--"
    }


def _all_flags(command: Any) -> set[str]:
    children = getattr(command, "commands", {}).values()
    return set(_flags(command)).union(*map(_all_flags, children))


class _Interrupted(BaseException):
    """Raised in place of KeyboardInterrupt, on which Typer would exit without a message."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C does not wait for the clean-up
    raise _Interrupted


def main() -> None:
    """Run the command in `sys.argv`. A failure becomes one line and an exit code."""
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    if arguments[:1] == ["hook"] and {"-h", "--help"}.isdisjoint(arguments):
        return coding_agents.hook()  # Typer exits 2 on an error, which would block the agent
    debug = len(arguments) < len(sys.argv) - 1
    atexit.register(gc.freeze)  # or Python would tidy a large log, object by object, as it exits
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        app(arguments, prog_name="memdose")
    except _Interrupted:
        warn("Interrupted. Finished work is saved: run the same command again to resume.")
        sys.stdout.flush()
        os._exit(130)  # a normal exit would wait for the threads that have calls in flight
    except Exception as failure:
        if debug:
            raise
        warn(f"memdose: {_explain(failure)}")
        sys.exit(failure.exit_code if isinstance(failure, MemdoseError) else 1)


def _explain(failure: Exception) -> str:
    if isinstance(failure, MemdoseError):
        return str(failure)
    if isinstance(failure, OSError) and failure.strerror:
        return f"{failure.filename}: {failure.strerror}" if failure.filename else failure.strerror
    return f"unexpected {type(failure).__name__}: {failure}. Add --debug for the traceback."
