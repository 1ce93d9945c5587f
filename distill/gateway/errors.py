# FORWARDER
from distill.llm.errors import BudgetExhausted as BudgetExhausted
from distill.llm.errors import ContextExceeded as ContextExceeded
from distill.llm.errors import JobStopped as JobStopped
from distill.llm.errors import ModelError as ModelError
from distill.llm.errors import NoAnswer as NoAnswer
from distill.llm.errors import ProviderDown as ProviderDown
