"""A conversation in any dialect, as the places where a dose can stand.

The dialects are OpenAI's Chat Completions and Responses, Anthropic's Messages, LangChain's and
pydantic-ai's, each as dicts or as the SDK's objects.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from memdose_dosing.errors import InputError
from memdose_dosing.members import Route, member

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
_OUTPUT = re.compile(
    r"\s*(?:(?:tool |execution )?(?:output|observation|error|result)s?(?: of [^\n:]{1,60})?:"
    r"|<(?:tool_response|tool_result|returncode|output|observation)>|exit code\b|\[?\{['\"])",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Place:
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


def places(messages: Sequence[Any]) -> list[Place]:
    if not isinstance(messages, list | tuple) or any(isinstance(m, str) for m in messages):
        raise InputError('Give a list of messages, as in [{"role": "user", "content": "..."}].')
    calls: dict[str, tuple[str, Any]] = {}
    return [place for i, message in enumerate(messages) for place in _read(message, i, calls)]


def with_outputs(found: Sequence[Place]) -> Iterator[Place]:
    """As results, the user messages in which an agent without tool calls is given its output."""
    code = None
    for place in found:
        if place.role == "user" and code is not None and _OUTPUT.match(place.text):
            yield replace(place, role="result", arguments=code if re.search("[(`]", code) else None)
        else:
            yield place
            code = place.text if place.role == "reply" else None


def block_text(block: Any) -> str | None:
    """None for a picture, a tool's result, or any other block that is not text."""
    text = member(block, "text") if member(block, "type") in _TEXT_TYPES else block
    return text if isinstance(text, str) else None


def is_result(block: Any) -> bool:
    return bool(member(block, "type") == "tool_result")


def _read(message: Any, i: int, calls: dict[str, tuple[str, Any]]) -> Iterator[Place]:
    if isinstance(message, tuple) and len(message) == 2:  # LangChain's ("user", "text")
        yield Place(_ROLES.get(message[0], "reply"), (i, 1), _text(message[1]))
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
        yield Place("reply", (i,), _text(content))
    elif not isinstance(content, str | list | tuple | None) or member(message, "parts"):
        raise InputError(f"The content of message {i + 1} must be text or a list of blocks.")
    else:
        for j, block in enumerate(blocks):
            if is_result(block):
                yield _result(block, (i, "content", j, "content"), "text", calls)
        responses = any(member(block, "type") in _RESPONSES_BLOCKS for block in blocks)
        yield Place(role, (i, "content"), _text(content), "input_text" if responses else "text")


def _request_parts(parts: Any, i: int, calls: dict[str, tuple[str, Any]]) -> Iterator[Place]:
    for j, part in enumerate(parts):
        role, content = _ROLES.get(member(part, "part_kind")), member(part, "content")
        route = (i, "parts", j, "content")
        if role == "result":
            result = _result(part, route, "strings", calls)
            # A tool may return any value, and text cannot be joined to that.
            own_part = replace(result, route=(i, "parts"), text=str(content), form="parts")
            yield result if isinstance(content, str) else own_part
        elif role:
            yield Place(role, route, _text(content), "strings")


def _note_call(call: Any, calls: dict[str, tuple[str, Any]]) -> None:
    function = member(call, "function") or call
    id = _first(call, "call_id", "tool_call_id", "id")
    if id and (name := _first(function, "name", "tool_name")):
        calls[str(id)] = str(name), _first(function, "arguments", "args", "input")


def _result(holder: Any, route: Route, form: Form, calls: dict[str, tuple[str, Any]]) -> Place:
    id = str(_first(holder, "call_id", "tool_call_id", "tool_use_id"))
    tool, arguments = calls.get(id, (_first(holder, "name", "tool_name") or "", None))
    failed = (
        member(holder, "is_error") is True
        or member(holder, "part_kind") == "retry-prompt"
        or _first(holder, "status", "outcome") in ("error", "failed", "retried")
    )
    text = _text(member(holder, str(route[-1])))
    return Place("result", route, text, form, tool, arguments, failed)


def _first(holder: Any, *names: str) -> Any:
    return next(filter(None, (member(holder, name) for name in names)), None)


def _text(content: Any) -> str:
    if not isinstance(content, list | tuple):
        return content if isinstance(content, str) else ""
    return "\n".join(text for text in map(block_text, content) if text is not None)
