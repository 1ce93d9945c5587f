"""How a model call fails: alone (`ModelError`), or for the whole job (`JobStopped`)."""

from memdose_dosing.errors import MemdoseError


class ModelError(MemdoseError):
    """This call failed after its retries. Other calls may still work."""


class ContextExceeded(ModelError):
    """The prompt does not fit the model's context window."""


class NoAnswer(ModelError):
    """The reply was cut off, empty or filtered, and a second try did not help."""


class BadReply(ModelError):
    """The model answered, but not in the format that was asked for."""


class JobStopped(MemdoseError):
    """No further call should be made. Keep the work that has finished, and report this error."""


class BudgetExhausted(JobStopped):
    """The next call could take the spending over the budget."""


class ProviderDown(JobStopped):
    """The provider does not answer, or it refuses the key, the account or the model's name."""
