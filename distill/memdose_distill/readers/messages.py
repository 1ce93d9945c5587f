"""Messages in every dialect: OpenAI chat and Responses, Anthropic, LangChain, Gemini and more.

Logs mix them freely, so each message and each block is read by what it holds. Whatever is left
over goes to the transcript's account of what it did not take.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from memdose_distill.readers.fields import (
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
from memdose_distill.readers.shapes import CALL_ID, NAME, is_block, kind_of, snake, text_of, type_of
from memdose_distill.readers.tool_use import add_call, add_result
from memdose_distill.readers.transcript import Transcript

_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "model", "gpt", "bot", "gemini"), "agent"),
    **dict.fromkeys(("system", "developer", "_system_prompt"), "system"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "environment"), "tool"),
    **dict.fromkeys(("tool_response", "tool_result", "toolresult", "function_response"), "tool"),
    **dict.fromkeys(("exit", "remove", "reasoning", "info"), "silent"),
    "tool_call": "agent",
    "function_call": "call",
}
_CONTENT = ("content", "parts", "contents", "value", "text", "refusal", "blocks")
_CALLS = ("tool_calls", "toolCalls", "toolRequests", "toolInvocations", "tool_uses")
_SPEAKER = ("source", "sender", "speaker", "author", "variant")
_NOT_TYPED = ("harness", "synthetic", "isMeta")
_READ = frozenset(
    (*_CONTENT, *_CALLS, *_NOT_TYPED, "invalid_tool_calls", "function_call", "role", "from", "type")
) | {"id", "name", "model", "usage", "timestamp", "message", "data", "kind", "cost", "source"}
_ASIDES = re.compile(r"reason|think|thought|signature|_id$|Id$|ID$|^id|uuid|time|_at$|model")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    message = unwrap(value)
    if type_of(message) and kind_of(message):
        return True
    keys = (*_CONTENT, *_CALLS, "function_call")
    return bool(_role_name(message)) and any(key in message for key in keys)


def unwrap(message: Json) -> Json:
    """The message inside LangChain's, the SDKs' and the harnesses' envelopes."""
    if "role" in message and "message" not in message:
        return message
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        return {**as_map(message.get("kwargs")), "type": label(path[-1])}
    if isinstance(data := message.get("data"), dict) and ("content" in data or "role" in data):
        return {**data, "type": message.get("type")}
    if has(message.get("info"), "role"):  # OpenCode
        return {**message, **message["info"], "info": None}
    if message.get("kind") in ("request", "response") and "parts" in message:  # pydantic-ai
        return {**message, "role": "user" if message["kind"] == "request" else "assistant"}
    if has(message.get("content"), "role", "parts"):  # Google's ADK
        return {**message, "content": None, **message["content"]}
    if isinstance(inner := message.get("message"), dict):
        role = message.get("role") or (message.get("type") if role_of(message) else None)
        return {"role": role, **inner} if role else inner
    return {**message, "content": inner} if inner and "content" not in message else message


def _role_name(message: Json) -> str:
    if isinstance(role := message.get("role"), str) and role in _ROLES:
        return role
    if name := label(first(message, "role", "from")):
        return snake(name.lower().removeprefix("messagerole."))
    speakers = (type_of(message), *(message.get(key) for key in _SPEAKER))
    return next((r for name in speakers if isinstance(name, str) and (r := _role_in(name))), "")


@lru_cache(maxsize=1024)
def _role_in(type: str) -> str:
    """The role in a type such as `AIMessageChunk` or `user.message`."""
    name = re.sub(r"_?(?:message|input)?_?(?:chunk|event)?$", "", snake(type))
    return name if name in _ROLES else ""


def role_of(message: Json) -> str:
    return _ROLES.get(_role_name(message), "")


def transcript_of(messages: Iterable[Any]) -> Transcript:
    transcript = Transcript()
    for number, message in enumerate(messages, 1):
        if isinstance(message, list | tuple) and len(message) == 2 and label(message[0]) in _ROLES:
            message = {"role": message[0], "content": message[1]}
        if not isinstance(message := parsed(message), dict):
            raise BadRecord(f"message {number} is not an object with a role and content")
        add_message(transcript, message)
    return transcript


def add_message(transcript: Transcript, message: Json) -> None:
    start = len(transcript.turns)
    transcript.check_length()
    _add(transcript, unwrap(message))
    if len(transcript.turns) > start:
        transcript.last_message = len(transcript.turns) - start


