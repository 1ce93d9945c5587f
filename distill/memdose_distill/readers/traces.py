"""Build a run from a tree of spans, whichever tracer recorded them, and join traces."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from memdose_distill.readers.model_calls import (
    CallHistory,
    key_of,
    reply_transcript,
    request_transcript,
)
from memdose_distill.readers.protocol import RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import (
    BadRecord,
    as_dict,
    as_list,
    dicts_in,
    dig,
    first,
    label,
    parse_json,
    sort_time,
)
from memdose_dosing.dialects.messages import role_of, unwrap
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem
from memdose_dosing.messages import task_within


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """One span, in the same shape for every tracer."""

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


def read_trace(trace_id: str, spans: list[Span]) -> RunDraft:
    """Build a run from the spans of one trace."""
    by_id = {span.id or str(at): span for at, span in enumerate(spans)}
    spans = sorted(by_id.values(), key=lambda span: span.start)
    wrappers = {
        outer.id
        for span in spans
        if span.kind == "model" and (span.input or span.output)
        for outer in _ancestors(span, by_id, until="tool")
    }
    history = CallHistory()
    asked = ""
    for span in spans:
        if span.kind == "model" and span.id not in wrappers and (span.input or span.output):
            request = request_transcript(span.input)
            history.model_call(request, reply_transcript(span.output), span.tokens)
            if request.system and not asked:  # a planning call with no system prompt may come first
                asked = task_within(request.first_request())
        elif span.kind == "tool" and not _repeats(span, by_id.get(span.parent)):
            history.tool_ran(_tool_turn(span))
    agents = [span for span in spans if span.kind == "agent"]
    agents.sort(key=lambda span: len(_ancestors(span, by_id)))
    if not history.transcript.turns:
        for span in [span for span in agents if span.input or span.output][:1]:
            request, reply = request_transcript(span.input), reply_transcript(span.output)
            if reply.first_request():  # a graph's final state, which repeats its input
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
    return RunDraft(
        transcript=transcript,
        task=next(filter(None, (_asked(span.input) for span in agents)), asked),
        model=next(models, ""),
        time=next((span.start for span in spans if span.start), None),
        name=trace_id,
        unique=len(trace_id) >= 16,
    )


def join_traces(traces: list[RunDraft]) -> list[RunDraft]:
    """Join the traces that share a session id, each of them one turn, into their conversation.

    Some people put a whole experiment in one session. So a trace begins another run if it names
    another task, or if it repeats no history and both it and the run before it have scores.
    The run has the id of its first trace, and the scores of its latest.
    """
    runs: list[RunDraft] = []
    for trace in sorted(traces, key=lambda trace: sort_time(trace.time)):
        turns = trace.transcript.turns
        repeats = any(turn.from_request and turn.kind != "user" for turn in turns)
        run = next((r for r in reversed(runs) if trace.task_id in ("", r.task_id)), None)
        if run is None or (run.scores and trace.scores and not repeats):
            runs.append(trace)
            continue
        joined, later = run.transcript, trace.transcript
        joined.turns += list(_new_turns(joined.turns, turns)) if repeats else turns
        for prompt in later.system:
            joined.add_system_prompt(prompt)
        joined.tokens += later.tokens
        joined.tools |= later.tools
        joined.unread |= later.unread
        joined.unparsed += later.unparsed
        run.scores |= trace.scores
        run.fields |= trace.fields
        run.aliases = (trace.name, *run.aliases)
    return runs


def _new_turns(
    earlier: list[TranscriptItem], turns: list[TranscriptItem]
) -> Iterator[TranscriptItem]:
    """Give a trace's turns without the history that it repeats, which may have been trimmed."""
    known = Counter(map(key_of, earlier))
    waiting = {turn.id: turn for turn in earlier if turn.kind == "call" and not turn.answered}
    first_reply = next((at for at, turn in enumerate(turns) if not turn.from_request), None)
    if first_reply is None:  # only the final state was traced
        request = max((at for at, turn in enumerate(turns) if turn.kind == "user"), default=0)
        own = range(request, len(turns))
    else:  # the request is new even if it is one more "yes"
        own = range(first_reply - (turns[first_reply - 1].kind == "user"), first_reply)
    in_history = False
    for at, turn in enumerate(turns):
        if at in own or not turn.from_request:
            in_history = False
            yield turn
        elif turn.kind == "call" and (call := waiting.pop(turn.id, None)):
            call.text, call.error, call.answered = turn.text, turn.error, turn.answered
        elif known[key_of(turn)]:
            known[key_of(turn)] -= 1
            in_history = True
        elif not (in_history and turn.kind == "agent"):  # or it is a reply, sent back reworded
            in_history = False
            yield turn


def _ancestors(span: Span, by_id: dict[str, Span], until: str = "") -> list[Span]:
    found: list[Span] = []
    while (outer := by_id.get(span.parent)) and outer.kind != until and len(found) < 200:
        found.append(span := outer)
    return found


def _repeats(span: Span, parent: Span | None) -> bool:
    return parent is not None and parent.kind == "tool" and parent.name == span.name


def _tool_turn(span: Span) -> TranscriptItem:
    arguments, output = parse_json(span.input), parse_json(span.output)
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
    return TranscriptItem(
        "call", text, span.name or "unknown", arguments, id, failed or None, answered
    )


