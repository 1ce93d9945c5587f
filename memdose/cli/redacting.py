"""Redact a library again."""

from dataclasses import asdict

import typer

from memdose.cli import reading
from memdose.cli.console import ConsoleProgress, print_json, say, warn
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir

app = typer.Typer()


@app.command("redact")
def redact_library(
    redact: reading.Redact = None,
    redact_personal: reading.RedactPersonal = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Redact the stored runs and every version again, as with a new --redact pattern."""
    from memdose_distill.actions.tally import counted
    from memdose_distill.library import redact as redacting
    from memdose_distill.library.store import Store
    from memdose_distill.redaction.redact import Redactor

    redactor = Redactor(redact or (), redact_personal)
    with Store.open(library) as store:
        done = redacting.redact(store, redactor, ConsoleProgress())
    if done.guidelines:
        warn(f"These guidelines quoted a secret; edit or retire them: {', '.join(done.guidelines)}")
    if as_json:
        print_json(asdict(done))
    elif done.changed_runs or done.changed_records:
        others = counted(done.changed_records, "other record")
        say(f"Redacted {done.changed_runs:,} of {counted(done.runs, 'run')}, and {others}.")
        say("Packs and reports written earlier are not changed. Change any secret that was shared.")
        say("Next: memdose mine")
    else:
        say(f"Found nothing to redact in {counted(done.runs, 'run')}.")
