"""The entry point: gathers the commands, and turns failures into one line and an exit code."""

import atexit
import gc
import os
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

from memdose.cli import (
    ablation,
    appworld,
    audit,
    bfcl,
    calibration,
    daily,
    decisions,
    demo,
    episodes,
    failures,
    learning,
    memory,
    mining,
    packs,
    redacting,
    reporting,
    runs,
)
from memdose.cli.config import read_defaults
from memdose.cli.console import say, warn
from memdose_dosing.errors import MemdoseError

app = typer.Typer(
    name="memdose",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Add --debug to any command to see the traceback of a failure.",
)
for _group in (
    *(demo, daily, runs, mining, failures, audit, decisions, redacting),
    *(episodes, learning, calibration, ablation, reporting, packs, memory),
):
    app.add_typer(_group.app)
app.add_typer(appworld.app, name="appworld", help="Set up AppWorld.", no_args_is_help=True)
app.add_typer(bfcl.app, name="bfcl", help="Set up BFCL.", no_args_is_help=True)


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
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Mine guidelines from an agent's runs, calibrate the dose for each model, and export them."""
    context.default_map = read_defaults(context.command)


class _Interrupted(BaseException):
    """Stands in for KeyboardInterrupt, which Typer would swallow without a word."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C does not wait for the clean-up
    raise _Interrupted


def main() -> None:
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    if arguments[:1] == ["hook"] and {"-h", "--help"}.isdisjoint(arguments):
        return daily.hook()  # past Typer and the settings, whose errors exit 2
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
