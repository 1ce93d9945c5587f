"""Messages in every dialect: OpenAI chat and Responses, Anthropic, LangChain, Gemini and more.

Logs mix them freely, so each message and each block is read by what it holds.
"""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from distill.readers.fields import (
    BadRecord,
    Json,
    as_map,
    dig,
    first,
    has,
    label,
    maps,
    parsed,
    tokens_in,
)
from distill.readers.transcript import Transcript

_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "model", "gpt", "bot", "tool-call"), "agent"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "environment"), "tool"),
    **dict.fromkeys(("tool-response", "tool_result", "toolresult", "function_response"), "tool"),
    **dict.fromkeys(("exit", "remove", "reasoning"), "silent"),
    "function_call": "call",
}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call", "toolCall"}
_RESULTS = {"function_response", "tool_call_response", "tool-result", "tool-return"}
_UNSPOKEN = {"thinking", "redacted_thinking", "reasoning", "item_reference", "compaction"}
_MEDIA = ("image", "audio", "file", "document", "video", "blob")
_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "action")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    message = unwrap(value)
    if _is_call(kind := label(message.get("type"))) or _is_result(kind) or kind in _UNSPOKEN:
        return True
    content = ("content", "parts", "tool_calls", "function_call", "value", "text", "contents")
    return bool(_role_name(message)) and any(key in message for key in content)


def unwrap(message: Json) -> Json:
    """The message inside LangChain's and the SDKs' envelopes."""
    if "role" in message and "message" not in message:
        return message
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        return {**as_map(message.get("kwargs")), "type": label(path[-1])}
    if isinstance(message.get("data"), dict) and "content" in message["data"]:
        return {**message["data"], "type": message.get("type")}
    if isinstance(inner := message.get("message"), dict):
        return {"role": first(message, "role", "type"), **inner}
    return {**message, "content": inner} if inner and "content" not in message else message


def _role_name(message: Json) -> str:
    if name := label(first(message, "role", "from")):
        return name.lower().removeprefix("messagerole.")
    name = label(message.get("type")).lower().removesuffix("chunk").removesuffix("message")
    return name if name in _ROLES else ""


def role_of(message: Json) -> str:
    return _ROLES.get(_role_name(message), "")


def transcript_of(messages: Iterable[Any]) -> Transcript:
    transcript = Transcript()
    for number, message in enumerate(messages, 1):
        if isinstance(message, list | tuple) and len(message) == 2 and label(message[0]) in _ROLES:
            message = {"role": message[0], "content": message[1]}
        if not isinstance(message, dict):
            raise BadRecord(f"message {number} is not an object with a role and content")
        add_message(transcript, message)
    return transcript


def add_message(transcript: Transcript, message: Json) -> None:
    message = unwrap(message)
    role = role_of(message)
    if "role" not in message and role in ("", "call") and _add_block(transcript, message):
        return
    content = first(message, "content", "parts", "contents", "value", "text", "refusal")
    if role == "system":
        transcript.instruct(text_of(content))
    elif role == "call":
        _add_call(transcript, as_map(parsed(content)))
    elif role == "tool" and not any(_is_result(_kind(block)) for block in maps(content)):
        if message.get("requestor") != "user":
            _add_result(transcript, message, content)
    elif role in ("user", "agent", "tool"):
        _add_turn(transcript, message, role, content)
    elif not role and _role_name(message):
        raise BadRecord(f"a message has the unknown role {_role_name(message)[:40]!r}")
    elif not role and "type" not in message:
        raise BadRecord("a message has no role")
    elif not role and label(message.get("type")) not in _UNSPOKEN:
        transcript.pass_over(message)


def _add_turn(transcript: Transcript, message: Json, role: str, content: Any) -> None:
    start = len(transcript.turns)
    calls = maps(parsed(message.get("tool_calls"))) + maps(message.get("invalid_tool_calls"))
    extra = message.get("additional_kwargs")
    calls = calls or maps(dig(extra, "tool_calls"))
    calls = calls or maps([message.get("function_call") or dig(extra, "function_call")])
    words: list[str] = []
    say = partial(
        transcript.say, "agent" if role == "agent" else "user", harness=bool(message.get("harness"))
    )
    for block in content if isinstance(content, list) else [content]:
        kind = _kind(block) if isinstance(block, dict) else ""
        if _is_call(kind) and calls:
            continue  # LangChain keeps the provider's own blocks beside its `tool_calls`
        if _is_call(kind) or _is_result(kind):
            say("\n".join(words))
            words = []
            _add_block(transcript, block)
        elif text := text_of(block):
            words.append(text)
    say("\n".join(words))
    if role != "agent":
        return  # a simulated user's calls and tokens are not the agent's
    for call in calls:
        _add_call(transcript, call)
    if len(transcript.turns) > start:
        usage = first(message, "usage", "usage_metadata")
        transcript.tokens.append(tokens_in(usage or dig(message, "extra", "response", "usage")))
    model = message.get("model") or first(message.get("response_metadata"), "model_name", "model")
    if model and model != "<synthetic>":
        transcript.model = transcript.model or label(model)


