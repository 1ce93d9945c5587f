"""Writing a library's runs and outcomes as plain runs, which `mine` reads into any library.

Each run keeps its id, so mining a dump twice, or dumps that overlap, stores nothing twice.
An estimated outcome is in the field `estimate`. No reader takes it for a known one.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from memdose_distill.library.database import FILE
from memdose_distill.library.outcomes import waiting_outcomes
from memdose_distill.library.store import IS_CURRENT, Store
from memdose_distill.readers.plain import record_from_run
from memdose_dosing.errors import InputError
from memdose_dosing.storage import refuse_read_only


@dataclass(frozen=True, slots=True)
class Dumped:
    """What a dump holds."""

    runs: int
    outcomes: int
    """Outcomes whose runs are stored elsewhere."""
    set_aside: int
    """Runs that are left out: those of an undone `mine`, and episodes that ended in an outage."""


def dump(store: Store, file: TextIO) -> Dumped:
    """Write one line of JSON for each run, then one for each outcome that waits for its run."""
    rows = store.database.rows(f"SELECT id, aside FROM runs WHERE {IS_CURRENT} ORDER BY rowid")
    runs = 0
    for run in store.runs(id for id, aside in rows if not aside):
        marked = {} if run.estimate is None else {"estimate": run.estimate}
        file.write(json.dumps(marked | record_from_run(run)) + "\n")
        runs += 1
    outcomes = [json.dumps(record) + "\n" for record in _outcome_records(store)]
    file.writelines(outcomes)
    return Dumped(runs, len(outcomes), sum(aside for _, aside in rows))


def dump_to_file(store: Store, path: Path) -> Dumped:
    """Dump to a file that only its owner can read. The file is replaced in one step."""
    target = path.resolve()
    if target.parent == store.folder.resolve() and target.name.startswith(FILE):
        raise InputError(f"{path} is the library's own file. Give another path.")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Give the path of a file to write.")
    refuse_read_only(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A dump can be larger than memory, so it is streamed, and not given to `write_atomically`.
    with TemporaryDirectory(prefix=".memdose-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            dumped = dump(store, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    return dumped


def _outcome_records(store: Store) -> Iterator[dict[str, Any]]:
    for id, success, score in waiting_outcomes(store):
        verdict = "unknown" if success is None else success
        yield {"run_id": id, "success": verdict} | ({} if score is None else {"score": score})
