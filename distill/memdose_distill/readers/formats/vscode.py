"""VS Code's chat sessions: one JSON object, or a first state and then a line for each change."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, Reader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import (
    BadRecord,
    Json,
    as_dict,
    as_list,
    count,
    dicts_in,
    dig,
    exit_code,
    first,
    has,
    label,
)
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem

_START, _SET, _APPEND, _DELETE = range(4)
"""The kinds of line in a log of changes."""


class VSCodeReader(Reader):
    """A session as one JSON object, which is also what "Export Chat" writes."""

    def matches(self, record: Any) -> bool:
        requests = dicts_in(dig(record, "requests"))
        return any(has(request, "requestId", "message") for request in requests[:1])

    def read(self, record: Any) -> Iterator[RunDraft]:
        transcript = Transcript(structured_calls=True)
        requests = dicts_in(record.get("requests"))
        for request in requests:
            _add_request(transcript, request)
        name = label(record.get("sessionId"))
        yield RunDraft(
            transcript=transcript,
            agent="vscode",
            from_owner=True,
            time=dig(requests[0], "timestamp") if requests else None,
            name=name,
            unique=bool(name),
        )


class VSCodeChangesReader(EventReader):
    """A session as JSON lines."""

    owns_file = True

    def matches(self, record: Any) -> bool:
        return count(dig(record, "kind")) == _START and has(
            record.get("v"), "sessionId", "requests"
        )

    def read(self, changes: list[Any], log: LogFile) -> Iterator[RunDraft]:
        session = changes[0]["v"]
        for number, change in enumerate(dicts_in(changes), 1):
            try:
                session = _apply(change, session)
            except (LookupError, TypeError, ValueError, AttributeError):
                raise BadRecord(f"change {number} does not fit the session before it") from None
        if session.get("requests"):
            yield from VSCodeReader().read(session)


def _apply(change: Json, session: Any) -> Any:
    kind = count(change["kind"])
    if kind == _START:
        return as_dict(change["v"])
    *path, key = change["k"]
    holder = session
    for name in path:
        holder = holder[int(name) if isinstance(holder, list) else name]
    if kind == _APPEND:  # `i` is where the list is cut first
        holder[key] = as_list(holder.get(key))[: count(change.get("i"))] + as_list(change.get("v"))
    elif kind in (_SET, _DELETE):
        holder[key] = change.get("v")
    else:
        raise ValueError(kind)
    return session


def _add_request(transcript: Transcript, request: Json) -> None:
    """Prefer what the model saw. A request that was cancelled has only what the screen showed."""
    by_button = bool(request.get("confirmation") or request.get("isSystemInitiated"))
    transcript.add_text("user", text_of(dig(request, "message", "text")), harness=by_button)
    transcript.model = transcript.model or label(request.get("modelId"))
    metadata, parts = as_dict(dig(request, "result", "metadata")), dicts_in(request.get("response"))
    shown = {label(part["toolCallId"]): part for part in parts if "toolCallId" in part}
    rounds = dicts_in(metadata.get("toolCallRounds"))
    for round in rounds:
        transcript.add_text("agent", text_of(round.get("response")))
        for given in dicts_in(round.get("toolCalls")):
            id = label(given.get("id"))
            call = transcript.add_call(label(given.get("name")), given.get("arguments"), id)
            if result := dig(metadata, "toolCallResults", id):
                call.text, call.answered = _text_in(dig(result, "content")), True
            _read_status(call, shown.get(id) or shown.get(id.partition("__vscode")[0], {}))
    for part in () if rounds else parts:
        if part.get("kind") == "toolInvocationSerialized":
            command = dig(part, "toolSpecificData", "commandLine", "original")
            arguments = {"command": command} if command else dig(part, "resultDetails", "input")
            call = transcript.add_call(label(part.get("toolId")), arguments)
            output = dig(part, "toolSpecificData", "terminalCommandOutput", "text")
            call.text = _text_in(output or dig(part, "resultDetails", "output"))
            call.answered = bool(call.text)
            _read_status(call, part)
        elif "kind" not in part:
            transcript.add_text("agent", text_of(part.get("value")))


def _read_status(call: TranscriptItem, shown: Json) -> None:
    code = dig(shown, "toolSpecificData", "terminalCommandState", "exitCode")
    if exit_code(code) or dig(shown, "resultDetails", "isError"):
        call.error = True
    confirmed = shown.get("isConfirmed")
    if confirmed is False or dig(confirmed, "type") == 0:
        call.text, call.rejected, call.answered = "", True, True


def _text_in(node: Any) -> str:
    """A result is plain text, or a tree of prompt elements with text at its leaves."""
    if isinstance(node, list):
        return "".join(map(_text_in, node))
    if isinstance(node, dict):
        text = _text_in(first(node, "value", "node", "children", "text"))
        return f"\n{text}" if node.get("lineBreakBefore") and text else text
    return text_of(node)
