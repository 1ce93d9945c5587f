"""The entries of a ledger in memory, indexed by their terms and by their meaning."""

import math
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from memdose_distill.session import settings
from memdose_distill.session.entries import (
    MemoryEntry,
    Passage,
    Speaker,
    exact_names,
    proper_names,
    search_terms,
)
from memdose_dosing.retrieval.embedder import Embedder, Rows


@dataclass(frozen=True, slots=True, eq=False)
class StoredEntry:
    """An entry with everything else that is saved for it."""

    entry: MemoryEntry
    quoted: bool
    """It is output, code or a quotation, which is found by its terms only."""
    supersedes: tuple[int, ...] = ()
    vector: Rows | None = None


class TermIndex:
    """Finds entries by their terms. Unlike the index of a pack, it grows after every turn."""

    def __init__(self) -> None:
        self._ids: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self.size = 0

    def add(self, id: int, terms: Iterable[str]) -> None:
        self.size += 1
        for term in terms:
            self._ids[term].append(id)

    def count(self, term: str) -> int:
        return len(self._ids.get(term, ()))

    def search(self, weights: Mapping[str, float], after: int = -1) -> list[int]:
        """Return the ids above `after` whose terms weigh most. Later entries win a tie."""
        scores: defaultdict[int, float] = defaultdict(float)
        for term, weight in weights.items():
            latest = self._ids.get(term, array("i"))[-settings.MAX_ENTRIES_PER_TERM :]
            for id in latest[bisect_right(latest, after) :]:
                scores[id] += weight
        return sorted(scores, key=lambda id: (-scores[id], -id))[: settings.CANDIDATES]


class VectorIndex:
    """Finds entries by the cosine of their embeddings."""

    def __init__(self) -> None:
        self._ids: list[int] = []
        self._rows: Rows = np.zeros((0, 0), np.float32)

    def add(self, id: int, vector: Rows) -> None:
        size = len(self._ids)
        if size == len(self._rows):  # doubling keeps the average cost of an addition constant
            self._rows = np.resize(self._rows, (2 * size + 1, len(vector)))
        self._rows[size] = vector
        self._ids.append(id)

    def search(self, vector: Rows | None, after: int = -1) -> list[int]:
        """Return the ids above `after` that are nearest to `vector`, the nearest first."""
        start = bisect_right(self._ids, after)
        if vector is None or start == len(self._ids):
            return []
        cosines = self._rows[start : len(self._ids)] @ vector
        count = min(settings.CANDIDATES, len(cosines))
        nearest = np.argpartition(-cosines, count - 1)[:count].tolist()
        return [self._ids[start + row] for row in sorted(nearest, key=lambda row: -cosines[row])]


class MemoryState:
    """Every entry of one run, in time order. An entry's id is its position in `stored`."""

    def __init__(self, embedder: Embedder | None) -> None:
        self.embedder = embedder
        self.stored: list[StoredEntry] = []
        self.terms: list[set[str]] = []
        # Each source has its own index, so that a talkative one cannot bury the others.
        self.spoken: dict[Speaker, TermIndex] = {"user": TermIndex(), "agent": TermIndex()}
        self.quoted = TermIndex()
        self.vectors = VectorIndex()
        self.user_ids: list[int] = []
        """The entries in the user's own words."""
        self._names: dict[int, set[str]] = {}
        self._latest_copy: dict[tuple[Speaker, str], int] = {}

    def entry(self, id: int) -> MemoryEntry:
        return self.stored[id].entry

    def add(self, passage: Passage, speaker: Speaker, turn: int) -> None:
        """Make a new entry from a passage."""
        entry = MemoryEntry(
            id=len(self.stored),
            turn=max(turn, 1),
            speaker=speaker,
            kind=passage.kind,
            text=passage.text,
            context=passage.context,
        )
        vector = None if passage.quoted else self.embed(entry.search_text)
        supersedes = () if passage.replaces is None else (passage.replaces,)
        self.insert(StoredEntry(entry, passage.quoted, supersedes, vector))

    def insert(self, stored: StoredEntry) -> None:
        """Index an entry that is new or was read from disk."""
        entry = stored.entry
        for id in stored.supersedes:
            superseded = replace(self.entry(id), superseded_by=entry.id)
            self.stored[id] = replace(self.stored[id], entry=superseded)
        terms = search_terms(entry.search_text)
        self.stored.append(stored)
        self.terms.append(terms)
        self._latest_copy[entry.speaker, entry.search_text] = entry.id
        if stored.quoted:
            self.quoted.add(entry.id, terms)
            return
        if entry.speaker == "user":
            self.user_ids.append(entry.id)
        self.spoken[entry.speaker].add(entry.id, terms)
        self._names[entry.id] = exact_names(entry.search_text) | proper_names(entry.search_text)
        if stored.vector is not None:
            self.vectors.add(entry.id, stored.vector)

    def embed(self, text: str) -> Rows | None:
        return self.embedder.embed([text])[0] if self.embedder else None

    def cosine(self, id: int, vector: Rows | None) -> float | None:
        """Compare an entry's meaning with a vector. Returns None if either has no embedding."""
        own = self.stored[id].vector
        return None if own is None or vector is None else float(own @ vector)

    def latest_copy(self, id: int) -> int:
        """Return the last entry in which the same speaker used exactly the same words."""
        entry = self.entry(id)
        return self._latest_copy[entry.speaker, entry.search_text]

    def has_term(self, term: str) -> bool:
        return any(index.count(term) for index in (*self.spoken.values(), self.quoted))

    def weights(self, terms: Iterable[str]) -> dict[str, float]:
        """Weigh each term by how rarely the user and the agent said it."""
        return _rarity(terms, list(self.spoken.values()))

    def share_rare_name(self, earlier: int, later: int) -> bool:
        """Whether two entries share a name or number that the later speaker has seldom used."""
        names = self._names.get(earlier, set()) | self._names[later]
        index = self.spoken[self.entry(later).speaker]
        shared = names & self.terms[earlier] & self.terms[later]
        return any(index.count(name) <= settings.MAX_RARE_NAME_USES for name in shared)

    def term_vector(self, id: int, speaker: Speaker) -> dict[str, float]:
        """Return an entry's terms as a vector of length 1, in which rare names weigh most.

        Rarity is judged in one speaker's words, so that a name stays distinctive for the user
        however often the agent repeats it.
        """
        weights = _rarity(self.terms[id], [self.spoken[speaker]])
        for name in self.terms[id] & self._names.get(id, set()):
            weights[name] *= settings.NAME_WEIGHT
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}


def _rarity(terms: Iterable[str], indexes: list[TermIndex]) -> dict[str, float]:
    """Inverse document frequency."""
    total = sum(index.size for index in indexes) + settings.WEIGHT_PADDING
    return {
        term: math.log(total / (1 + sum(index.count(term) for index in indexes)))
        for term in sorted(terms)
    }
