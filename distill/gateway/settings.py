# FORWARDER
from distill.llm.settings import ModelSettings as ModelSettings
from distill.llm.settings import Price as Price
