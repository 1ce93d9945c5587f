"""The events that `pi --mode json` prints. pi's saved sessions are read as message lines."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.events import add_event
from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_dosing.dialects.fields import dicts_in, dig, has, label
from memdose_dosing.dialects.transcript import Transcript

_BARE = {"type", "timestamp"}
_REPEATS = (
    *("message_start", "message_update", "turn_end", "agent_end"),
    *("tool_execution_start", "tool_execution_update", "tool_execution_end"),
)
"""Events that hold a part or a copy of what `message_end` holds whole."""


class PiStreamReader(EventReader):
    owns_file = takes_unknown_events = True

    def matches(self, record: Any) -> bool:
        return has(record, "type") and record["type"] == "agent_start" and set(record) <= _BARE

    def split(self, record: Any) -> list[tuple[str, Any]]:
        return [] if dig(record, "type") in _REPEATS else [("", record)]

    def read(self, events: list[Any], log: LogFile) -> Iterator[RunDraft]:
        transcript = Transcript(structured_calls=True, session=True)
        for event in dicts_in(events):
            add_event(transcript, event)
        header = next((e for e in dicts_in(events) if e.get("type") == "session"), {})
        yield RunDraft(
            transcript=transcript,
            agent="pi",
            project=label(header.get("cwd")),
            time=header.get("timestamp"),
            stamp=label(header.get("id")),
        )
