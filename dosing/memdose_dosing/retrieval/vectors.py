"""A pack's vectors: one for each guideline, and one for each task that guidelines came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memdose_dosing.guideline import Guideline
from memdose_dosing.retrieval.embed import Embedder, Rows
from memdose_dosing.retrieval.gist import gist

Quantised = NDArray[np.int8]


@dataclass(frozen=True, slots=True, eq=False)
class Vectors:
    embedder: str
    guidelines: Quantised
    tasks: Quantised
    sources: tuple[tuple[int, ...], ...]
    """For each guideline, its rows in `tasks`. Other rows are tasks that needed no guideline."""


def embed_guidelines(
    guidelines: Sequence[Guideline], embedder: Embedder, unaided: Sequence[str] = ()
) -> Vectors:
    tasks = sorted(
        {task for g in guidelines for task in g.source_tasks if task.strip()} | {*unaided}
    )
    row = {task: i for i, task in enumerate(tasks)}
    texts = [f"{g.when}\n{g.text}".strip() for g in guidelines]
    rows = _quantise(embedder.embed(texts + [gist(task) for task in tasks]))
    sources = [sorted({row[task] for task in g.source_tasks if task in row}) for g in guidelines]
    return Vectors(
        embedder.name, rows[: len(texts)], rows[len(texts) :], tuple(map(tuple, sources))
    )


def _quantise(rows: Rows) -> Quantised:
    """One byte a component. Only direction matters, so each row is scaled to fill the range."""
    largest = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12)
    quantised: Quantised = np.rint(rows / largest * 127).astype(np.int8)
    return quantised


def unit_rows(quantised: Quantised) -> Rows:
    rows = quantised.astype(np.float32)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return rows
