# FORWARDER
from distill.miners.llm.program import Exercises as Exercises
