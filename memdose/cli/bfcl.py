"""Set up BFCL."""

import typer

from memdose.cli.console import ConsoleProgress, print_json, say
from memdose.cli.options import AsJson

app = typer.Typer()


@app.command()
def setup(as_json: AsJson = False) -> None:
    """Install BFCL's tasks, services and checker in an environment of their own."""
    from memdose_eval.environments.bfcl import engine
    from memdose_eval.environments.bfcl.dataset import SPLITS, read_cases

    engine.setup(ConsoleProgress())
    sizes = {split: len(read_cases(split)) for split in SPLITS}
    if as_json:
        print_json({"bfcl": {"root": str(engine.home()), "tasks": sizes}})
    else:
        listed = ", ".join(f"{size} {split}" for split, size in sizes.items())
        say(f"--env bfcl is ready, with {listed} tasks, in {engine.home()}")
