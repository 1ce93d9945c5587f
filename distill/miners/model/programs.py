# FORWARDER
from distill.miners.llm.program import LessonMiner as LessonMiner
