# FORWARDER
from distill.llm.dspy_adapter import prompt_tokens as prompt_tokens
from distill.llm.dspy_adapter import run_program as ask
