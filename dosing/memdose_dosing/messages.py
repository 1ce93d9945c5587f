"""Reading a conversation: message dialects, a user's own words, and the one error detector.

The dialects are OpenAI's Chat Completions and Responses, Anthropic's Messages, LangChain's and
Pydantic AI's, each as dicts or as the SDK's objects. `dialects` reads what happened in a
conversation; the slots here say where text can be added to it. The log readers share the error
detector and the harness templates, so that mining and delivery agree.
"""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal

from memdose_dosing.checks import is_warning
from memdose_dosing.errors import InputError

Route = tuple[int | str, ...]
"""Positions and names, from the outside in."""


def member(holder: Any, name: str) -> Any:
    """Read a key of a mapping or an attribute of an object. None if it is not there."""
    is_mapping = type(holder) is dict or isinstance(holder, Mapping)  # the first test is faster
    return holder.get(name) if is_mapping else getattr(holder, name, None)


def as_json(value: Any) -> Any:
    """Return an SDK's or a framework's objects as the dicts and lists that a log would hold."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if hasattr(value, "model_dump"):
        return as_json(value.model_dump())
    if is_dataclass(value):
        return {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
    return value


def member_at(holder: Any, route: Route) -> Any:
    """Return the value at the end of a route."""
    for step in route:
        holder = holder[step] if isinstance(step, int) else member(holder, step)
    return holder


def with_member(holder: Any, route: Route, value: Any) -> Any:
    """Return a copy with `value` at `route`. Whatever is not on the route is shared."""
    if not route:
        return value
    step, inner = route[0], with_member(member_at(holder, route[:1]), route[1:], value)
    if isinstance(step, int):
        items = [*holder[:step], inner, *holder[step + 1 :]]
        return tuple(items) if isinstance(holder, tuple) else items
    if isinstance(holder, Mapping):
        return {**holder, step: inner}
    if hasattr(holder, "model_copy"):
        return holder.model_copy(update={step: inner})
    twin = copy.copy(holder)
    object.__setattr__(twin, step, inner)  # it may be frozen
    return twin


Role = Literal["system", "user", "reply", "result"]
Form = Literal["text", "input_text", "strings", "parts"]
"""What added text is in a list: a block of that type, a bare string, or a pydantic-ai part."""

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer", "system-prompt"), "system"),
    **dict.fromkeys(("user", "human", "user-prompt"), "user"),
    **dict.fromkeys(("tool", "function", "tool-return", "retry-prompt"), "result"),
}
_TEXT_TYPES = ("text", "input_text", "output_text")
_RESPONSES_BLOCKS = ("input_text", "input_image", "input_file")
_CODE_RESULT = re.compile(
    r"\s*(?:(?:tool |execution )?(?:output|observation|error|result)s?(?: of [^\n:]{1,60})?:"
    r"|<(?:tool_response|tool_result|returncode|output|observation)>|exit code\b|\[?\{['\"])",
    re.I,
)


@dataclass(frozen=True, slots=True)
class MessageSlot:
    """One piece of a conversation, in any dialect, and where text can be added to it."""

    role: Role
    route: Route
    """From the list of messages to the content."""
    text: str
    form: Form = "text"
    tool: str = ""
    """For a result: the tool that was called, where that is known."""
    arguments: Any = None
    failed: bool = False
    """The result is flagged as an error."""


def message_slots(messages: Sequence[Any]) -> list[MessageSlot]:
    """Read messages of any dialect as slots, in order.

    Raises:
        InputError: They are not a list of messages.
    """
    if not isinstance(messages, list | tuple) or any(isinstance(m, str) for m in messages):
        raise InputError('Give a list of messages, as in [{"role": "user", "content": "..."}].')
    calls: dict[str, tuple[str, Any]] = {}
    return [slot for i, message in enumerate(messages) for slot in _read(message, i, calls)]


def with_code_results(found: Sequence[MessageSlot]) -> Iterator[MessageSlot]:
    """Yield the slots, with user messages that hold the output of an agent's code as results."""
    code = None
    for slot in found:
        if slot.role == "user" and code is not None and is_code_result(slot.text):
            yield replace(slot, role="result", arguments=code if re.search("[(`]", code) else None)
        else:
            yield slot
            code = slot.text if slot.role == "reply" else None


def is_code_result(text: str) -> bool:
    """Say whether a user message begins as a harness begins the output of an agent's code."""
    return bool(_CODE_RESULT.match(text))


def block_text(block: Any) -> str | None:
    """Return a block's text, or None for a picture, a tool's result or any other block."""
    text = member(block, "text") if member(block, "type") in _TEXT_TYPES else block
    return text if isinstance(text, str) else None


