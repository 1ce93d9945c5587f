# FORWARDER
from distill.llm.concurrency import map_unordered as as_finished
