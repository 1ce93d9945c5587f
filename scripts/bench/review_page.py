"""What each view of `memdose ui` costs in a large library, against a small one.

The runs are copies of the sample runs, each under its own task id.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path

from werkzeug.test import Client

from memdose.cli.console import table
from memdose.ui.server import create_app
from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.read import read_runs

SMALL = 1000


def copies(count):
    sample = str(files("memdose_data") / "sample-runs.jsonl")
    runs = list(read_runs([sample], ReadOptions(), ReadReport()))
    for number, run in enumerate(islice(cycle(runs), count)):
        yield replace(run, id=f"copy-{number}", task_id=f"t{number}", scenario=f"t{number}")


def seconds_by_view(size, folder):
    with Store.open(folder, create=True) as store:
        if not store.version:
            mine(store, copies(size), redacted=True)
        client, id = Client(create_app(store, "t")), store.guidelines()[0].id
        views = {
            "first page of all": ("", None),
            "review": ("", None),
            "runs, first page": ("runs", None),
            "runs, last page": (f"runs?page={size // 50}", None),
            "failed runs": ("runs?outcome=fail&page=3", None),
            "search the runs": ("runs?q=gift", None),
            "label, and next run": ("label/fail?at=0", {"id": "copy-0"}),
            "remove the label": ("label/none?at=0", {"id": "copy-0"}),
            "guidelines": ("guidelines", None),
            "one guideline": (f"guidelines/{id}", None),
            "failures, first time": ("failures", None),
            "failures": ("failures", None),
            "results": ("results", None),
            "retire": ("retire", {"id": id, "seen": store.version}),
            "restore": ("restore", {"id": id, "seen": store.version}),
        }
        return {name: seconds(client, *request) for name, request in views.items()}


def seconds(client, path, form):
    start = time.process_time()
    answer = client.open(
        f"/t/{path}",
        method="POST" if form else "GET",
        data=form,
        headers={"Origin": "http://localhost"},
        follow_redirects=True,
    )
    assert answer.status_code == 200, (path, answer.text)
    return time.process_time() - start


def main(size, folder):
    small, large = (seconds_by_view(each, folder / str(each)) for each in (SMALL, size))
    rows = [(n, f"{small[n]:.3f}", f"{large[n]:.3f}", f"{large[n] / small[n]:.0f}") for n in small]
    print(table(("CPU seconds", f"{SMALL:,} runs", f"{size:,} runs", "ratio"), rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument(
        "--keep", type=Path, help="A folder that keeps the libraries for next time."
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.runs, given.keep or Path(scratch))
