"""The stored runs, as the miners read them."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from memdose_distill.library.notes import notes_on
from memdose_distill.library.store import Store
from memdose_distill.merge.entry import Source
from memdose_distill.records import Run


@dataclass(frozen=True, eq=False)
class StoredCorpus:
    store: Store
    sources: Mapping[str, Source]

    def runs(self) -> Iterator[Run]:
        return self.store.runs(sorted(self.sources))

    def tasks(self) -> Iterator[list[Run]]:
        ids = defaultdict(list)
        for id, source in sorted(self.sources.items()):
            ids[source.task_key].append(id)
        return filter(None, (list(self.store.runs(ids[key])) for key in sorted(ids)))

    def notes(
        self, name: str, take: Callable[[Run], Any], anew: Container[str] = ()
    ) -> Iterator[tuple[str, Any]]:
        digests = {id: source.digest for id, source in self.sources.items()}
        return notes_on(self.store, digests, name, take, anew)
