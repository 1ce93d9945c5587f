"""What the miners have noted of each run, so that no transcript is worked through twice."""

import json
from collections.abc import Callable, Container, Iterator, Mapping
from itertools import islice
from typing import Any

from memdose_distill.library.store import Store
from memdose_distill.records import Run

_AT_ONCE = 200


def notes_on(
    store: Store,
    digests: Mapping[str, str],
    name: str,
    take: Callable[[Run], Any],
    anew: Container[str] = (),
) -> Iterator[tuple[str, Any]]:
    """`digests` holds the content hash of each wanted run. Notes come in the order of arrival."""
    miner, _, version = name.partition(" ")
    stamps = dict(store.database.rows("SELECT run, stamp FROM notes WHERE name = ?", (miner,)))
    unnoted = store.runs(
        [id for id in digests if id in anew or stamps.get(id) != f"{version} {digests[id]}"]
    )
    while batch := [(run.id, json.dumps(take(run))) for run in islice(unnoted, _AT_ONCE)]:
        with store.database.writing() as connection:
            connection.executemany(
                # A run may have been forgotten since it was read.
                "INSERT OR REPLACE INTO notes SELECT ?, id, ?, ? FROM runs WHERE id = ?",
                ((miner, f"{version} {digests[id]}", body, id) for id, body in batch),
            )
    rows = store.database.rows(
        "SELECT id, body FROM runs JOIN notes ON run = id AND name = ? ORDER BY runs.rowid",
        (miner,),
    )
    rows.reverse()
    while rows:  # each text is let go as soon as it is decoded
        id, body = rows.pop()
        if id in digests:
            yield id, json.loads(body)