def _asked(given: Any) -> str:
    given = parse_json(parse_json(given))
    words = first(given, "task", "prompt", "input", "question", "query") or given
    if isinstance(words, str):
        return words
    return request_transcript(given).first_request()


# Spans out of their containers: OTLP, Tempo, Jaeger, SDK dumps and Phoenix tables.

_NESTS = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "spans",
    "instrumentationLibrarySpans",
    "data",
    "trace",
    "result",
)


def raw_spans(value: Any) -> Iterator[dict[str, Any]]:
    """Find the spans in a record, however deeply its container nests them."""
    if isinstance(value, dict) and _id(value, "span"):
        yield value
    elif isinstance(value, dict):
        for nest in _NESTS:
            held = value.get(nest)
            for item in held if isinstance(held, list) else [held] if held else ():
                yield from raw_spans(item)


def _id(span: dict[str, Any], of: str) -> str:
    given = first(span, f"{of}Id", f"{of}ID", f"{of}_id", f"context.{of}_id")
    return _hex(given or dig(span, "context", f"{of}_id"))


def _hex(given: Any) -> str:
    """Protobuf's JSON writes ids in base64, and everything else in hex."""
    id = label(given).removeprefix("0x")
    if re.fullmatch(r"[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{11}=", id):
        return base64.b64decode(id).hex()
    return id


def flat_span(span: dict[str, Any]) -> dict[str, Any]:
    """Give a span from any container the same few fields."""
    attributes = attributes_of(first(span, "attributes", "tags", "span_attributes"))
    for key, value in span.items():
        if key.startswith("attributes.") and value is not None:
            attributes |= _flattened(key.removeprefix("attributes."), value)
    attributes |= {k: parse_json(v) for k, v in attributes.items() if k.startswith("mlflow.")}
    if kind := span.get("span_kind"):
        attributes.setdefault("openinference.span.kind", kind)
    events = [
        {
            "event.name": first(event, "name", "event_name"),
            **attributes_of(first(event, "attributes", "fields")),
        }
        for event in dicts_in(first(span, "events", "logs", "span_events"))
    ]
    references = [reference.get("spanID") for reference in dicts_in(span.get("references"))]
    parent = first(span, "parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId")
    parent = parent or first(
        span.get("parent") or span.get("parentSpanContext"), "span_id", "spanId"
    )
    start = first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    return {
        "trace": _id(span, "trace"),
        "id": _id(span, "span"),
        "parent": _hex(parent or next(iter(references), "")),
        "name": label(first(span, "name", "operationName")),
        "start": sort_time(start),
        "error": _error(span, attributes, events),
        "attributes": attributes,
        "events": events,
    }


def _error(span: Any, attributes: dict[str, Any], events: list[dict[str, Any]]) -> str | None:
    status = span.get("status")
    code = first(status, "code", "status_code") or span.get("status_code") or status
    code = label(code or attributes.get("otel.status_code")).upper()
    if code != "2" and "ERROR" not in code and not first(attributes, "error.type", "error"):
        return None
    said = first(status, "message", "description") or span.get("status_message")
    raised = next((e["exception.message"] for e in events if "exception.message" in e), None)
    return label(said or raised or first(attributes, "otel.status_description", "error.type"))


def attributes_of(given: Any) -> dict[str, Any]:
    """Give a span's attributes as one object with dotted keys."""
    given = parse_json(given)
    pairs = {label(pair.get("key")): _any_value(pair.get("value")) for pair in dicts_in(given)}
    flat: dict[str, Any] = {}
    for key, value in (pairs or as_dict(given)).items():
        flat |= _flattened(key, value)
    return flat


def _flattened(key: str, value: Any) -> dict[str, Any]:
    """Phoenix nests the attributes that exporters write with dots."""
    whole = key.endswith(("value", "arguments", "result", "message")) or key.startswith("mlflow.")
    if whole or not isinstance(value, dict):
        return {key: value}
    return {k: v for name, x in value.items() for k, v in _flattened(f"{key}.{name}", x).items()}


def _any_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if array := first(value, "arrayValue", "array_value"):
        return [_any_value(item) for item in as_list(dig(array, "values"))]
    if pairs := first(value, "kvlistValue", "kvlist_value"):
        return {
            label(p.get("key")): _any_value(p.get("value")) for p in dicts_in(dig(pairs, "values"))
        }
    return next(iter(value.values()), None)


def indexed(attributes: dict[str, Any], prefix: str) -> list[Any]:
    """Rebuild the list that was flattened into keys such as `prefix.0.role`."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key == prefix or key.startswith(f"{prefix}."):
            _plant(tree, f"all{key[len(prefix) :]}", parse_json(value) if key == prefix else value)
    return as_list(_listed(tree).get("all"))


def _plant(tree: dict[str, Any], key: str, value: Any) -> None:
    *path, leaf = key.split(".")
    for name in path:
        if not isinstance(tree.get(name), dict):
            tree[name] = {}
        tree = tree[name]
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for number, item in enumerate(value):  # Phoenix's lists of objects with dotted keys
            for name, inner in item.items():
                _plant(tree, f"{leaf}.{number}.{name}", inner)
    else:
        tree[leaf] = value


def _listed(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() and len(key) < 9 for key in tree):
        return [_listed(tree[key]) for key in sorted(tree, key=int)]
    return {key: _listed(value) for key, value in tree.items()}
