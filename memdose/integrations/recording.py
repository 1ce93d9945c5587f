"""Recording whole runs and their outcomes: from Python, MCP or the proxy. Nothing here mines.

`live_run` records a framework's run step by step instead.
"""

import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from memdose.home import redaction
from memdose_dosing.errors import InputError
from memdose_dosing.inject import remove_guidelines
from memdose_dosing.storage import digest

if TYPE_CHECKING:
    import sqlite3

    from memdose_distill.redaction.redact import Redactor

_OPEN_CONVERSATIONS = 10_000
"""How many of the proxy's conversations are remembered, at about 200 bytes each."""


@dataclass(frozen=True, slots=True)
class Recording:
    """Stores runs in one library, redacted as `mine` would redact them there."""

    library: Path
    source: str
    redact: tuple[str, ...] = ()
    redact_personal: bool = False

    def run(self, plain_run: Mapping[str, Any]) -> str:
        """Store a run without its dose, which must not be mined as part of the task.

        If the library is busy, the run waits in its inbox, and the caller does not.
        """
        from memdose_distill.library.database import LibraryUnwritable
        from memdose_distill.library.inbox import Entry, post
        from memdose_distill.library.runs import put_recorded
        from memdose_distill.library.store import Store
        from memdose_distill.readers.plain import run_from_record

        given = as_logged({name: value for name, value in plain_run.items() if value is not None})
        messages = given.get("messages")
        if not messages or not isinstance(messages, list):
            raise InputError("A run needs a list of messages, and this has none.")
        run = run_from_record(given | {"messages": remove_guidelines(messages)}, self.source)
        if run.dose and not run.time:  # the live comparison goes by it
            run = replace(run, time=utc_now())
        run = self.redactor().run(run)
        with Store.open(self.library, create=True) as store:
            try:
                with store.database.writing(wait=False) as connection:
                    put_recorded(connection, run)
            except LibraryUnwritable as failure:
                if not failure.busy:
                    raise
                post(self.library, Entry("whole", run))
        return run.id

    def outcome(self, run_id: object, known: Mapping[str, Any], elsewhere: bool = False) -> None:
        """Add an outcome to a stored run.

        Args:
            known: A plain run's `success`, `reward`, `expected` or `feedback`.
            elsewhere: If the run is not stored here, keep the outcome until it meets its run.
        """
        from memdose_distill.library.runs import get_current_run, put_late_outcome, replace_run
        from memdose_distill.readers.plain import run_from_record

        given = as_logged({name: value for name, value in known.items() if value is not None})
        if not given:
            raise InputError("An outcome needs `success`, `reward`, `expected` or `feedback`.")
        stand_in = {"run_id": as_logged(run_id), "messages": [{"role": "user", "content": "?"}]}
        news, redactor = run_from_record(stand_in | given, self.source), self.redactor()
        names = [name for name in ("expected", "feedback") if name in given]
        if "success" in given or "reward" in given:
            names += ["success", "score"] if "reward" in given else ["success"]
        with self._writing() as connection:
            run = get_current_run(connection, news.id) or get_current_run(
                connection, redactor.run(news).id
            )
            if not run and not elsewhere:
                raise InputError(
                    f"{self.library} has no run {news.id}. Give the id that `record` returned. "
                    "If another machine recorded it, pass elsewhere=True."
                )
            if not run:
                if given.keys() & {"expected", "feedback"}:
                    raise InputError(
                        f"{self.library} has no run {news.id}, and only `success` and `reward` "
                        "can be kept without their run."
                    )
                put_late_outcome(connection, redactor.run(news).id, news.success, news.score)
                return
            judged = replace(run, **{name: getattr(news, name) for name in names})
            if run.held_out:  # no miner may ever see its answer
                judged = replace(judged, expected=None, feedback="")
            replace_run(connection, run, redactor.run(judged))

    @contextmanager
    def _writing(self) -> Iterator["sqlite3.Connection"]:
        """Wait for the library, and write to it once all that was recorded is in it."""
        from memdose_distill.library.inbox import take_in
        from memdose_distill.library.store import Store

        with Store.open(self.library, create=True) as store:
            take_in(store.database, wait=True)
            with store.database.writing() as connection:
                yield connection

    def redactor(self) -> "Redactor":
        """Make the redactor. A server may work far from its library, so both settings count."""
        from memdose_distill.redaction.redact import Redactor

        patterns, personal = list(self.redact), self.redact_personal
        for more, also_personal in map(redaction, {Path.cwd(), self.library.resolve().parent}):
            patterns += more
            personal |= also_personal
        return Redactor(sorted(set(patterns)), personal)


def record(library: Path, plain_run: Mapping[str, Any], source: str) -> str:
    """Store a plain run, and return its id. `source` says who recorded it."""
    return Recording(library, source).run(plain_run)


def utc_now() -> str:
    """Return the time, as a run holds it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def as_logged(value: Any) -> Any:
    """Return a program's own values as a log would hold them."""
    if isinstance(value, bytes):
        return f"[{len(value):,} bytes]"
    if isinstance(value, Enum):
        return as_logged(value.value)
    if isinstance(value, list | tuple):
        return [as_logged(item) for item in value]
    if isinstance(value, Mapping):
        return {str(as_logged(key)): as_logged(item) for key, item in value.items()}
    if hasattr(value, "model_dump"):  # an SDK's message
        return as_logged(value.model_dump())
    if is_dataclass(value):
        return {field.name: as_logged(getattr(value, field.name)) for field in fields(value)}
    if hasattr(value, "tolist"):  # numpy's and torch's numbers and arrays
        return as_logged(value.tolist())
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, uuid.UUID | PurePath) else value


class Conversations:
    """Gives the requests of one conversation one run id, so that each replaces the one before.

    A request continues a conversation when it begins with an earlier request's messages and
    goes on with a turn of the assistant.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, str] = {}

    def run_id(self, messages: Sequence[Mapping[str, Any]], reply: Sequence[Any]) -> str:
        turns = [_gist(message) for message in (*messages, *reply)]
        prefixes = [""]
        for turn in filter(None, turns):
            prefixes.append(digest(prefixes[-1], turn))
        with self._lock:
            # The whole of it is left out: that would be another trial, not a continuation.
            earlier = next((key for key in reversed(prefixes[:-1]) if key in self._open), None)
            run_id = self._open.pop(earlier) if earlier else f"proxy-{uuid.uuid4().hex[:16]}"
            self._open[prefixes[-1]] = run_id
            if len(self._open) > _OPEN_CONVERSATIONS:
                del self._open[next(iter(self._open))]
        return run_id


def _gist(value: Any) -> str:
    """A turn's words and call ids, which survive a client's way of sending a reply back."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list):
        return "".join(map(_gist, value))
    if not isinstance(value, Mapping):
        return ""
    if value.get("type") in ("function", "tool_use", "function_call"):
        return str(value.get("call_id") or value.get("id"))
    return "".join(_gist(value.get(key)) for key in ("text", "content", "tool_calls", "output"))
