"""What the library keeps to save work: each miner's notes on the runs, and text embeddings.

Both can be made again, so `forget` and `redact` simply delete them.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.store import WRITE_BATCH, Store
from memdose_distill.merge.records import Source
from memdose_distill.records import Run
from memdose_dosing.storage import digest

if TYPE_CHECKING:
    from memdose_dosing.retrieval.embedder import Embedder, Rows


@dataclass(frozen=True, eq=False)
class StoredCorpus:
    """The runs in `sources`, as miners read them, with the notes that miners keep on them.

    A note is a JSON value that a miner extracts from one run. It is kept until the run changes.
    Its `name` is the miner's name and a version, such as "evidence 1".
    """

    store: Store
    sources: Mapping[str, Source]

    def runs(self, ids: Iterable[str] | None = None) -> Iterator[Run]:
        """Yield the runs with these ids, or all of them in the order of their ids."""
        wanted = sorted(self.sources) if ids is None else ids
        return self.store.runs_to_mine([id for id in wanted if id in self.sources])

    def tasks(self) -> Iterator[list[Run]]:
        """Yield the runs of each task. Each model's runs are a group of their own.

        These are for the teacher, so they have only known outcomes. It would explain a wrong
        estimate as readily as a right one, and be paid again whenever one changed.
        """
        ids = defaultdict(list)
        for id, source in sorted(self.sources.items()):
            ids[source.task_key].append(id)
        return filter(None, (list(self.store.runs(ids[key])) for key in sorted(ids)))

    def runs_without_notes(self, name: str) -> Iterator[Run]:
        """Yield the runs that have no note of this name, or have changed since it was saved."""
        miner, _, version = name.partition(" ")
        sql = "SELECT run, stamp FROM notes WHERE name = ?"
        stamps = dict(self.store.database.rows(sql, (miner,)))
        return self.store.runs_to_mine(
            [id for id in self.sources if stamps.get(id) != self._stamp(version, id)]
        )

    def save_notes(self, name: str, notes: Iterable[tuple[str, Any]]) -> None:
        """Save pairs of a run's id and its note."""
        miner, _, version = name.partition(" ")
        rows = ((miner, self._stamp(version, id), json.dumps(note), id) for id, note in notes)
        while batch := list(islice(rows, WRITE_BATCH)):
            with self.store.database.writing() as connection:
                # The SELECT skips a run that was forgotten after it was read.
                sql = "INSERT OR REPLACE INTO notes SELECT ?, id, ?, ? FROM runs WHERE id = ?"
                connection.executemany(sql, batch)

    def saved_notes(self, name: str) -> Iterator[tuple[str, Any]]:
        """Yield each run's id and note, in the order in which the runs arrived."""
        rows = self.store.database.rows(
            "SELECT id, body FROM runs JOIN notes ON run = id AND name = ?"
            " ORDER BY runs.rowid DESC",
            (name.partition(" ")[0],),
        )
        while rows:  # popping frees each text as soon as it is decoded
            id, body = rows.pop()
            if id in self.sources:
                yield id, json.loads(body)

    def _stamp(self, version: str, id: str) -> str:
        return f"{version} {self.sources[id].digest}"


def cached_embedder(store: Store, embedder: "Embedder | None" = None) -> "Embedder | None":
    """Wrap an embedder so that it keeps its vectors in the library.

    Args:
        embedder: By default the installed one. If there is none, the result is `None`.
    """
    from memdose_dosing.retrieval.embedder import load_embedder

    embedder = embedder or load_embedder()
    return _CachedEmbedder(store, embedder) if embedder else None


class _CachedEmbedder:
    def __init__(self, store: Store, embedder: "Embedder") -> None:
        # A pack embeds when it is first used, which may be after its store was closed.
        self._folder = store.folder.resolve()
        self._embedder = embedder

    @property
    def name(self) -> str:
        return self._embedder.name

    def embed(self, texts: Sequence[str]) -> "Rows":
        import numpy as np

        if not texts:
            return self._embedder.embed(texts)
        keys = {text: digest(self.name, text) for text in texts}
        with Store.open(self._folder) as store:
            version = store.version
            sql = "SELECT vector FROM vectors WHERE key = ?"
            with store.database.reading():
                found = {text: store.database.value(sql, (key,)) for text, key in keys.items()}
            if missing := [text for text, vector in found.items() if vector is None]:
                rows = self._embedder.embed(missing).astype("<f4")
                found.update(zip(missing, (row.tobytes() for row in rows), strict=True))
                # It is only a cache, so filling it neither waits for a writer nor fails.
                with suppress(LibraryUnwritable), store.database.writing(wait=False) as connection:
                    if store.version == version:  # otherwise a text may have been forgotten
                        connection.executemany(
                            "INSERT OR IGNORE INTO vectors VALUES (?, ?)",
                            ((keys[text], found[text]) for text in missing),
                        )
        return np.array([np.frombuffer(found[text], "<f4") for text in texts], dtype=np.float32)