def _add(transcript: Transcript, message: Json) -> None:
    role, content = role_of(message), first(message, *_CONTENT)
    an_item = "role" not in message or ("type" in message and first(message, *NAME, *CALL_ID))
    kind = kind_of(message) if an_item else ""
    if kind:
        listed: list[Json] = [
            item for item in maps(content) if first(item, *NAME) and not type_of(item)
        ]
        for item in listed or [message]:  # AutoGen's events each list several
            _add_block(transcript, item, kind)
    elif role == "system":
        transcript.instruct(text_of(content))
    elif role == "call":
        for call in maps(given := parsed(content)) or [as_map(given)]:
            add_call(transcript, call)
    elif role == "tool" and (
        isinstance(content, str) or "result" not in map(kind_of, maps(content))
    ):
        if message.get("requestor") != "user":
            _add_results(transcript, message, content)
    elif role in ("user", "agent", "tool"):
        _add_turn(transcript, message, role, content)
    elif not role and _role_name(message):
        raise BadRecord(f"a message has the unknown role {_role_name(message)[:40]!r}")
    elif not role and not type_of(message):
        raise BadRecord("a message has no role")
    elif not role:
        transcript.pass_over(message)


def _add_results(transcript: Transcript, message: Json, content: Any) -> None:
    """Data sets answer several calls with one message that lists the results and has no ids."""
    listed = None if first(message, *CALL_ID, "id", "name") else parsed(content)
    if isinstance(listed, list) and 1 < len(listed) == transcript.waiting():
        for item in listed:
            add_result(transcript, {"content": item})
    else:
        add_result(transcript, message)


def _add_turn(transcript: Transcript, message: Json, role: str, content: Any) -> None:
    start = len(transcript.turns)
    blocks = content if isinstance(content, list) else [] if content is None else [content]
    if "blocks" in message and message["blocks"] is not content:
        blocks = [*blocks, *maps(message.get("blocks"))]
    calls = _calls_beside(message)
    by_harness = any(map(message.get, _NOT_TYPED)) or from_elsewhere(message)
    words: list[str] = []

    def flush() -> None:
        transcript.say("agent" if role == "agent" else "user", "\n".join(words), by_harness)
        words.clear()

    if role == "user":
        transcript.instruct(label(message.get("instructions")))
    for block in blocks:
        kind = kind_of(block) if isinstance(block, dict) else ""
        if kind == "call" and calls:
            continue  # LangChain keeps the provider's own blocks beside its `tool_calls`
        if kind:
            if kind != "unspoken":
                flush()
            _add_block(transcript, block, kind)
        elif has(block, "part_kind") and not is_block(block):  # pydantic-ai's own additions
            if block["part_kind"] in ("system-prompt", "instruction"):
                transcript.instruct(text_of(block.get("content")))
            elif block["part_kind"] == "retry-feedback":
                transcript.say("user", text_of(block.get("content")), harness=True)
            else:
                transcript.pass_over_event(block)
        elif dig(block, "synthetic") and role == "user":
            flush()
            transcript.say("user", text_of(block), harness=True)
        elif text := text_of(block):
            words.append(text)
            if not (isinstance(block, str) or is_block(block)):
                transcript.search(block, "content")
    flush()
    if not _READ.issuperset(message):
        _account_for(transcript, message, silent=len(transcript.turns) == start and not calls)
    if role != "agent":
        return  # a simulated user's calls and tokens are not the agent's
    for call in calls:
        add_call(transcript, call)
    if len(transcript.turns) > start:
        usage = first(message, "usage", "usage_metadata", "tokens")
        transcript.tokens.append(tokens_in(usage or dig(message, "extra", "response", "usage")))
    model = first(message, "model", "model_name", "modelID")
    model = model or first(message.get("response_metadata"), "model_name", "model")
    if model and model != "<synthetic>":
        transcript.model = transcript.model or label(model)


def _calls_beside(message: Json) -> list[dict[str, Any]]:
    extra = message.get("additional_kwargs")
    given = parsed(first(message, *_CALLS))
    if given and not (isinstance(given, dict) or maps(given) or isinstance(given, list)):
        raise BadRecord("a message's tool calls are no list")
    calls = [given] if isinstance(given, dict) else [as_map(parsed(c)) for c in given or ()]
    calls = calls + maps(message.get("invalid_tool_calls")) or maps(dig(extra, "tool_calls"))
    return calls or maps([parsed(message.get("function_call")) or dig(extra, "function_call")])


def from_elsewhere(message: Json) -> bool:
    """Whether the message names a writer that is no person, such as a plug-in or a hook."""
    kinds = (dig(message, key, "kind") for key in ("origin", "source"))
    return any(kind not in (None, "user", "human") for kind in kinds)


def _account_for(transcript: Transcript, message: Json, silent: bool) -> None:
    rest = {key: value for key, value in message.items() if value and key not in _READ}
    transcript.search(rest, "a message")
    if silent and message.keys().isdisjoint(_CONTENT):
        for key, value in rest.items():
            if isinstance(value, str | list) and not _ASIDES.search(key):
                transcript.unread.add((f"under {key[:40]!r}", str(value)[:200]))


def _add_block(transcript: Transcript, block: Json, kind: str) -> None:
    if kind == "call":
        add_call(transcript, block)
    elif type_of(block) == "retry-prompt" and not block.get("tool_name"):
        transcript.say("user", text_of(block.get("content")), harness=True)
    elif kind == "result":
        add_result(transcript, block)
