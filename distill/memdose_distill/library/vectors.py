"""An embedder that keeps its vectors in the library, so that no text is embedded twice."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.store import Store
from memdose_dosing.digest import digest
from memdose_dosing.retrieval.embed import Embedder, Rows, load_embedder


class _CachedEmbedder:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        # A pack embeds when it is first asked, which may be after its store was closed.
        self._folder = store.folder.resolve()
        self._embedder = embedder

    @property
    def name(self) -> str:
        return self._embedder.name

    def embed(self, texts: Sequence[str]) -> Rows:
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
                # It is only a cache: a reader does not wait for a writer, or fail, to fill it.
                with suppress(LibraryUnwritable), store.database.writing(wait=False) as connection:
                    if store.version == version:  # or one of the texts may have been forgotten
                        connection.executemany(
                            "INSERT OR IGNORE INTO vectors VALUES (?, ?)",
                            ((keys[text], found[text]) for text in missing),
                        )
        return np.array([np.frombuffer(found[text], "<f4") for text in texts], dtype=np.float32)


def cached_embedder(store: Store, embedder: Embedder | None = None) -> Embedder | None:
    embedder = embedder or load_embedder()
    return _CachedEmbedder(store, embedder) if embedder else None