def is_result(block: Any) -> bool:
    """Say whether a block is one of Anthropic's tool results."""
    return bool(member(block, "type") == "tool_result")


def _read(message: Any, i: int, calls: dict[str, tuple[str, Any]]) -> Iterator[MessageSlot]:
    if isinstance(message, tuple) and len(message) == 2:  # LangChain's ("user", "text")
        yield MessageSlot(_ROLES.get(message[0], "reply"), (i, 1), _text(message[1]))
        return
    if member(message, "kind") == "request":
        yield from _request_parts(member(message, "parts"), i, calls)
        return
    kind, content = (
        str(member(message, "role") or member(message, "type")),
        member(message, "content"),
    )
    role, blocks = _ROLES.get(kind, "reply"), content if isinstance(content, list | tuple) else ()
    if kind.endswith("_call_output"):
        yield _result(message, (i, "output"), "input_text", calls)
    elif role == "result":
        yield _result(message, (i, "content"), "text", calls)
    elif role == "reply":
        parts = (*(member(message, "tool_calls") or ()), *(member(message, "parts") or ()))
        for call in (message, *blocks, *parts):
            _note_call(call, calls)
        yield MessageSlot("reply", (i,), _text(content))
    elif not isinstance(content, str | list | tuple | None) or member(message, "parts"):
        raise InputError(f"The content of message {i + 1} must be text or a list of blocks.")
    else:
        for j, block in enumerate(blocks):
            if is_result(block):
                yield _result(block, (i, "content", j, "content"), "text", calls)
        responses = any(member(block, "type") in _RESPONSES_BLOCKS for block in blocks)
        yield MessageSlot(
            role, (i, "content"), _text(content), "input_text" if responses else "text"
        )


def _request_parts(parts: Any, i: int, calls: dict[str, tuple[str, Any]]) -> Iterator[MessageSlot]:
    for j, part in enumerate(parts):
        role, content = _ROLES.get(member(part, "part_kind")), member(part, "content")
        route = (i, "parts", j, "content")
        if role == "result":
            result = _result(part, route, "strings", calls)
            # A tool may return any value, and text cannot be joined to that.
            own_part = replace(result, route=(i, "parts"), text=str(content), form="parts")
            yield result if isinstance(content, str) else own_part
        elif role:
            yield MessageSlot(role, route, _text(content), "strings")


def _note_call(call: Any, calls: dict[str, tuple[str, Any]]) -> None:
    function = member(call, "function") or call
    id = _first(call, "call_id", "tool_call_id", "id")
    if id and (name := _first(function, "name", "tool_name")):
        calls[str(id)] = str(name), _first(function, "arguments", "args", "input")


def _result(
    holder: Any, route: Route, form: Form, calls: dict[str, tuple[str, Any]]
) -> MessageSlot:
    id = str(_first(holder, "call_id", "tool_call_id", "tool_use_id"))
    tool, arguments = calls.get(id, (_first(holder, "name", "tool_name") or "", None))
    failed = (
        member(holder, "is_error") is True
        or member(holder, "part_kind") == "retry-prompt"
        or _first(holder, "status", "outcome") in ("error", "failed", "retried")
    )
    text = _text(member(holder, str(route[-1])))
    failed = failed and not is_warning(text)  # a framework flags a held call as failed
    return MessageSlot("result", route, text, form, tool, arguments, failed)


def _first(holder: Any, *names: str) -> Any:
    return next(filter(None, (member(holder, name) for name in names)), None)


def _text(content: Any) -> str:
    if not isinstance(content, list | tuple):
        return content if isinstance(content, str) else ""
    return "\n".join(text for text in map(block_text, content) if text is not None)


def tool_names(tools: Iterable[Any] | None) -> frozenset[str] | None:
    """Read the names of tools given as names, schemas, a framework's objects or functions."""
    if tools is None:
        return None
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise InputError('Give `tools` as a list of names or of schemas, as in ["book", "cancel"].')
    return frozenset(name for tool in tools for name in _names_of_tool(tool))


def _names_of_tool(tool: Any) -> list[str]:
    if isinstance(tool, str):
        return [tool]
    if group := member(tool, "tools") or member(tool, "function_declarations"):
        return [name for each in group for name in _names_of_tool(each)]
    kind = member(tool, "type") if isinstance(tool, Mapping) else None
    holders = (tool, member(tool, kind or "function"), member(tool, "toolSpec"))
    # A provider's own tool, such as its web search, has only a type.
    names = (*(member(holder, "name") for holder in holders), member(tool, "__name__"), kind)
    if name := next((name for name in names if isinstance(name, str)), ""):
        return [name]
    raise InputError(f"One of `tools` has no name: {tool!r:.80}. Give names or schemas.")


