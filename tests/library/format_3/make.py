"""Write `library.db` beside this file: `python -m tests.library.format_3.make`.

The file stands for the libraries that users have. Once format 3 is released, never write it again.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import memdose
from memdose_distill.library import decisions
from memdose_distill.library.forget import forget
from memdose_distill.library.history import rollback
from memdose_distill.library.mining import mine
from memdose_distill.library.outcomes import label
from memdose_distill.library.store import Store
from memdose_dosing.checks import Check
from tests.support.library import locker_run, seat_run, take_in

MIDDLE_SEAT = {"before": "book_seat", "if": [{"arg": "seat", "matches": "^middle$"}]}


def fill(store):
    seats = [seat_run(f"seat-{n}", run_id=f"seat-{n}", project="shop") for n in range(4)]
    mine(store, [*seats, replace(seat_run("exam", run_id="exam"), split="test")])
    check = Check.from_json(MIDDLE_SEAT)
    decisions.add(store, "Offer a window first.", check=check, cite=["seat-0:1"])
    take_in(store, "Answer in French.")
    kept = store.version
    mine(store, [locker_run(f"locker-{n}", run_id=f"locker-{n}") for n in range(2)])
    rollback(store, kept)
    forget(store, ["seat-3"])
    label(store, "seat-1", False)
    memdose.Library(store.folder).record_outcome("far-away", False, elsewhere=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        with Store.open(folder, create=True) as opened:
            fill(opened)
            opened.database.scrub()
        shutil.copyfile(Path(folder, "library.db"), Path(__file__).with_name("library.db"))
