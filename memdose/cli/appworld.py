"""Set up AppWorld."""

from typing import Annotated

import typer

from memdose.cli.console import ConsoleProgress, print_json, say
from memdose.cli.options import AsJson

app = typer.Typer()


@app.command()
def setup(
    official: Annotated[
        bool,
        typer.Option(
            "--official",
            help="Also download the official tasks, unless APPWORLD_ROOT points at a copy.",
        ),
    ] = False,
    python: Annotated[
        str | None,
        typer.Option("--python", metavar="PATH", help="The Python 3.11 to install AppWorld with."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Install AppWorld in an environment of its own, and build the practice set."""
    from memdose_eval.environments.appworld import install
    from memdose_eval.environments.appworld.dataset import open_dataset

    install.setup(official, ConsoleProgress(), python)
    ready = {}
    for name in ("practice", "appworld") if official else ("practice",):
        dataset = open_dataset(name)
        sizes = {split: len(dataset.tasks(split)) for split in dataset.splits}
        ready[name] = {"root": str(dataset.root), "tasks": sizes}
        if not as_json:
            listed = ", ".join(f"{size} {split}" for split, size in sizes.items())
            say(f"--env {name} is ready, with {listed} tasks, in {dataset.root}")
    if as_json:
        print_json(ready)
