"""Gemini CLI's saved sessions: one JSON object, or a line for each message and each change."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, Reader, RunDraft
from memdose_dosing.dialects.fields import dicts_in, dig, has, label
from memdose_dosing.dialects.messages import add_message
from memdose_dosing.dialects.transcript import Transcript

_FOR_THE_SCREEN = ("info", "error", "warning")


class GeminiReader(Reader):
    """A session as one JSON object."""

    def matches(self, record: Any) -> bool:
        return _is_session(record) and "messages" in record

    def read(self, record: Any) -> Iterator[RunDraft]:
        return _read([record])


class GeminiLinesReader(EventReader):
    """A session as JSON lines."""

    owns_file = True

    def matches(self, record: Any) -> bool:
        return _is_session(record)

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        return _read(record)


def _read(lines: list[Any]) -> Iterator[RunDraft]:
    transcript = Transcript(structured_calls=True, session=True)
    messages: dict[object, dict[str, Any]] = {}
    for line in dicts_in(lines):
        if (target := label(line.get("$rewindTo"))) in messages:
            ids = list(messages)
            undone = [messages.pop(id) for id in ids[ids.index(target) :]]
            transcript.undone += sum(message.get("type") == "user" for message in undone)
        listed = dicts_in(line.get("messages") or dig(line, "$set", "messages"))
        for message in listed or [line] * ("type" in line):
            # A message is written again, whole, each time that one of its calls ends.
            messages[label(message.get("id")) or len(messages)] = message
        if not listed and "type" not in line:
            transcript.skip_event(line)
    for message in messages.values():
        if message.get("type") not in _FOR_THE_SCREEN:
            add_message(transcript, message)
    session = lines[0]
    if session.get("kind") == "subagent":
        transcript.mark_scripted()
    yield RunDraft(
        transcript=transcript,
        agent="gemini-cli",
        from_owner=True,
        time=session.get("startTime"),
        name=f"{label(session['sessionId'])}-{label(session.get('startTime'))}",
        scenario=label(session["sessionId"]),
        aliases=(label(session["sessionId"]),),
        unique=True,
    )


def _is_session(record: Any) -> bool:
    return has(record, "sessionId", "projectHash") and "type" not in record
