# FORWARDER
from distill.llm.dspy_adapter import Condition as When
from distill.llm.dspy_adapter import NumberList as Numbers
from distill.llm.dspy_adapter import schema_limit as bounded
from distill.llm.settings import MAX_ADVICE_LENGTH as LONGEST_TEXT
