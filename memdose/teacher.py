"""The teacher's DSPy program, and what an optimiser needs to improve it.

docs/model-miner.md shows how. Like the names in `memdose`, these stay in every later release.
"""

import os

from distill.library.corpus import StoredCorpus
from distill.library.store import Store
from distill.miners.llm.mine import teacher_context
from distill.miners.llm.program import Exercises
from distill.miners.llm.program import LessonMiner
from memdose.home import library_folder

__all__ = ["LessonMiner", "exercises"]


def exercises(library: str | os.PathLike[str] | None = None) -> Exercises:
    """The library's mined tasks as `.examples`, with the metric `.grounded`."""
    with Store.open(library_folder(library)) as store:
        corpus = StoredCorpus(store, store.book().sources)
        return Exercises(corpus.tasks(), teacher_context(corpus).toolboxes)
