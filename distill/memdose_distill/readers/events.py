"""Logs of events, a line each, in which messages, calls and results lie among bookkeeping."""

from typing import Any

from memdose_distill.readers.fields import Json, count, dig, first, has, keyword, tokens_in
from memdose_distill.readers.items import call_in
from memdose_distill.readers.messages import add_message, is_message, role_of, unwrap
from memdose_distill.readers.shapes import is_block, kind_of, snake, text_of, type_of
from memdose_distill.readers.tool_use import add_result
from memdose_distill.readers.tools import tools_in
from memdose_distill.readers.transcript import Transcript

_ENVELOPES = ("payload", "data", "event", "message", "item", "part")


def opened(line: Json) -> Json:
    """What an event says, out of its envelopes. Inner names and types overrule outer ones."""
    if snake(type_of(line)) in ("turn_begin", "steer_input"):  # Kimi CLI
        return {"role": "user", "content": dig(line, "payload", "user_input")}
    inner = next((line[key] for key in _ENVELOPES if isinstance(line.get(key), dict)), None)
    if inner is None or (is_spoken(line) and not _has_envelope(line, inner)):
        return line
    return opened(inner if type_of(inner) or "role" in inner else {**inner, "type": type_of(line)})


def _has_envelope(line: Json, inner: Json) -> bool:
    """Whether an event that reads as it stands only announces what lies deeper."""
    return "part" in line or "payload" in inner or has(inner.get("message"), "role")


def is_spoken(item: Json) -> bool:
    return is_message(item) and bool(role_of(message := unwrap(item)) or kind_of(message))


def add_event(transcript: Transcript, line: Json) -> None:
    item = opened(line)
    type = snake(type_of(item))
    if "arguments_part" in item:  # Kimi CLI streams the rest of a call's arguments
        for call in [turn for turn in transcript.turns[-1:] if turn.kind == "call"]:
            call.arguments = text_of(call.arguments) + text_of(item["arguments_part"])
    elif not kind_of(item) and (ran := call_in(item)):
        transcript.turns.append(ran)
    elif _answers(item, type) and not is_block(item):
        add_result(transcript, {"content": item["content"], "status": item.get("status")})
    elif is_spoken(item):
        add_message(transcript, item)
    elif is_block(item):
        transcript.say("agent", text_of(item))
    elif type.endswith("_undo"):
        transcript.undo(count(item.get("count")) or 1)
    else:
        _take_facts(transcript, item, type)
        transcript.pass_over_event(item)


def _answers(item: Json, type: str) -> bool:
    """Some harnesses log a result as the model's own step, and type it after the tool."""
    speech = "message" in type or "response" in type or "tool_calls" in item
    return (
        bool(type) and not speech and keyword(item.get("source")) == "model" and "content" in item
    )


def _take_facts(transcript: Transcript, item: Any, type: str) -> None:
    transcript.instruct(text_of(item.get("systemPrompt")))
    if isinstance(listed := item.get("tools"), list):
        transcript.tools |= tools_in(listed)
    if isinstance(model := first(item, "model", "selectedModel", "newModel"), str):
        transcript.model = transcript.model or model
    if type == "usage_record":
        transcript.tokens.append(tokens_in(item.get("usage")))
