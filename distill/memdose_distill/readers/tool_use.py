"""Calls and their results, in any dialect, into a transcript."""

import re
from typing import Any

from memdose_distill.readers.fields import Json, count, dig, first, keyword, label, maps
from memdose_distill.readers.shapes import (
    ARGUMENTS,
    CALL_ID,
    NAME,
    OUTPUT,
    flat,
    kind_of,
    snake,
    text_of,
    type_of,
)
from memdose_distill.readers.transcript import Event, Transcript

_ERROR = ("error", "errorText", "parse_error")
_FRAME = frozenset(
    (*CALL_ID, *NAME, *ARGUMENTS, *OUTPUT, *_ERROR, "id", "type", "role", "from", "status", "state")
) | {"index", "timestamp", "metadata", "is_error", "isError", "part_kind", "tool_call_ids", "uuid"}
_OWN_RESULT = frozenset((*OUTPUT, *_ERROR)) - {"content", "text", "value"}
_ENDED = ("success", "error", "output-available", "output-error")
_FAILED = {"error", "failed", "failure", "output_error", "retry_prompt", "retried", "tool_error"}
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
_BOOKKEEPING = re.compile(
    r"(?:^|_)(?:ids?|uuid|name|type|kind|time|timestamp|at|ms|duration|latency|tokens|cost|model"
    r"|idx|index|seq|turn|step|source|requestor|agent|title|version|truncated)$"
)
# Most logs are OpenAI's chat, whose calls and results need none of the searching.
_CHAT_CALL, _CHAT_FUNCTION = {"id", "type", "index", "function"}, {"name", "arguments"}
_CHAT_RESULT = {"role", "tool_call_id", "name", "content"}


def add_call(transcript: Transcript, item: Json) -> None:
    function = item.get("function")
    if (
        _CHAT_CALL.issuperset(item)
        and isinstance(function, dict)
        and function.keys() == _CHAT_FUNCTION
        and (name := label(function["name"]))
    ):
        transcript.call(name, first(function, "arguments"), label(item.get("id")))
        return
    call, type = flat(item), type_of(item)
    name = next((name for key in NAME if key in call and (name := label(call[key]))), "")
    if not name and type.startswith("tool-") and "state" in item:
        name = type.removeprefix("tool-")  # Vercel
    hosted = not name and type.endswith("_call") and type not in ("tool_call", "function_call")
    arguments = first(call, *ARGUMENTS)
    id = label(first(call, *CALL_ID) or item.get("id") or call.get("id"))
    if not name and transcript.session and transcript.awaits(id):
        return  # it only says that the call has started
    if not (name or hosted) or (call.keys().isdisjoint(ARGUMENTS) and _has_more(call, dict)):
        transcript.miss("call", "a call's name or arguments")
    turn = transcript.call(name or type.removesuffix("_call") * hosted, arguments, id)
    # Tools that the provider runs carry their own result, as do calls that did not parse.
    if any(call.get(key) is not None for key in _OWN_RESULT.intersection(call)):
        content = first(call, *(key for key in OUTPUT if key in _OWN_RESULT))
        if answers := [block for block in maps(content) if kind_of(block) == "result"]:
            content = first(flat(answers[0]), *OUTPUT) or content  # Gemini CLI
        turn.text = text_of(_error_of(call) or content)
        turn.answered = True
    elif label(first(call, "status", "state")) in _ENDED and _has_more(call, object):
        transcript.miss("result", "a call's own result")
    turn.unshown = hosted or "server" in type
    _judge(turn, call, None)


def add_result(transcript: Transcript, item: Json) -> None:
    if _CHAT_RESULT.issuperset(item) and isinstance(text := item.get("content"), str):
        transcript.result(text, label(item.get("tool_call_id")), label(item.get("name")))
        return
    result = flat(item)
    content = first(result, *OUTPUT)
    text, error = text_of(content), _error_of(result)
    if error:
        text = "\n".join(filter(None, [text_of(error), text]))
    elif content is None and result.keys().isdisjoint(OUTPUT) and _has_more(result, object):
        transcript.miss("result", "a result's content")
    ids = result.get("tool_call_ids")
    id = ids[0] if isinstance(ids, list) and ids else first(result, *CALL_ID, "id")
    turn = transcript.result(text, label(id), label(first(result, *NAME)))
    _judge(turn, result, content)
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
        if key not in _FRAME and not isinstance(value, bool)
    )


def _judge(turn: Event, fields: Json, content: Any) -> None:
    """Takes what the log itself says of how a call ended. Its silence leaves that to the text."""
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
    inner = (fields.get(key) for key in ("extra", "metadata", "details", "additional_kwargs"))
    return [fields, *(holder for holder in inner if isinstance(holder, dict))]


def _exit_code(fields: Json) -> int | None:
    codes = (first(holder, *_EXIT_CODE) for holder in _holders(fields))
    return next((code for code in codes if type(code) is int), None)
