"""Sorts what went wrong with one request by what can be done about it."""

import math
import os
import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from distill.gateway.records import Metered
from distill.usage import Usage

Cause = Literal["fatal", "limited", "context", "rejected", "timeout", "transient"]

_CONTEXT = re.compile(
    r"context[ _](length|window|size)|prompt is too long|maximum prompt length"
    r"|context limit|input token count.*exceeds|input is too long",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (balance|credits)", re.I)
_WRAPPING = re.compile(r"^(litellm\.\w+: |\w+Error: |\w+Exception\w* ?[-:] ?|Error code: \d+ - )+")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SECRET_SHAPE = re.compile(
    r"\bsk-[\w*.-]{6,}|(?<=Bearer )\S+|(?<=key=)[^\s&]+|(?<=://)[^/\s]+(?=@)"
)


class Fault(Exception):
    """One failed request. Its message is one line and holds no key."""

    def __init__(
        self,
        cause: Cause,
        message: str,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.cause, self.status, self.retry_after = cause, status, retry_after
        self.metered = Metered()
        """A response that holds no reply may be billed all the same."""
        self.usage = Usage()


def fault_from(error: Exception) -> Fault:
    status = getattr(error, "status_code", None)
    status = status if isinstance(status, int) else None
    text = str(error).partition("Traceback (most recent")[0]
    cause = _cause(type(error).__name__, status, f"{text} {getattr(error, 'body', '')}")
    message = _WRAPPING.sub("", " ".join(without_secrets(text).split()))
    return Fault(
        cause, message[:300].rstrip(". ") or "no reason given", status, _retry_after(error)
    )


def _cause(name: str, status: int | None, text: str) -> Cause:
    if status in (401, 402, 404) or _NO_CREDIT.search(text):
        return "fatal"
    if status == 429:
        # A request that is larger than a minute's allowance never passes, however long it waits.
        return "context" if "request too large" in text.lower() else "limited"
    if name == "ContextWindowExceededError" or status == 413 or _CONTEXT.search(text):
        return "context"
    if name == "Timeout" or status == 408:
        return "timeout"
    return "rejected" if status in (400, 403, 405, 415, 422) else "transient"


def _retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or getattr(
        getattr(error, "response", None), "headers", {}
    )
    value = {name.lower(): str(value) for name, value in headers.items()}.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else math.nan
    return max(0.0, seconds) if math.isfinite(seconds) else None


def without_secrets(text: str) -> str:
    """Providers quote a wrong key back, and messages end up in the library."""
    for name, value in os.environ.items():
        if len(value.strip()) >= 6 and _SECRET_NAME.search(name):
            text = text.replace(value.strip(), "[key]")
    return _SECRET_SHAPE.sub("[key]", text)
