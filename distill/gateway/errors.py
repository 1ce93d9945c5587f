"""How a model call fails: alone (`ModelError`), or so that no other is worth trying."""

from dosing.errors import MemdoseError


class ModelError(MemdoseError):
    """This call failed after its retries. Others may still work."""


class ContextExceeded(ModelError):
    """The prompt does not fit the model's context."""


class NoAnswer(ModelError):
    """The reply was cut off, empty or filtered, and another try did not help."""


class JobStopped(MemdoseError):
    """Start no more calls, keep what has finished, and report this."""


class BudgetExhausted(JobStopped):
    """The next call could take the spending over the budget."""


class ProviderDown(JobStopped):
    """The provider gives no answers, or refuses the key, the account or the model's name."""
