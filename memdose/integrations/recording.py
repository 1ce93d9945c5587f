"""Recording runs that arrive through the MCP server or the proxy. Nothing here mines."""

import threading
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dosing.delivery.messages import undosed
from dosing.digest import digest
from dosing.errors import InputError

_OPEN_CONVERSATIONS = 10_000


def record(library: Path, plain_run: Mapping[str, Any], source: str) -> str:
    """Store a run, redacted, and without its dose: that must not be mined as part of the task."""
    from distill.library.store import Store
    from distill.readers.plain import run_from_record

    messages = plain_run.get("messages")
    if not messages or not isinstance(messages, list):
        raise InputError("A run needs a list of messages, and this has none.")
    run = run_from_record({**plain_run, "messages": undosed(messages)}, source)
    with Store.open(library, create=True) as store:
        store.add_runs([run])
    return run.id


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
