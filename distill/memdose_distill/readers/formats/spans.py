"""Spans in the conventions of OpenTelemetry GenAI, OpenInference, MLflow and Vercel's AI SDK.

One trace is one run, and may mix them.
"""

from collections.abc import Iterator
from typing import Any, Literal

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_distill.readers.traces import Span, flat_span, indexed, raw_spans, read_trace
from memdose_dosing.dialects.blocks import tools_in
from memdose_dosing.dialects.fields import (
    as_dict,
    as_list,
    count,
    dicts_in,
    dig,
    first,
    label,
    parse_json,
    tokens_in,
    total,
)

_KINDS: dict[str, Literal["model", "tool", "agent"]] = {
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "completion"), "model"),
    **dict.fromkeys(
        ("chat_model", "ai.generatetext.dogenerate", "ai.streamtext.dostream"), "model"
    ),
    **dict.fromkeys(("tool", "execute_tool", "ai.toolcall"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent", "chain", "workflow", "invoke_workflow"), "agent"),
}
_KIND = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "traceloop.span.kind",
    "mlflow.spanType",
    "ai.operationId",
)
_PREFIXES = ("gen_ai.", "openinference.", "llm.", "traceloop.", "mlflow.", "ai.", "tool.")
_SESSION = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_MODEL = (
    "gen_ai.request.model",
    "llm.model_name",
    "gen_ai.response.model",
    "mlflow.llm.model",
    "ai.model.id",
)
_INPUT = ("input.value", "gen_ai.input", "traceloop.entity.input", "mlflow.spanInputs")
_OUTPUT = ("output.value", "gen_ai.output", "traceloop.entity.output", "mlflow.spanOutputs")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gen_ai.tool.arguments",
    "gen_ai.tool.input",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
)
_RESULT = (
    "gen_ai.tool.call.result",
    "gen_ai.tool.result",
    "gen_ai.tool.output",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
)


