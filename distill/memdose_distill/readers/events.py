"""Read logs of events, in which messages, calls and results lie among bookkeeping."""

import re
import shlex
from typing import Any

from memdose_dosing.dialects.blocks import is_block, kind_of, snake, text_of, tools_in, type_of
from memdose_dosing.dialects.fields import (
    Json,
    count,
    dig,
    exit_code,
    first,
    has,
    keyword,
    label,
    tokens_in,
)
from memdose_dosing.dialects.messages import add_message, add_result, is_message, role_of, unwrap
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem

_ENVELOPES = ("payload", "data", "event", "message", "item", "part")


def unwrap_event(line: Json) -> Json:
    """Take an event out of its envelopes. Inner names and types overrule outer ones."""
    if snake(type_of(line)) in ("turn_begin", "steer_input"):  # Kimi CLI
        return {"role": "user", "content": dig(line, "payload", "user_input")}
    inner = next((line[key] for key in _ENVELOPES if isinstance(line.get(key), dict)), None)
    if inner is None or (is_speech(line) and not _has_envelope(line, inner)):
        return line
    return unwrap_event(
        inner if type_of(inner) or "role" in inner else {**inner, "type": type_of(line)}
    )


def _has_envelope(line: Json, inner: Json) -> bool:
    """Whether an event that reads as it stands only announces what lies deeper."""
    return "part" in line or "payload" in inner or has(inner.get("message"), "role")


def is_speech(item: Json) -> bool:
    """Say whether an unwrapped event is a message, a call or a result."""
    return is_message(item) and bool(role_of(message := unwrap(item)) or kind_of(message))


def add_event(transcript: Transcript, line: Json) -> None:
    """Add one line of an event log to a transcript."""
    item = unwrap_event(line)
    type = snake(type_of(item))
    if "arguments_part" in item:  # Kimi CLI streams the rest of a call's arguments
        for call in [turn for turn in transcript.turns[-1:] if turn.kind == "call"]:
            call.arguments = text_of(call.arguments) + text_of(item["arguments_part"])
    elif not kind_of(item) and (ran := codex_call(item)):
        transcript.turns.append(ran)
    elif _answers(item, type) and not is_block(item):
        add_result(transcript, {"content": item["content"], "status": item.get("status")})
    elif is_speech(item):
        add_message(transcript, item)
    elif is_block(item):
        transcript.add_text("agent", text_of(item))
    elif type.endswith("_undo"):
        transcript.undo(count(item.get("count")) or 1)
    else:
        _take_facts(transcript, item, type)
        transcript.skip_event(item)


def _answers(item: Json, type: str) -> bool:
    """Some harnesses log a result as the model's own step, and type it after the tool."""
    speech = "message" in type or "response" in type or "tool_calls" in item
    return (
        bool(type) and not speech and keyword(item.get("source")) == "model" and "content" in item
    )


def _take_facts(transcript: Transcript, item: Any, type: str) -> None:
    transcript.add_system_prompt(text_of(item.get("systemPrompt")))
    if isinstance(listed := item.get("tools"), list):
        transcript.tools |= tools_in(listed)
    if isinstance(model := first(item, "model", "selectedModel", "newModel"), str):
        transcript.model = transcript.model or model
    if type == "usage_record":
        transcript.tokens.append(tokens_in(item.get("usage")))


# Codex's items, each a call with its result. Its rollouts, streams and cloud threads hold them.

_IN_A_SHELL = re.compile(r"\S*sh -l?c ")


def codex_call(given: Json) -> TranscriptItem | None:
    """Give the call that one of Codex's completed items reports, or None for other items."""
    item = {snake(key): value for key, value in given.items()}
    kind, status = snake(type_of(item)), keyword(item.get("status"))
    output = first(item, "aggregated_output", "stderr", "stdout")
    arguments: Any
    if kind == "command_execution":
        tool, arguments = "exec_command", {"cmd": _command(item.get("command"))}
    elif kind == "file_change":
        tool, arguments = "apply_patch", {"changes": item.get("changes")}
    elif kind in ("mcp_tool_call", "collab_tool_call"):
        tool, arguments = label(item.get("tool")), first(item, "arguments", "prompt")
        output = dig(item, "error", "message") or dig(item, "result", "content")
    elif kind == "web_search":
        tool, arguments = kind, {"query": item.get("query")}
    else:
        return None
    failed = status == "failed" or bool(
        exit_code(item.get("exit_code")) or dig(item, "result", "isError")
    )
    error = failed or (False if "exit_code" in item else None)
    ran = TranscriptItem(
        "call", text_of(output), tool, arguments, label(item.get("id")), error, True
    )
    ran.rejected = status == "declined"
    return ran


def _command(given: Any) -> str:
    """The command line, without the shell that Codex starts for it."""
    if isinstance(given, str) and _IN_A_SHELL.match(given):
        try:
            given = shlex.split(given)
        except ValueError:
            return str(given)
    if not isinstance(given, list):
        return text_of(given)
    words = [str(word) for word in given]
    return words[2] if len(words) == 3 and _IN_A_SHELL.match(" ".join(words)) else shlex.join(words)