_HARNESS_TAGS = (
    "system[-_]reminder|environment_(?:context|details)|user_instructions|recommended_plugins"
    "|ide_[a-z_]+|local-command-[a-z]+|command-(?:name|message)|task-notification|turn_aborted"
    "|user_info|additional_data|project_layout|git_status"
)
_HARNESS = re.compile(
    rf"<({_HARNESS_TAGS})(?: [^<>\n]*)?>(?:(?!<\1[ >]).)*?</\1>"
    r"|^# AGENTS\.md instructions[^\n]*\s*<INSTRUCTIONS>.*?</INSTRUCTIONS>",  # Codex
    re.S | re.M,
)
# What comes before the task, and what follows it.
_TEMPLATES = (
    ("Consider the following PR description:", "</pr_description>"),  # SWE-agent, mini
    ("<pr_description>", "</pr_description>"),
    ("<issue_description>", "</issue_description>"),  # OpenHands
    ("\nISSUE:\n", "\nINSTRUCTIONS:"),  # older SWE-agent
    ("Please solve this issue:", "\nYou can execute bash commands"),  # mini-swe-agent
    ("\nTask Description:\n", "\nCurrent terminal state:"),  # Terminus
)


def own_words(message: str) -> str:
    """Return what the user wrote, without the reminders and templates that a harness added."""
    bare, removed = _HARNESS.subn("", message)
    return task_within(bare.strip() if removed else message)


def task_within(prompt: str) -> str:
    """Return the task inside one of the long templates that harnesses wrap it in."""
    for opening, closing in _TEMPLATES:
        task = prompt.partition(opening)[2].rpartition(closing)[0].strip()
        if task:
            return task
    return prompt.removeprefix("New task:\n")  # smolagents


_EXIT_CODE = re.compile(
    r"<returncode>(-?\d{1,9})</returncode>|^\[?(?:Process exited with code|Exit code:?|exitcode:"
    r"|exit status|(?:The )?command (?:finished|completed|failed|exited) with (?:exit )?code:?"
    r"|<(?:shellId: \S+ )?(?:exited|completed) with exit code) (-?\d{1,9})\b",
    re.IGNORECASE | re.MULTILINE,
)
_AFTER_THE_CODE = re.compile(r"\n(?:Signal|Background PIDs|Process Group PGID): ")  # Gemini CLI
_WRAPPER = re.compile(
    r"(?:\s|```\w*|call id: \S+|(?:output|observation|result|execution result(?: of \[\w+\])?):"
    r"|</?(?:output|observation|tool_response|result)>)*",
    re.IGNORECASE,
)
_OPENING = re.compile(
    r"(?i:\[?(?:tool[ _]?|api |http |mcp |validation |runtime |input |internal server )?error\]?"
    r"(?:\s*[:!(]|\s*$| -| -?\d{3}| code\b| (?:in|while|when|during|from|occurred|at|on)\b"
    r"| (?!handling|logging|reporting|tracking|processing is)\w+ing\b)"
    r"|\[error\]|<(?:tool_use_)?error>|<exception>|fatal:|exception:|failed(?:[:.]| to )|failure:"
    r"|(?:code |tool |the tool )?execution (?:failed|timed out|error)|script failed\n"
    r"|an? (?:unexpected )?error (?:has )?occurred"
    r"|command timed out|permission denied|access denied|unknown (?:tool|function)\b"
    r"|invalid (?:arguments?|input|parameters?|tool|json)\b|\d+ validation errors? for"
    r"|apply_patch verification failed|your proposed edit has introduced new syntax error"
    r"|(?:http(?:/[\d.]+)? )?[45]\d\d:? (?:bad request|unauthorized|forbidden|not found"
    r"|client error|server error|internal server|too many|service unavailable|unprocessable))"
    r"|[\w.]*[a-zA-Z](?:Error|Exception)(?::|\(|$)|Traceback \(most recent call last\)"
)
_SHELL = re.compile(
    r"^[\w./-]+: (?:[^\n]{0,200}: )?(?:command not found|No such file or directory"
    r"|Permission denied|syntax error\b.*)\r?$",
    re.MULTILINE,
)
_RAISED = re.compile(r"[\w.]*(?:Error|Exception|Interrupt|Exit|DoesNotExist)\b")
_LENIENT_JSON = json.JSONDecoder(strict=False)
_EXIT_FIELDS = ("exit_code", "returncode", "exitcode", "return_code")
_FLAG_FIELDS = frozenset((*_EXIT_FIELDS, "metadata", "is_error", "iserror", "success", "ok"))
_FAILED = ("error", "failed", "failure", "fail")
_FRAME = {"status", "code", "message", "detail", "details", "success", "ok", "type", "reason"}
_NOTHING: tuple[Any, ...] = (None, False, [], {}, "none", "None", "null")
_FAILURE_IN_BROKEN_JSON = re.compile(
    r"""\{(?:\s*["'](?:status|success|ok|code|type)["']:[^,{]*,)*\s*["']"""
    r"""(?:errors?["']:\s*(?:True|true|["'][^"']|\{[^}]|\[[^]])"""
    r"""|(?:success|ok)["']:\s*[Ff]alse|status["']:\s*["'](?:error|failed))"""
)


