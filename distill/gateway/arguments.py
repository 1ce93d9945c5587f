# FORWARDER
from distill.llm.settings import parse_model_args as read_args
