# FORWARDER
from distill.miners.llm.lessons import lessons_from as lessons_from