def looks_failed(text: str) -> bool:
    """Say whether the text of a tool's result reports that the call failed.

    Only the result's start, end and status fields count. A file or a search hit that mentions an
    error is a normal result, and so is the warning for a call that a check held.
    """
    if is_warning(text):
        return False
    if (code := _exit_code(text)) is not None:
        return code != 0
    wrapper = _WRAPPER.match(text)
    body = text[wrapper.end() :] if wrapper else text
    if body.startswith(("{", "[")):
        try:
            return _json_failed(_LENIENT_JSON.decode(body))
        except (ValueError, RecursionError):  # Python's repr of a dict, or JSON that was cut short
            if body[0] == "{":
                return bool(_FAILURE_IN_BROKEN_JSON.match(body))
    if _OPENING.match(body[:300].lstrip("❌⚠️ ")):
        return True
    if len(body) < 2000 and _SHELL.search(body):
        return True
    return _ends_in_traceback(body)


def _exit_code(text: str) -> int | None:
    """The code that a harness wrote above or below a command's output."""
    edges = (text[:200] + text[-200:]).lower()
    if "exit" not in edges and "code" not in edges:
        return None
    head = text[:200].partition("Output:\n")[0]
    tail = _AFTER_THE_CODE.split(text[-200:], 1)[0].rstrip().rpartition("\n")[2]
    found = _EXIT_CODE.search(head) or _EXIT_CODE.match(tail)
    return int(found[1] or found[2]) if found else None


def _ends_in_traceback(text: str) -> bool:
    at = text.rfind("Traceback (most recent call last):")
    if at < 0 or (at and text[at - 1] != "\n"):
        return False
    after = [line for line in text[at:].splitlines()[1:] if line.strip("`") and line[0] != " "]
    return 0 < len(after) <= 5 and bool(_RAISED.match(after[0]))


def _json_failed(value: Any) -> bool:
    """Looks through the wrappers of MCP, Hermes and Cline's SDK."""
    if isinstance(value, str):
        return looks_failed(value)
    if isinstance(value, list):
        items = [item for item in value if isinstance(item, dict)]
        if items and items[0].get("type") == "text":
            return _json_failed(items[0].get("text"))
        return any("query" in item and item.get("success") is False for item in items)
    if not isinstance(value, dict):
        return False
    if _fields_failed(value):
        return True
    if value.get("type") == "text":
        return _json_failed(value.get("text"))
    hermes = "name" in value and value.keys() <= {"name", "content", "tool_call_id"}
    return (hermes or "isError" in value) and _json_failed(value.get("content"))


def _fields_failed(value: dict[str, Any]) -> bool:
    fields = {key.lower(): item for key, item in value.items()}
    if not _FLAG_FIELDS.isdisjoint(fields) and (failed := _flagged(fields)) is not None:
        return failed
    if "id" in fields and not _FRAME.issuperset(fields.keys() - {"id", "error", "jsonrpc"}):
        return False  # a record that was fetched, such as a job that failed
    if _field(fields, "error", "errors", "error_message", "exception", "failure") not in _NOTHING:
        return True
    status = _field(fields, "status", "status_code", "statuscode")
    if str(status).lower() in _FAILED or (type(status) is int and 400 <= status < 600):
        return True
    if len(fields) != 1:
        return False
    if isinstance(inner := next(iter(fields.values())), dict):
        return bool(_field(inner, "error") or _field(inner, "isError", "is_error") is True)
    inner = _field(fields, "output", "result")
    return isinstance(inner, str) and bool(_OPENING.match(inner[:300]))


def _flagged(fields: dict[str, Any]) -> bool | None:
    """Say whether an exit code or a flag reports a failure. None if neither says anything."""
    for holder in (fields, fields.get("metadata")):
        if type(code := _field(holder, *_EXIT_FIELDS)) is int:
            return code != 0
    if _field(fields, "is_error", "iserror") is True:
        return True
    worked = _field(fields, "success", "ok")
    return not worked if isinstance(worked, bool) else None


def _field(fields: Any, *keys: str) -> Any:
    """The first of these fields that is there and not blank."""
    for key in keys if isinstance(fields, dict) else ():
        if (value := fields.get(key)) is not None and value != "":
            return value
    return None
