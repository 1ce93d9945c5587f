"""Write the report and the table of episodes."""

from itertools import combinations
from pathlib import Path
from typing import Annotated

import typer

from memdose.cli.console import print_json, say, warn
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir
from memdose_dosing.errors import InputError

app = typer.Typer()


@app.command()
def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")
    ] = Path("memdose-report.html"),
    csv: Annotated[
        Path | None,
        typer.Option("--csv", metavar="FILE", help="Also write the episodes, one a row."),
    ] = None,
    verdicts_csv: Annotated[
        Path | None,
        typer.Option(
            "--verdicts-csv", metavar="FILE", help="Also write the verdicts, one model a row."
        ),
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Write the verdicts, scores, costs and guidelines as one offline HTML page."""
    from memdose_distill.library.store import Store
    from memdose_eval.report.page import write_report
    from memdose_eval.report.table import SEALED_NOTE, write_csv, write_verdicts_csv

    if output.suffix.lower() == ".csv":
        raise InputError(f"--output is the HTML page. For the episodes, give --csv {output}.")
    named = {"--output": output, "--csv": csv, "--verdicts-csv": verdicts_csv}
    files = {flag: path for flag, path in named.items() if path}
    for one, other in combinations(files, 2):
        if files[one].resolve() == files[other].resolve():
            raise InputError(f"{one} and {other} are both {files[one]}. Give each its own file.")
    with Store.open(library) as store:
        for path in files.values():
            if path.resolve() == store.database.path.resolve():
                raise InputError(f"{path} is the library itself. Give another file to write.")
        write_report(store, output)
        rows, sealed = write_csv(store, csv) if csv else (0, 0)
        if verdicts_csv:
            write_verdicts_csv(store, verdicts_csv)
    if sealed:
        warn(SEALED_NOTE.format(sealed))
    if as_json:
        extra = {"verdicts_csv": str(verdicts_csv)} if verdicts_csv else {}
        print_json({"report": str(output), "csv": str(csv) if csv else None} | extra)
        return
    say(f"Wrote {output}. Open it in a browser; it needs no network.")
    if csv:
        say(f"Wrote {rows:,} episodes to {csv}.")
    if verdicts_csv:
        say(f"Wrote the verdicts to {verdicts_csv}.")
