# FORWARDER
from distill.llm.conversation import Conversation as Conversation
