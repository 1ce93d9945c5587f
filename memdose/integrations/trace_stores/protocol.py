"""What `pull` needs from a trace store, and the limits that all stores share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol
from urllib.parse import urlsplit

from memdose_dosing.errors import InputError, MemdoseError

FIRST_PULL = timedelta(days=30)
"""How far back the first pull goes, unless it is given a date."""
WINDOW = timedelta(days=1)
"""Traces are fetched and stored a day at a time, so a failure loses at most that much work."""
LATE_SPANS = timedelta(hours=3)
"""Each pull begins this long before the latest span that it has. Exporters send spans late."""
LONGEST_TRACE = timedelta(hours=1)
"""A trace whose root has not ended is left for the next pull, until it is this old."""
LATE_SCORES = timedelta(days=30)
"""Where a store cannot list its new scores, those of traces up to this old are read again."""
RETRIES = 6
"""After a rate limit or a server's error. The waits double, or follow the server's Retry-After."""
TIMEOUT = 60.0
"""Seconds for one request. A page of long prompts can be many megabytes."""
IDS_PER_REQUEST = 50
"""Ids go into the URL, which proxies limit to a few thousand characters."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FetchedSpan:
    """One span of a trace. Times are Unix seconds."""

    id: str
    trace: str
    session: str
    start: float
    ends_trace: bool
    """It is the trace's root, and it has ended."""
    metadata: Mapping[str, Any]
    record: Mapping[str, Any]
    """The span as the reader of the store's format takes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """A score of a trace, a span or a session."""

    subject: str
    """The id of what was scored."""
    of_session: bool = False
    name: str
    value: Any
    time: float
    """Of two scores with one name and one subject, the later counts."""


class TraceStore(Protocol):
    """One project in a trace store. Each method follows pages, and waits at a rate limit."""

    format: str
    """The log format of the spans' records."""
    label: str
    """The store and the project, for messages."""
    identity: tuple[str, ...]
    """What tells this project from all others. Only a hash of it is stored."""

    def spans_between(self, start: float, end: float) -> Iterator[FetchedSpan]:
        """Fetch the spans that began at or after `start`, and before `end`."""

    def spans_of(self, traces: Sequence[str], earliest: float) -> Iterator[FetchedSpan]:
        """Fetch all the spans of these traces, none of which began before `earliest`."""

    def scores(self, since: float, roots: Mapping[str, str]) -> Iterator[Score]:
        """Fetch at least the scores that were given since a time.

        Args:
            roots: The id of the root span, or "", of each trace that began less than
                `LATE_SCORES` before `since`, or later.
        """

    def close(self) -> None: ...


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def batches(ids: Sequence[str]) -> Iterator[list[str]]:
    """Split ids into groups that fit one request."""
    return (list(ids[at : at + IDS_PER_REQUEST]) for at in range(0, len(ids), IDS_PER_REQUEST))


def server_address(url: str) -> str:
    """Return a server's address without its last slash, or raise `InputError`."""
    parts = urlsplit(url)
    if parts.username or parts.password or parts.query:
        raise InputError("--url must hold no key or password. Keys go in environment variables.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(f"--url {url}: give an address that begins with http:// or https://.")
    return url.rstrip("/")


def request_failed(label: str, status: int | None, detail: object, keys: str) -> MemdoseError:
    """Explain a request that failed for good.

    Args:
        status: The HTTP status, or `None` if no answer came.
        keys: The environment variables that hold the store's keys.
    """
    if status in (401, 403):  # the answer may quote the key, so it is not shown
        return InputError(f"{label}: the server refused the key (HTTP {status}). Check {keys}.")
    said = " ".join(str(detail).split())[:200].rstrip(".")
    if status is None or status in (408, 429) or status >= 500:
        return MemdoseError(
            f"{label}: {f'HTTP {status}' if status else 'no answer'} ({said}). What was fetched "
            "is saved: run the same command again to resume."
        )
    return InputError(
        f"{label}: HTTP {status} ({said}). Check --url, --project and the server's version."
    )
