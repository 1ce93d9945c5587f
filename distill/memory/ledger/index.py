"""Finds entries by their words and by their meaning, at a cost that hardly grows with them.

A pack's indexes are built once. This one is added to after every turn.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from dosing.retrieval.embed import Rows

_LATEST = 400
"""Of the entries that hold a common word, only so many are looked at for that word's sake."""


class Words:
    def __init__(self) -> None:
        self._holders: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self._size = 0

    def add(self, id: int, terms: Iterable[str]) -> None:
        self._size += 1
        for term in terms:
            self._holders[term].append(id)

    def __contains__(self, term: str) -> bool:
        return term in self._holders

    def weights(self, terms: Iterable[str]) -> dict[str, float]:
        """Rarer terms weigh more. The padding keeps weights sane while there are few entries."""
        return {
            term: math.log((self._size + 20) / (len(self._holders.get(term, ())) + 1))
            for term in sorted(terms)
        }

    def best(self, weights: Mapping[str, float], count: int) -> list[int]:
        """Those that hold the most weight; among equals, the latest."""
        held = {term: self._holders[term][-_LATEST:] for term in weights if term in self._holders}
        if not held:
            return []
        ids, places = np.unique(np.concatenate(list(held.values())), return_inverse=True)
        each = np.repeat([weights[term] for term in held], [len(rows) for rows in held.values()])
        order = np.argsort(np.bincount(places, each), kind="stable")
        found: list[int] = ids[order[::-1][:count]].tolist()
        return found


class Meanings:
    """Scans one bit of each component, and leaves exact cosines to the few that come near."""

    def __init__(self) -> None:
        self.vectors: dict[int, Rows] = {}
        self._ids: list[int] = []
        self._signs: NDArray[np.uint64] = np.zeros((0, 0), np.uint64)

    def add(self, id: int, vector: Rows) -> None:
        self.vectors[id] = vector
        signs, size = _signs(vector), len(self._ids)
        if size == self._signs.shape[1]:
            grown = np.zeros((len(signs), 2 * size + 64), np.uint64)
            grown[: len(self._signs), :size] = self._signs
            self._signs = grown
        self._signs[:, size] = signs
        self._ids.append(id)

    def near(self, vector: Rows, count: int) -> list[int]:
        if len(self._ids) <= count:
            return list(self._ids)
        distances = np.zeros(len(self._ids), np.int32)
        for row, signs in zip(self._signs, _signs(vector), strict=True):
            distances += np.bitwise_count(row[: len(distances)] ^ signs)
        return [self._ids[at] for at in np.argpartition(distances, count)[:count].tolist()]

    def cosine(self, id: int, vector: Rows | None) -> float | None:
        own = self.vectors.get(id)
        return None if own is None or vector is None else float(own.dot(vector))


def _signs(vector: Rows) -> NDArray[np.uint64]:
    bits = np.packbits(vector > 0).tobytes()
    return np.frombuffer(bits + bytes(-len(bits) % 8), np.uint64)
