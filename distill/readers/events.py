"""Logs of events, a line each, in which messages, calls and results lie among bookkeeping."""

from typing import Any

from distill.readers.fields import Json, count, dig, first, has, tokens_in
from distill.readers.messages import add_message, is_message, role_of, unwrap
from distill.readers.shapes import is_block, kind_of, snake, text_of, type_of
from distill.readers.tools import tools_in
from distill.readers.transcript import Transcript

_ENVELOPES = ("payload", "data", "event", "message", "item", "part")


def opened(line: Json) -> Json:
    """What an event says, out of its envelopes. Inner names and types overrule outer ones."""
    if snake(type_of(line)) in ("turn_begin", "steer_input"):  # Kimi CLI
        return {"role": "user", "content": dig(line, "payload", "user_input")}
    if kind_of(line) != "call" or "part" in line or not has(line, "type"):
        inner = next((line[key] for key in _ENVELOPES if isinstance(line.get(key), dict)), None)
        if inner is not None and not is_spoken(line, outermost=True):
            return opened(inner if type_of(inner) else {**inner, "type": line.get("type")})
    return line


def is_spoken(item: Json, outermost: bool = False) -> bool:
    if outermost and "part" in item:
        return False
    if outermost and isinstance(inner := item.get("message"), dict) and "payload" in inner:
        return False
    return is_message(item) and bool(role_of(message := unwrap(item)) or kind_of(message))


def add_event(transcript: Transcript, line: Json) -> None:
    item = opened(line)
    type = snake(type_of(item))
    if "arguments_part" in item:  # Kimi CLI streams the rest of a call's arguments
        for call in [turn for turn in transcript.turns[-1:] if turn.kind == "call"]:
            call.arguments = text_of(call.arguments) + text_of(item["arguments_part"])
    elif is_spoken(item):
        add_message(transcript, item)
    elif is_block(item):
        transcript.say("agent", text_of(item))
    elif type.endswith("_undo"):
        transcript.undo(count(item.get("count")) or 1)
    else:
        _take_facts(transcript, item, type)
        transcript.pass_over_event(item)


def _take_facts(transcript: Transcript, item: Any, type: str) -> None:
    transcript.instruct(text_of(item.get("systemPrompt")))
    if isinstance(listed := item.get("tools"), list):
        transcript.tools |= tools_in(listed)
    if isinstance(model := first(item, "model", "selectedModel", "newModel"), str):
        transcript.model = transcript.model or model
    if type == "usage_record":
        transcript.tokens.append(tokens_in(item.get("usage")))
