"""What another package needs to add a reader, a miner, an environment or an exporter.

docs/extending.md shows how. Like the names in `memdose`, these stay in every later release.
"""

from distill.lesson import Citation, Lesson
from distill.miners.protocol import Corpus, Findings, Miner
from distill.progress import Progress
from distill.readers.protocol import Reader
from distill.run import Run, Step
from dosing.exports.material import Exporter, Files, Material
from dosing.guideline import Guideline
from dosing.task import Task
from memdose_eval.episodes.protocol import Environment

__all__ = [
    "Citation",
    "Corpus",
    "Environment",
    "Exporter",
    "Files",
    "Findings",
    "Guideline",
    "Lesson",
    "Material",
    "Miner",
    "Progress",
    "Reader",
    "Run",
    "Step",
    "Task",
]
