"""Putting a selection into a list of OpenAI or Anthropic messages.

The fixed part follows the system prompt. A list without one may be bound for Anthropic, which has
no system role, so there it opens the first user message. The retrieved part comes just before the
task: put after it, it outweighs the task for a small model, which then obeys off-target advice.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from dosing.errors import InputError
from dosing.models import wants_cache_marks
from dosing.render import without_dose
from dosing.selection import Selection

_SYSTEM_ROLES = ("system", "developer")
_TEXT_TYPES = ("text", "input_text")
_MAX_CACHE_MARKS = 4


def deliver(
    messages: Sequence[Any],
    selection: Selection,
    model: str | None = None,
    *,
    task: str | None = None,
    marks_elsewhere: int = 0,
) -> list[Any]:
    """A new list with this dose in place of any earlier one. Unchanged messages are shared.

    `task` tells which user message is the task, where examples come before it. `marks_elsewhere`
    counts the request's cache marks outside the messages.
    """
    dosed = list(_checked(messages))
    task_at = _task_position(dosed, task)
    opening = range(len(dosed) if task_at is None else task_at + 1)
    for i in opening:
        if _role(dosed[i]) in (*_SYSTEM_ROLES, "user"):
            dosed[i] = _undosed(dosed[i])
    marked = selection.core_text and wants_cache_marks(model)
    mark = _cache_mark(dosed, marks_elsewhere) if marked else None
    first_user = _task_position(dosed, None, first=True)
    systems = [i for i in range(len(dosed))[:first_user] if _role(dosed[i]) in _SYSTEM_ROLES]
    if selection.retrieved_text:
        if task_at is None:
            raise InputError("These messages have no user message to put the guidelines beside.")
        # A message that the mark will turn into blocks has to look the same when dosed again.
        apart = bool(mark) and not systems and task_at == first_user
        dosed[task_at] = _joined(dosed[task_at], selection.retrieved_text, front=True, apart=apart)
    if selection.core_text:
        if systems:
            dosed[systems[-1]] = _joined(dosed[systems[-1]], selection.core_text, mark)
        elif first_user is not None:
            dosed[first_user] = _joined(dosed[first_user], selection.core_text, mark, front=True)
        else:
            raise InputError("These messages have no system or user message to add guidelines to.")
    return dosed


def task_text(messages: Sequence[Any]) -> str:
    """What the user asked before the agent's first turn, without any dose."""
    position = _task_position(_checked(messages), None)
    return "" if position is None else _text(_undosed(messages[position]))


def undosed(messages: Sequence[Any]) -> list[Any]:
    """The messages as they were before a dose was added."""
    return deliver(messages, Selection(dose="none"))


def cache_marks(value: Any) -> list[Mapping[str, Any]]:
    """The cache marks on a message, block or tool, or on a list of them."""
    if isinstance(value, list | tuple):
        return [mark for item in value for mark in cache_marks(item)]
    if not isinstance(value, Mapping):
        return []
    own = value.get("cache_control")
    return ([own] if isinstance(own, Mapping) else []) + cache_marks(value.get("content"))


def _checked(messages: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(messages, list | tuple) or any(isinstance(m, str) for m in messages):
        raise InputError('Give a list of messages, as in [{"role": "user", "content": "..."}].')
    for number, message in enumerate(messages, 1):
        content = message.get("content") if _role(message) in (*_SYSTEM_ROLES, "user") else None
        if not isinstance(content, str | list | tuple | None):
            raise InputError(f"The content of message {number} must be text or a list of blocks.")
    return messages


def _role(message: Any) -> Any:
    # An SDK's own reply objects are often appended to the list. They are passed through.
    return message.get("role") if isinstance(message, Mapping) else None


def _task_position(messages: Sequence[Any], task: str | None, first: bool = False) -> int | None:
    """A place that later turns do not move: the last of the user's opening messages."""
    users = [i for i, message in enumerate(messages) if _role(message) == "user"]
    if not users:
        return None
    for position in users if task else ():
        if task and task in _text(messages[position]):
            return position
    position = users[0]
    while not first and position + 1 in users:
        position += 1
    return position


def _is_text(block: Any) -> bool:
    return (
        isinstance(block, Mapping)
        and block.get("type") in _TEXT_TYPES
        and isinstance(block.get("text"), str)
    )


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if _is_text(block))


def _undosed(message: Mapping[str, Any]) -> Mapping[str, Any]:
    content = message.get("content")
    if not content:
        return message
    if isinstance(content, str):
        return {**message, "content": without_dose(content)}
    blocks = []
    for block in content:
        if not _is_text(block) or not block["text"]:
            blocks.append(block)
        elif text := without_dose(block["text"]):
            blocks.append({**block, "text": text})
    return {**message, "content": blocks}


def _joined(
    message: Mapping[str, Any],
    part: str,
    mark: dict[str, Any] | None = None,
    front: bool = False,
    apart: bool = False,
) -> dict[str, Any]:
    content = message.get("content") or ""
    if content:
        # Inside the text even when it is a block, since some servers join blocks with nothing.
        part = f"{part}\n\n" if front else f"\n\n{part}"
    if isinstance(content, str):
        if not (mark or apart):
            return {**message, "content": part + content if front else content + part}
        content = [{"type": "text", "text": content}] if content else []
    kind = next((block["type"] for block in content if _is_text(block)), "text")
    block = {"type": kind, "text": part, **({"cache_control": mark} if mark else {})}
    return {**message, "content": [block, *content] if front else [*content, block]}


def _cache_mark(messages: Sequence[Any], elsewhere: int) -> dict[str, Any] | None:
    marks = cache_marks(messages)
    # Anthropic refuses a fifth mark, and a short-lived mark in front of a long-lived one.
    if len(marks) + elsewhere >= _MAX_CACHE_MARKS or any(m.get("ttl") == "1h" for m in marks):
        return None
    return {"type": "ephemeral"}
