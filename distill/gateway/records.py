# FORWARDER
from distill.llm.messages import Reply as Reply
