"""The two ways to find a guideline: by what a query means, and by the words that it holds."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from memdose_dosing.retrieval.embed import Embedder, Rows
from memdose_dosing.retrieval.tuning import Tuning
from memdose_dosing.retrieval.vectors import Vectors, unit_rows

_QUERIES = 2048


class MeaningIndex:
    def __init__(self, vectors: Vectors, embedder: Embedder) -> None:
        # A conversation is dosed again at each step, with all its earlier turns.
        self._vector = functools.lru_cache(_QUERIES)(lambda query: embedder.embed([query])[0])
        self._guidelines = unit_rows(vectors.guidelines)
        self._tasks = unit_rows(vectors.tasks)
        # Row k holds each guideline's k-th source task; -1, where it has fewer, is a cosine of -1.
        depth = max(map(len, vectors.sources), default=0) or 1
        padded = [[*rows, *[-1] * (depth - len(rows))] for rows in vectors.sources]
        self._sources = np.array(padded, dtype=np.intp).T.copy()
        self._unaided = np.setdiff1d(np.arange(len(self._tasks)), self._sources)
        self._mined = self._sources[0] >= 0

    def scores(self, query: str, tuning: Tuning) -> Rows:
        """Cosine to each guideline, raised by the nearest task that it came from, and lowered where
        a task that needed no guideline is nearer still."""
        own, sources, unaided = self._cosines(query)
        nearest = sources.max(axis=0)
        scores: Rows = own + tuning.source_task_share * np.maximum(nearest - own, 0)
        lead = unaided - np.maximum(nearest, own)
        scores -= tuning.unaided_push * np.maximum(lead, 0) * self._mined
        return scores

    def like_sources(self, query: str, tuning: Tuning) -> Rows:
        """Mean cosine to each guideline's nearest source tasks, as one alone is often near by
        chance. It is 0 where a task that needed no guideline is nearer than any of them."""
        own, sources, unaided = self._cosines(query)
        nearest = np.sort(sources, axis=0)[-tuning.request_neighbours :]
        known = nearest > -1
        mean = (nearest * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        like = np.maximum(mean, nearest[-1] - tuning.request_alone) * (nearest[-1] >= unaided)
        return np.where(self._mined, like, own).astype(np.float32)

    def _cosines(self, query: str) -> tuple[Rows, Rows, float]:
        """To each guideline, to each of its source tasks, and to the nearest unaided task."""
        vector = self._vector(query)
        # Not `@`, which wakes the BLAS threads: on a busy machine that is several times slower.
        own, tasks = np.vecdot(self._guidelines, vector), np.vecdot(self._tasks, vector)
        sources = np.append(tasks, np.float32(-1))[self._sources]
        return own, sources, float(tasks[self._unaided].max(initial=-1))

    def cosine(self, a: int, b: int) -> float:
        return float(self._guidelines[a] @ self._guidelines[b])


class TermIndex:
    """Which guidelines hold a term, and how rare that is: 1 for a term that only one holds."""

    def __init__(self, terms: Sequence[set[str]]) -> None:
        holders = defaultdict(list)
        for position, held in enumerate(terms):
            for term in held:
                holders[term].append(position)
        self._size = len(terms)
        self._postings = {
            term: (np.array(rows, dtype=np.intp), self._idf(len(rows)) / self._idf(1))
            for term, rows in holders.items()
        }

    def _idf(self, holders: int) -> float:
        return math.log((self._size + 1) / (holders - 0.5))

    def total(self, terms: Iterable[str]) -> Rows:
        """For each guideline, the summed rarity of the terms that it holds."""
        scores = np.zeros(self._size, dtype=np.float32)
        for term in sorted(terms):  # a fixed order, because rounding depends on it
            if term in self._postings:
                rows, rarity = self._postings[term]
                scores[rows] += rarity
        return scores

    def rarest(self, terms: Iterable[str]) -> Rows:
        """For each guideline, the rarity of the rarest of the terms that it holds."""
        scores = np.zeros(self._size, dtype=np.float32)
        found = [self._postings[term] for term in terms if term in self._postings]
        for rows, rarity in sorted(found, key=lambda posting: posting[1]):
            scores[rows] = rarity
        return scores