class SpanReader(EventReader):
    across_files = True

    def matches(self, record: Any) -> bool:
        return next(raw_spans(record), None) is not None and "messages" not in record

    def split(self, record: Any) -> Iterator[tuple[str, Any]]:
        for span in map(flat_span, raw_spans(record)):
            attributes = span["attributes"]
            if not any(key.startswith(_PREFIXES) for key in attributes):
                # Plumbing: only its place in the tree and its session matter.
                session = {key: attributes[key] for key in _SESSION if key in attributes}
                span |= {"attributes": session, "events": []}
            yield span["trace"], span

    def conversation(self, pieces: list[Any]) -> str:
        ids = (label(first(piece["attributes"], *_SESSION)) for piece in pieces)
        return next(filter(None, ids), "")

    def read(self, pieces: list[Any], log: LogFile) -> Iterator[RunDraft]:
        spans = [span_of(piece) for piece in pieces]
        if all(span.kind == "other" for span in spans):
            log.report.note(
                "Traces with no model, tool or agent span are not runs, and were left out."
            )
            return
        if not pieces[0]["trace"]:
            log.report.doubt(
                "Spans with no trace id, which were read as one run", len(spans), log.name
            )
        draft = read_trace(pieces[0]["trace"], spans)
        for piece in sorted(pieces, key=lambda piece: piece["start"], reverse=True):
            attributes = piece["attributes"]
            draft.fields |= attributes
            draft.transcript.tools |= _tools(attributes)
            draft.agent = label(first(attributes, "gen_ai.agent.name", "agent.name")) or draft.agent
            if session := label(first(attributes, *_SESSION)):
                draft.aliases = (session,)
            for held in (attributes, *piece["events"]):
                if name := label(held.get("gen_ai.evaluation.name")):
                    names = ("gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
                    draft.scores[name] = first(held, *names)
        yield draft


def span_of(piece: dict[str, Any]) -> Span:
    attributes = piece["attributes"]
    named = label(first(attributes, *_KIND)).lower()
    kind: Literal["model", "tool", "agent", "other"] = _KINDS.get(named, "other")
    sent, received = _messages(attributes, piece["events"])
    if kind == "other" and not named.startswith("ai."):
        # Tracers invent their own names for operations, so what a span holds decides.
        listed = dicts_in(sent) or dicts_in(received) if named else sent or received
        tool = first(attributes, *_NAME) and (not named or first(attributes, *_ARGUMENTS, *_RESULT))
        kind = "tool" if tool else "model" if listed else kind
    if kind == "tool":
        sent = first(attributes, *_ARGUMENTS, *_INPUT) or _said(sent)
        received = first(attributes, *_RESULT, *_OUTPUT) or _said(received)
    name = first(attributes, *_NAME, "traceloop.entity.name")
    return Span(
        id=piece["id"],
        parent=piece["parent"],
        start=piece["start"],
        kind=kind,
        type=named,
        name=label(name) or piece["name"].removeprefix("execute_tool "),
        input=sent or first(attributes, *_INPUT),
        output=received or first(attributes, *_OUTPUT),
        error=piece["error"],
        call_id=label(
            first(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
        ),
        model=label(first(attributes, *_MODEL)),
        tokens=_tokens(attributes),
    )


def _tools(attributes: dict[str, Any]) -> dict[str, Any]:
    return tools_in(
        first(attributes, "gen_ai.tool.definitions", "mlflow.chat.tools", "ai.prompt.tools")
        or indexed(attributes, "llm.request.functions")
        or [dig(item, "tool", "json_schema") for item in indexed(attributes, "llm.tools")]
    )


def _tokens(attributes: dict[str, Any]) -> int | None:
    sides = (("input", "prompt"), ("output", "completion"))
    names = (
        (f"gen_ai.usage.{new}_tokens", f"gen_ai.usage.{old}_tokens", f"llm.token_count.{old}")
        for new, old in sides
    )
    stated = total([count(first(attributes, *spellings)) for spellings in names])
    return tokens_in(attributes.get("mlflow.chat.tokenUsage")) if stated is None else stated


def _said(messages: Any) -> Any:
    """A tool's arguments or result, where the tracer recorded them as a message."""
    message = next(iter(dicts_in(messages)), {})
    part = next(iter(dicts_in(message.get("parts"))), {})
    return message.get("content") or first(part, "arguments", "response", "result")


def _messages(attributes: dict[str, Any], events: list[dict[str, Any]]) -> tuple[Any, Any]:
    for event in events:  # the newer conventions allow the same attributes on an event
        attributes = event | attributes
    sent, received = (
        parse_json(attributes.get(f"gen_ai.{side}.messages"))
        or indexed(attributes, f"gen_ai.{old}")
        or [_openinference(m) for m in indexed(attributes, f"llm.{side}_messages")]
        or _from_events(events, side)
        or parse_json(first(attributes, f"gcp.vertex.agent.llm_{vertex}", f"gen_ai.{old}"))
        for side, old, vertex in (
            ("input", "prompt", "request"),
            ("output", "completion", "response"),
        )
    )
    if "ai.prompt.messages" in attributes:
        said, calls = (attributes.get(f"ai.response.{key}") for key in ("text", "toolCalls"))
        sent = parse_json(attributes["ai.prompt.messages"])
        received = [{"role": "assistant", "content": said, "tool_calls": calls}]
    if prompt := parse_json(attributes.get("gen_ai.system_instructions")):
        sent = [{"role": "system", "content": prompt}, *as_list(sent)]
    return sent, received


def _openinference(item: Any) -> dict[str, Any]:
    message = dict(as_dict(dig(item, "message") or item))
    message["contents"] = [
        c.get("message_content", c) for c in dicts_in(message.get("contents"))
    ] or None
    message["tool_calls"] = [c.get("tool_call", c) for c in dicts_in(message.get("tool_calls"))]
    if name := message.get("function_call_name"):
        message["function_call"] = {
            "name": name,
            "arguments": message.get("function_call_arguments_json"),
        }
    return message


def _from_events(events: list[dict[str, Any]], side: str) -> list[dict[str, Any]]:
    messages = []
    for event in events:
        name = label(first(event, "event.name", "event"))
        body = as_dict(parse_json(event.get("gen_ai.event.content"))) or event
        if side == "output" and name == "gen_ai.choice":
            said = parse_json(first(body, "message", "content"))
            messages.append({"role": "assistant", **(as_dict(said) or {"content": said})})
        elif side == "input" and name.startswith("gen_ai.") and name.endswith(".message"):
            blocks = parse_json(body.get("content"))
            listed = {"content": blocks} if dicts_in(blocks) else {}
            said = {key: value for key, value in body.items() if "." not in key}
            messages.append({**said, "role": name.split(".")[1], **listed})
    return messages
