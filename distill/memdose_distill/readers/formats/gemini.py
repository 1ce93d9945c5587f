"""Gemini CLI's saved sessions: one JSON object, or a line for each message and each change."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import dig, has, label, maps
from memdose_distill.readers.messages import add_message
from memdose_distill.readers.transcript import Transcript

_FOR_THE_SCREEN = ("info", "error", "warning")


def _read(lines: list[Any], log: Log) -> Iterator[Draft]:
    transcript = Transcript(literal=True, session=True)
    messages: dict[object, dict[str, Any]] = {}
    for line in maps(lines):
        if (target := label(line.get("$rewindTo"))) in messages:
            ids = list(messages)
            undone = [messages.pop(id) for id in ids[ids.index(target) :]]
            transcript.undone += sum(message.get("type") == "user" for message in undone)
        listed = maps(line.get("messages") or dig(line, "$set", "messages"))
        for message in listed or [line] * ("type" in line):
            # A message is written again, whole, each time that one of its calls ends.
            messages[label(message.get("id")) or len(messages)] = message
        if not listed and "type" not in line:
            transcript.pass_over_event(line)
    for message in messages.values():
        if message.get("type") not in _FOR_THE_SCREEN:
            add_message(transcript, message)
    session = lines[0]
    if session.get("kind") == "subagent":
        transcript.mark_untyped()
    yield Draft(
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


GEMINI_CLI = Format(
    "gemini-cli",
    lambda record: _is_session(record) and "messages" in record,
    lambda record, log: _read([record], log),
)
GEMINI_LINES = Format("gemini-cli", _is_session, _read, lambda line: [("", line)], owns_file=True)
