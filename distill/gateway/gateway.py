# FORWARDER
from distill.llm.client import LLMClient as Gateway
from distill.llm.client import LLMClient as open_gateway
from distill.llm.settings import RetryPolicy as Patience