def _kind(block: Json) -> str:
    if kind := label(block.get("type")):
        return kind
    if first(block, "functionCall", "function_call", "toolUse"):
        return "tool_use"
    return (
        "tool_result" if first(block, "functionResponse", "function_response", "toolResult") else ""
    )


def _is_call(kind: str) -> bool:
    return kind in _CALLS or kind.endswith("_call")


def _is_result(kind: str) -> bool:
    return kind in _RESULTS or kind.endswith(("tool_result", "_call_output"))


def _add_block(transcript: Transcript, block: Json) -> bool:
    kind = _kind(block)
    if _is_call(kind):
        _add_call(
            transcript, as_map(first(block, "functionCall", "function_call", "toolUse")) or block
        )
    elif _is_result(kind):
        block = as_map(first(block, "functionResponse", "function_response", "toolResult")) or block
        _add_result(transcript, block, first(block, "content", "output", "response", "result"))
    return _is_call(kind) or _is_result(kind)


def _add_call(transcript: Transcript, call: Json) -> None:
    inner = as_map(first(call, "function", "custom")) or call
    name = label(first(inner, "name", "function", "toolName", "tool_name", "function_name"))
    hosted = label(call.get("type")).removesuffix("_call")
    arguments = first(inner, *_ARGUMENTS, "code", "queries")
    turn = transcript.call(name or hosted, arguments, label(first(call, *_CALL_ID)))
    # Tools that the provider runs carry their own result, as do calls that did not parse.
    if outcome := first(call, "error", "parse_error", "output", "outputs", "results"):
        turn.text = text_of(outcome)
    if first(call, "error", "parse_error") or call.get("status") == "failed":
        turn.error = True


def _add_result(transcript: Transcript, holder: Json, content: Any) -> None:
    text, error = text_of(content), holder.get("error")
    if error and not isinstance(error, bool):
        text = "\n".join(filter(None, [text_of(dig(error, "message") or error), text]))
    flag = first(holder, "is_error", "isError", "error")
    kind = label(dig(content, "type"))
    flagged = bool(flag) and flag not in ("false", "False")
    typed = kind.startswith("error") or kind.endswith("_error")
    failed: bool | None = None
    if flagged or typed or holder.get("status") in ("error", "failed"):
        failed = True
    elif type(code := dig(holder, "extra", "returncode")) is int:
        failed = code != 0
    elif holder.get("is_error") is False and holder.get("role") == "tool":
        failed = False  # set on purpose, unlike the defaults that SDKs write into other dialects
    ids = holder.get("tool_call_ids")
    call = ids[0] if isinstance(ids, list) and ids else first(holder, *_CALL_ID)
    name = label(first(holder, "name", "function", "toolName"))
    transcript.result(text, label(call), name, failed).rejected |= holder.get("rejected") is True


def text_of(content: Any) -> str:
    """The words in a string, a block or a list of blocks. Other data is kept as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(b, str) or _is_block(b) for b in content):
        return "\n".join(filter(None, map(text_of, content))) if content else "[]"
    if not _is_block(content):
        return json.dumps(content, ensure_ascii=False, default=str)
    kind = label(content.get("type"))
    if kind in _UNSPOKEN or content.get("thought") is True:
        return ""
    words = first(content, "text", "content", "value", "refusal")
    return f"[{kind}]" if any(medium in kind for medium in _MEDIA) else text_of(words)


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = label(value.get("type"))
    if kind in _UNSPOKEN or kind in ("text", "input_text", "output_text", "refusal", "error-text"):
        return True
    if any(medium in kind for medium in _MEDIA):
        carriers = ("source", "image_url", "image", "data", "input_audio", "file", "file_data")
        return any(key in value for key in (*carriers, "file_id", "audio", "mime_type"))
    return has(value, "text") and value.keys() <= {"text", "thought", "thought_signature"}
