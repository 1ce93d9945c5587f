"""What another package needs to add a reader, a miner, an environment or an exporter.

docs/reference/python.md shows how. Like the names in `memdose`, these stay in every later release.
"""

from memdose_distill.miners.protocol import Corpus, Findings, Miner
from memdose_distill.progress import Progress
from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, FileReader, Reader, RunDraft
from memdose_distill.records import Citation, Lesson, Run, Step
from memdose_dosing.dialects.transcript import Transcript
from memdose_dosing.exporters.protocol import Exporter, Files, Material
from memdose_dosing.records import Guideline, Task
from memdose_eval.episodes.protocol import Environment

__all__ = [
    "Citation",
    "Corpus",
    "Environment",
    "EventReader",
    "Exporter",
    "FileReader",
    "Files",
    "Findings",
    "Guideline",
    "Lesson",
    "LogFile",
    "Material",
    "Miner",
    "Progress",
    "Reader",
    "Run",
    "RunDraft",
    "Step",
    "Task",
    "Transcript",
]
