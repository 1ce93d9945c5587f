"""Messages in every dialect: OpenAI chat and Responses, Anthropic, LangChain, Gemini and more.

Logs mix them freely, so each message and each block is read by what it holds. Whatever is left
over goes to the transcript's account of what it did not take.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

from memdose_dosing.dialects.blocks import (
    ARGUMENTS,
    CALL_ID,
    NAME,
    OUTPUT,
    flatten,
    is_block,
    kind_of,
    snake,
    text_of,
    type_of,
)
from memdose_dosing.dialects.fields import (
    BadRecord,
    Json,
    as_dict,
    count,
    dicts_in,
    dig,
    exit_code,
    first,
    has,
    keyword,
    label,
    parse_json,
    tokens_in,
)
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem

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
_BARE = frozenset(("role", "content"))
_BARE_OR_CALLS = _BARE | {"tool_calls"}
_TEXT_BLOCK = {"type", "text"}
_ASIDES = re.compile(r"reason|think|thought|signature|_id$|Id$|ID$|^id|uuid|time|_at$|model")


def is_message(value: Any) -> bool:
    """Say whether a value is a message, a call or a result in some dialect."""
    if not isinstance(value, dict):
        return False
    message = unwrap(value)
    if type_of(message) and kind_of(message):
        return True
    keys = (*_CONTENT, *_CALLS, "function_call")
    return bool(_role_name(message)) and any(key in message for key in keys)


def unwrap(message: Json) -> Json:
    """Take a message out of the envelope of LangChain, an SDK or a harness."""
    if "role" in message and "message" not in message:
        return message
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        return {**as_dict(message.get("kwargs")), "type": label(path[-1])}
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
    """Give a message's role: user, agent, system, tool, call or silent. Unknown gives ""."""
    return _ROLES.get(_role_name(message), "")


def transcript_of(messages: Iterable[Any]) -> Transcript:
    """Read a list of messages, in any mix of dialects.

    Raises:
        BadRecord: A message has no known role.
    """
    transcript = Transcript()
    for number, message in enumerate(messages, 1):
        if isinstance(message, list | tuple) and len(message) == 2 and label(message[0]) in _ROLES:
            message = {"role": message[0], "content": message[1]}
        if not isinstance(message := parse_json(message), dict):
            raise BadRecord(f"message {number} is not an object with a role and content")
        add_message(transcript, message)
    return transcript


