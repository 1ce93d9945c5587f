"""Group sentences by meaning, with vectors that are small enough to keep in a run's note."""

import base64
from collections.abc import Sequence

import numpy as np

from memdose_distill.miners.people.limits import ALIKE, MAX_GROUPS
from memdose_dosing.retrieval.embedder import Embedder, Rows

_SCALE = 127
"""A vector is stored as signed bytes, which moves a cosine by about 0.01."""


def embed(texts: Sequence[str], embedder: Embedder | None) -> list[str]:
    """Return each text's vector as text. All are empty where there is no embedder."""
    if not texts or not embedder:
        return [""] * len(texts)
    rows = (embedder.embed(texts) * _SCALE).round().astype(np.int8)
    return [base64.b64encode(row.tobytes()).decode() for row in rows]


def cosine(a: str, b: str) -> float:
    """Return how alike two vectors from `embed` are. An empty one is like no other."""
    return float(_decode(a) @ _decode(b)) if a and b else 0.0


def group(vectors: Sequence[str]) -> list[list[int]]:
    """Put each vector in the group whose first vector is nearest, or let it start a group.

    Args:
        vectors: From `embed`, oldest first, so that new ones leave the old groups as they are.

    Returns:
        The positions in each group, in order.
    """
    groups: list[list[int]] = []
    alone = [[position] for position, vector in enumerate(vectors) if not vector]
    known = [position for position, vector in enumerate(vectors) if vector]
    rows = np.array([_decode(vectors[position]) for position in known])
    firsts = np.empty_like(rows)
    for position, row in zip(known, rows, strict=True):
        start = max(0, len(groups) - MAX_GROUPS)
        cosines = firsts[start : len(groups)] @ row
        if groups and cosines.max() >= ALIKE:
            groups[start + int(cosines.argmax())].append(position)
        else:
            firsts[len(groups)] = row
            groups.append([position])
    return groups + alone


def _decode(vector: str) -> Rows:
    row = np.frombuffer(base64.b64decode(vector), np.int8).astype(np.float32)
    unit: Rows = row / np.linalg.norm(row)
    return unit
