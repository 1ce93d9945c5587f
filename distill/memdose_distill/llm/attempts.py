"""Remembers the requests that a model could not answer, so that they are not paid for forever."""

from collections.abc import Sequence

from memdose_distill.llm.errors import BadReply, ContextExceeded, ModelError, NoAnswer
from memdose_distill.llm.settings import MAX_FAILED_JOBS, ModelSettings
from memdose_distill.records import PaidWork
from memdose_dosing.storage import digest


def is_given_up(paid: PaidWork, key: str, model: ModelSettings) -> bool:
    """Whether the work that would be saved under `key` has failed too often to send again."""
    return int(paid.paid(_failures_key(key, model)) or 0) >= MAX_FAILED_JOBS


def record_failure(
    paid: PaidWork, key: str, model: ModelSettings, runs: Sequence[str], error: ModelError
) -> None:
    """Count a failure of the model. One of the server or the network says nothing about the work.

    Args:
        paid: Holds the count.
        key: The key that the work would have been saved under.
        model: The model that failed.
        runs: The ids of the runs that the work was about.
        error: How it failed.
    """
    if isinstance(error, BadReply | NoAnswer | ContextExceeded):
        failures = _failures_key(key, model)
        paid.save_paid(failures, int(paid.paid(failures) or 0) + 1, runs)


def _failures_key(key: str, model: ModelSettings) -> str:
    """A user who changes one of these limits may have fixed the cause, so the count restarts."""
    return digest("failures", key, model.reply_tokens, model.context)