def add_message(transcript: Transcript, message: Json) -> None:
    """Add one message's text, calls and results to a transcript."""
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
            item for item in dicts_in(content) if first(item, *NAME) and not type_of(item)
        ]
        for item in listed or [message]:  # AutoGen's events each list several
            _add_block(transcript, item, kind)
    elif role == "system":
        transcript.add_system_prompt(text_of(content))
    elif role == "call":
        for call in dicts_in(given := parse_json(content)) or [as_dict(given)]:
            add_call(transcript, call)
    elif role == "tool" and (
        isinstance(content, str) or "result" not in map(kind_of, dicts_in(content))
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
        transcript.skip_item(message)


def _add_results(transcript: Transcript, message: Json, content: Any) -> None:
    """Data sets answer several calls with one message that lists the results and has no ids."""
    listed = None if first(message, *CALL_ID, "id", "name") else parse_json(content)
    if isinstance(listed, list) and 1 < len(listed) == transcript.waiting():
        for item in listed:
            add_result(transcript, {"content": item})
    else:
        add_result(transcript, message)


def _add_turn(transcript: Transcript, message: Json, role: str, content: Any) -> None:
    start = len(transcript.turns)
    blocks = content if isinstance(content, list) else [] if content is None else [content]
    if "blocks" in message and message["blocks"] is not content:
        blocks = [*blocks, *dicts_in(message.get("blocks"))]
    bare = _BARE.issuperset(message)  # the usual case, which needs none of the searching
    calls = [] if bare else _calls_beside(message)
    by_harness = not bare and (any(map(message.get, _NOT_TYPED)) or from_elsewhere(message))
    words: list[str] = []

    def flush() -> None:
        if words:
            speaker: Literal["agent", "user"] = "agent" if role == "agent" else "user"
            transcript.add_text(speaker, "\n".join(words), by_harness)
            words.clear()

    if role == "user" and not bare:
        transcript.add_system_prompt(label(message.get("instructions")))
    for block in blocks:
        if isinstance(block, dict) and block.keys() == _TEXT_BLOCK and block["type"] == "text":
            block = text_of(block["text"])
        kind = kind_of(block) if isinstance(block, dict) else ""
        if kind == "call" and calls:
            continue  # LangChain keeps the provider's own blocks beside its `tool_calls`
        if kind:
            if kind != "unspoken":
                flush()
            _add_block(transcript, block, kind)
        elif has(block, "part_kind") and not is_block(block):  # pydantic-ai's own additions
            if block["part_kind"] in ("system-prompt", "instruction"):
                transcript.add_system_prompt(text_of(block.get("content")))
            elif block["part_kind"] == "retry-feedback":
                transcript.add_text("user", text_of(block.get("content")), harness=True)
            else:
                transcript.skip_event(block)
        elif dig(block, "synthetic") and role == "user":
            flush()
            transcript.add_text("user", text_of(block), harness=True)
        elif text := text_of(block):
            words.append(text)
            if not (isinstance(block, str) or is_block(block)):
                transcript.search_unparsed(block, "content")
    flush()
    if not bare and message.get("wordless") is True:  # memdose's mark of a turn that just ended
        transcript.turns.append(TranscriptItem("agent", ""))
    if not _READ.issuperset(message):
        _account_for(transcript, message, silent=len(transcript.turns) == start and not calls)
    if role != "agent":
        return  # a simulated user's calls and tokens are not the agent's
    for call in calls:
        add_call(transcript, call)
    if _BARE_OR_CALLS.issuperset(message):
        transcript.tokens += [None] * (len(transcript.turns) > start)
        return
    if len(transcript.turns) > start:
        usage = first(message, "usage", "usage_metadata", "tokens")
        transcript.tokens.append(tokens_in(usage or dig(message, "extra", "response", "usage")))
    model = first(message, "model", "model_name", "modelID")
    model = model or first(message.get("response_metadata"), "model_name", "model")
    if model and model != "<synthetic>":
        transcript.model = transcript.model or label(model)


def _calls_beside(message: Json) -> list[dict[str, Any]]:
    extra = message.get("additional_kwargs")
    given = parse_json(first(message, *_CALLS))
    if given and not (isinstance(given, dict) or dicts_in(given) or isinstance(given, list)):
        raise BadRecord("a message's tool calls are no list")
    calls = [given] if isinstance(given, dict) else [as_dict(parse_json(c)) for c in given or ()]
    calls = calls + dicts_in(message.get("invalid_tool_calls")) or dicts_in(
        dig(extra, "tool_calls")
    )
    return calls or dicts_in(
        [parse_json(message.get("function_call")) or dig(extra, "function_call")]
    )


def from_elsewhere(message: Json) -> bool:
    """Whether the message names a writer that is no person, such as a plug-in or a hook."""
    kinds = (dig(message, key, "kind") for key in ("origin", "source"))
    return any(kind not in (None, "user", "human") for kind in kinds)


def _account_for(transcript: Transcript, message: Json, silent: bool) -> None:
    rest = {key: value for key, value in message.items() if value and key not in _READ}
    transcript.search_unparsed(rest, "a message")
    if silent and message.keys().isdisjoint(_CONTENT):
        for key, value in rest.items():
            if isinstance(value, str | list) and not _ASIDES.search(key):
                transcript.unread.add((f"under {key[:40]!r}", str(value)[:200]))


def _add_block(transcript: Transcript, block: Json, kind: str) -> None:
    if kind == "call":
        add_call(transcript, block)
    elif type_of(block) == "retry-prompt" and not block.get("tool_name"):
        transcript.add_text("user", text_of(block.get("content")), harness=True)
    elif kind == "result":
        add_result(transcript, block)


# Calls and their results, in any dialect, into a transcript.

_ERROR = ("error", "errorText", "parse_error")
_FRAME = frozenset(
    (*CALL_ID, *NAME, *ARGUMENTS, *OUTPUT, *_ERROR, "id", "type", "role", "from", "status", "state")
) | {"index", "timestamp", "metadata", "is_error", "isError", "part_kind", "tool_call_ids", "uuid"}
_OWN_RESULT = frozenset((*OUTPUT, *_ERROR)) - {"content", "text", "value"}
_ENDED = ("success", "error", "output-available", "output-error")
_FAILED = {
    *("error", "errored", "failed", "failure"),
    *("output_error", "retry_prompt", "retried", "tool_error"),
}
_REFUSED = {"rejected", "denied", "declined", "output_denied", "rejected_by_user"}
_CALLED_OFF = {"cancelled", "canceled", "aborted", "interrupted", "skipped"}
_CONTENT_AND_IDS = _FRAME - {"status", "state", "is_error", "isError", "error"}
_FAILURE = re.compile(r"error|fail|exception|timed_out|(?:^|_)(?:err|fault|raised|crashed)$")
_SUCCESS = re.compile(r"success(?:ful)?$|succeeded$|(?:^|_)ok$")
_ERROR_FIELD = re.compile(
    r"(?:is_|has_|tool_)?(?:err|errors?|errno|exc|exception|failed|failure|fault|traceback)"
    r"(?:_(?:type|code|name|class|kind|message|msg|text|info|details?|reason))?"
)
_STATUS_FIELD = re.compile(r"(?:status|state|outcome|level|severity)(?:_code)?$|^http_code$")
_WORKED = re.compile(r"ok|succe\w+|completed?|done|finished|result|output-available|2\d\d")
_EXIT_CODE = ("returncode", "return_code", "exit_code", "exitCode", "exit", "exit_status", "rc")
_RESULT_WRAPPERS = ("result", "value", "success", "failure", "output", "content")
_BOOKKEEPING = re.compile(
    r"(?:^|_)(?:ids?|uuid|name|type|kind|time|timestamp|at|ms|duration|latency|tokens|cost|model"
    r"|idx|index|seq|turn|step|source|requestor|agent|title|version|truncated)$"
)
# Most calls and results are OpenAI's or Anthropic's, and need none of the searching.
_CHAT_CALL, _CHAT_FUNCTION = {"id", "type", "index", "function"}, {"name", "arguments"}
_CHAT_RESULT = {"role", "tool_call_id", "name", "content"}
_PLAIN_ITEMS = {
    "tool_use": ("id", "input", {"type", "id", "name", "input"}),
    "function_call": ("call_id", "arguments", {"type", "id", "call_id", "name", "arguments"}),
    "tool_result": ("tool_use_id", "content", {"type", "tool_use_id", "content", "is_error"}),
    "function_call_output": ("call_id", "output", {"type", "call_id", "output"}),
}
"""For each type: the key of its id, the key of its arguments or its text, and all of its keys."""


def _plain_item(item: Json) -> tuple[str, Any] | None:
    """Give the id and the arguments or text of an item that has nothing unusual in it."""
    if not isinstance(type := item.get("type"), str) or type not in _PLAIN_ITEMS:
        return None
    id, value, keys = _PLAIN_ITEMS[type]
    usual = keys.issuperset(item) and item.get(id) and item.get(value) and not item.get("is_error")
    return (label(item[id]), item[value]) if usual else None


def add_call(transcript: Transcript, item: Json) -> None:
    """Add a call in any dialect, with its result if it carries one."""
    function = item.get("function")
    if (
        _CHAT_CALL.issuperset(item)
        and isinstance(function, dict)
        and function.keys() == _CHAT_FUNCTION
        and (name := label(function["name"]))
    ):
        transcript.add_call(name, first(function, "arguments"), label(item.get("id")))
        return
    if (plain := _plain_item(item)) and (name := label(item.get("name"))):
        transcript.add_call(name, plain[1], plain[0])
        return
    call, type = flatten(item), type_of(item)
    name = next((name for key in NAME if key in call and (name := label(call[key]))), "")
    if not name and type.startswith("tool-") and "state" in item:
        name = type.removeprefix("tool-")  # Vercel
    hosted = not name and type.endswith("_call") and type not in ("tool_call", "function_call")
    arguments = first(call, *ARGUMENTS)
    id = label(first(call, *CALL_ID) or item.get("id") or call.get("id"))
    if not name and transcript.session and transcript.awaits(id):
        return  # it only says that the call has started
    if not (name or hosted) or (call.keys().isdisjoint(ARGUMENTS) and _has_more(call, dict)):
        transcript.note_missing("call", "a call's name or arguments")
    turn = transcript.add_call(name or type.removesuffix("_call") * hosted, arguments, id)
    # Tools that the provider runs carry their own result, as do calls that did not parse.
    if any(call.get(key) is not None for key in _OWN_RESULT.intersection(call)):
        content = first(call, *(key for key in OUTPUT if key in _OWN_RESULT))
        if answers := [block for block in dicts_in(content) if kind_of(block) == "result"]:
            content = first(flatten(answers[0]), *OUTPUT) or content  # Gemini CLI
        turn.text = text_of(_error_of(call) or content)
        turn.answered = True
    elif label(first(call, "status", "state")) in _ENDED and _has_more(call, object):
        transcript.note_missing("result", "a call's own result")
    turn.result_optional = hosted or "server" in type
    _read_status(turn, call, None)


def add_result(transcript: Transcript, item: Json) -> None:
    """Give a result in any dialect to its call, with what its flags say."""
    if _CHAT_RESULT.issuperset(item) and isinstance(text := item.get("content"), str):
        transcript.add_result(text, label(item.get("tool_call_id")), label(item.get("name")))
        return
    if (plain := _plain_item(item)) and isinstance(plain[1], str):
        transcript.add_result(plain[1], plain[0])
        return
    result = flatten(item)
    content = first(result, *OUTPUT)
    text, error = text_of(content), _error_of(result)
    if error:
        text = "\n".join(filter(None, [text_of(error), text]))
    elif content is None and result.keys().isdisjoint(OUTPUT) and _has_more(result, object):
        transcript.note_missing("result", "a result's content")
    ids = result.get("tool_call_ids")
    id = ids[0] if isinstance(ids, list) and ids else first(result, *CALL_ID, "id")
    turn = transcript.add_result(text, label(id), label(first(result, *NAME)))
    _read_status(turn, result, content)
    if turn.error is None:
        turn.unknown_flag = _unknown_flag(result)


def _error_of(fields: Json) -> Any:
    error = first(fields, *_ERROR)
    return None if isinstance(error, bool) else dig(error, "message") or error or None


def _has_more(fields: Json, kind: type) -> bool:
    """Whether a field that no dialect has could hold what is missing."""
    return any(
        value and (isinstance(value, kind) or str(value).startswith("{"))
        for key, value in fields.items()
        if key not in _FRAME and not isinstance(value, bool) and not _is_id(key)
    )


def _is_id(key: str) -> bool:
    return snake(str(key)).endswith("_id")


def _read_status(turn: TranscriptItem, fields: Json, content: Any) -> None:
    """Take what the log's own fields say of how a call ended. If nothing, the text decides."""
    stated = (fields.get(key) for key in ("status", "state", "outcome", "type", "part_kind"))
    words = {snake(word) for word in stated if isinstance(word, str)}
    inner = label(dig(content, "type"))
    if fields.get("rejected") is True or inner == "execution-denied" or words & _REFUSED:
        reason = first(fields.get("approval") or content, "reason") or fields.get("reason")
        turn.text = label(reason) if reason or isinstance(content, dict) else turn.text
        turn.rejected = turn.answered = True
    turn.cancelled |= bool(words & _CALLED_OFF)
    flag = first(fields, "is_error", "isError", *_ERROR)
    if (
        (flag and flag not in ("false", "False"))
        or words & _FAILED
        or inner.startswith("error")
        or inner.endswith("_error")
        or any(
            _says_failed(key, holder[key])
            for holder in _holders(fields)
            for key in holder.keys() - _CONTENT_AND_IDS
        )
    ):
        turn.error = True
    elif (code := _exit_code(fields)) is not None:
        turn.error = turn.error or code != 0
    elif fields.get("is_error") is False and fields.get("role") == "tool":
        # Set on purpose, unlike the defaults that SDKs write into other dialects.
        turn.error = bool(turn.error)


def _says_failed(key: str, value: Any) -> bool:
    """Whether a field, under a name that no dialect has, reports a failure."""
    name = snake(str(key))
    if isinstance(value, bool):
        return bool((_FAILURE if value else _SUCCESS).search(name))
    if _ERROR_FIELD.fullmatch(name):
        return bool(value) and keyword(value) not in ("false", "no", "none", "null", "0", "ok")
    if _STATUS_FIELD.search(name):
        return 400 <= (count(value) or 0) < 600 or snake(label(value)) in _FAILED
    return bool(_SUCCESS.fullmatch(name)) and keyword(value) in ("false", "no", "0")


def _unknown_flag(result: Json) -> str:
    """The first field that could mark an error, unless another says that the call worked."""
    unknown = ""
    for key, value in result.items():
        name = snake(str(key))
        if _SUCCESS.search(name) or _FAILURE.search(name):
            if isinstance(value, bool):
                return ""
        elif isinstance(value, int | str) and value != "" and key not in _CONTENT_AND_IDS:
            if _STATUS_FIELD.search(name) and _WORKED.fullmatch(keyword(value)):
                return ""
            if not _BOOKKEEPING.search(name):
                unknown = unknown or str(key)[:40]
    return unknown


def _holders(fields: Json) -> list[Json]:
    """The result's fields, and the places inside them where logs say how a call ended."""
    inner = (
        fields.get(key)
        for key in ("extra", "metadata", "details", "additional_kwargs", "shellExecution")
    )
    return [fields, *(holder for holder in inner if isinstance(holder, dict))]


def _exit_code(fields: Json) -> int | None:
    codes = (first(holder, *_EXIT_CODE) for holder in (*_holders(fields), command_result(fields)))
    return next((code for code in map(exit_code, codes) if code is not None), None)


def command_result(value: Any) -> Json:
    """Find a command's exit code and output in wrappers such as `{"result": {"value": ...}}`."""
    while isinstance(value, dict):
        if ("stdout" in value or "stderr" in value) and first(value, *_EXIT_CODE) is not None:
            return value
        value = next((value[k] for k in _RESULT_WRAPPERS if isinstance(value.get(k), dict)), None)
    return {}
