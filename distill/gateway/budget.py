# FORWARDER
from distill.llm.budget import Budget as Budget
