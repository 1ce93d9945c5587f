"""Likeness of meaning, which proposes what to compare and never decides a merge."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from memdose_distill.merge.entry import Wording
from memdose_distill.merge.reading import read

if TYPE_CHECKING:
    from memdose_dosing.retrieval.embed import Embedder, Rows

EmbedderSource = Callable[[], "Embedder | None"]
"""Called only when vectors are needed: most consolidation needs none."""


def vectors(wordings: Sequence[Wording], source: EmbedderSource) -> "tuple[Rows, float]":
    """A unit row for each, and the cosine from which two may be wordings of one piece of advice."""
    if embedder := source():
        return embedder.embed([f"{w.when}\n{w.text}".strip() for w in wordings]), 0.55
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(analyzer=lambda w: set(read(w.text, w.when).terms), n_features=1024)
    return hasher.transform(wordings).astype("float32").toarray(), 0.4
