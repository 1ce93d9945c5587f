"""A run from a tree of spans, whichever tracer recorded them."""

from dataclasses import dataclass
from typing import Any, Literal

from memdose_distill.readers.draft import Draft
from memdose_distill.readers.fields import BadRecord, dig, first, label, parsed
from memdose_distill.readers.history import History
from memdose_distill.readers.messages import role_of, unwrap
from memdose_distill.readers.replies import reply_transcript, request_transcript
from memdose_distill.readers.shapes import text_of
from memdose_distill.readers.transcript import Event, Transcript
from memdose_dosing.delivery.query import task_within


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    id: str
    parent: str
    start: float
    kind: Literal["model", "tool", "agent", "other"]
    type: str = ""
    """What the tracer calls its kind."""
    name: str = ""
    input: Any = None
    output: Any = None
    error: str | None = None
    call_id: str = ""
    model: str = ""
    tokens: int | None = None


def draft_of_trace(trace_id: str, spans: list[Span]) -> Draft:
    by_id = {span.id or str(at): span for at, span in enumerate(spans)}
    spans = sorted(by_id.values(), key=lambda span: span.start)
    wrappers = {
        outer.id
        for span in spans
        if span.kind == "model" and (span.input or span.output)
        for outer in _ancestors(span, by_id, until="tool")
    }
    history = History()
    asked = ""
    for span in spans:
        if span.kind == "model" and span.id not in wrappers and (span.input or span.output):
            request = request_transcript(span.input)
            history.model_call(request, reply_transcript(span.output), span.tokens)
            if request.system and not asked:  # a planning call with no system prompt may come first
                asked = task_within(request.first_words())
        elif span.kind == "tool" and not _repeats(span, by_id.get(span.parent)):
            history.tool_ran(_tool_turn(span))
    agents = [span for span in spans if span.kind == "agent"]
    agents.sort(key=lambda span: len(_ancestors(span, by_id)))
    if not history.transcript.turns:
        for span in [span for span in agents if span.input or span.output][:1]:
            request, reply = request_transcript(span.input), reply_transcript(span.output)
            if reply.first_words():  # a graph's final state, which repeats its input
                request, reply = reply, Transcript()
            history.model_call(request, reply)
    transcript = history.finished()
    if not transcript.turns:
        raise BadRecord(
            f"the trace {trace_id[:40]} holds no messages or tool calls; "
            "turn on content capture in the tracer"
        )
    transcript.last_message = 0  # a trace is exported when it is over
    parents = {span.parent for span in spans}
    for span in spans:
        # What lies inside a call is told by that call, and a parent is told by its children.
        leaf = span.kind == "other" and (span.output or span.error) and span.id not in parents
        if leaf and not any(outer.kind in ("model", "tool") for outer in _ancestors(span, by_id)):
            transcript.unread.add((f"of type {span.type[:40] or 'span'!r}", span.id))
    models = (span.model for span in spans if span.kind == "model" and span.model)
    return Draft(
        transcript=transcript,
        task=next(filter(None, (_asked(span.input) for span in agents)), asked),
        model=next(models, ""),
        time=next((span.start for span in spans if span.start), None),
        name=trace_id,
        unique=len(trace_id) >= 16,
    )


def _ancestors(span: Span, by_id: dict[str, Span], until: str = "") -> list[Span]:
    found: list[Span] = []
    while (outer := by_id.get(span.parent)) and outer.kind != until and len(found) < 200:
        found.append(span := outer)
    return found


def _repeats(span: Span, parent: Span | None) -> bool:
    return parent is not None and parent.kind == "tool" and parent.name == span.name


def _tool_turn(span: Span) -> Event:
    arguments, output = parsed(span.input), parsed(span.output)
    if isinstance(arguments, dict) and arguments.keys() == {"input"}:
        arguments = arguments["input"]
    elif isinstance(dig(arguments, "kwargs"), dict):  # a Python call, recorded as it was made
        arguments = arguments["kwargs"] | ({"args": p} if (p := arguments.get("args")) else {})
    message = unwrap(output) if isinstance(output, dict) else {}
    told = role_of(message) == "tool"
    failed = first(output, "isError", "is_error") is True or span.error is not None
    failed = failed or (told and message.get("status") == "error")
    wrapped = told or isinstance(dig(output, "content"), list)
    text = text_of(message.get("content") if wrapped else span.output) or span.error or ""
    if span.error and span.error not in text:
        text = f"{span.error}\n{text}"
    id = span.call_id or label(message.get("tool_call_id"))
    answered = span.output is not None or failed
    return Event("call", text, span.name or "unknown", arguments, id, failed or None, answered)


def _asked(given: Any) -> str:
    given = parsed(parsed(given))
    words = first(given, "task", "prompt", "input", "question", "query") or given
    if isinstance(words, str):
        return words
    return request_transcript(given).first_words()
