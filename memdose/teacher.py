"""The teacher's DSPy program, and what an optimiser needs to improve it.

docs/reference/python.md shows how. Like the names in `memdose`, these stay in every later release.
"""

import os

from memdose.home import library_folder
from memdose_distill.library.caches import StoredCorpus
from memdose_distill.library.store import Store
from memdose_distill.miners.llm.mine import teacher_context
from memdose_distill.miners.llm.program import Exercises, LessonMiner

__all__ = ["LessonMiner", "exercises"]


def exercises(library: str | os.PathLike[str] | None = None) -> Exercises:
    """The library's mined tasks as `.examples`, with the metrics `.tested` and `.grounded`."""
    with Store.open(library_folder(library)) as store:
        corpus = StoredCorpus(store, store.snapshot().sources)
        return Exercises(corpus.tasks(), teacher_context(corpus).toolboxes)
