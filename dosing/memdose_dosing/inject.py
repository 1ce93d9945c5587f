"""Adding guidelines to a list of messages, and removing them again. The input is never changed.

The core follows the system prompt. A list without one may be bound for Anthropic, which has no
system role, so there the core opens the first user message. What is retrieved for a task comes just
before the task: after it, a small model obeys off-target advice and neglects the task.

With `recall=turn`, advice follows each request or error, and depends only on what comes before it.
So the part of a conversation that the model has seen keeps its bytes, and no state is kept.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from memdose_dosing.errors import InputError
from memdose_dosing.messages import (
    MessageSlot,
    block_text,
    is_result,
    member,
    member_at,
    message_slots,
    own_words,
    with_code_results,
    with_member,
)
from memdose_dosing.records import Selection
from memdose_dosing.render import KnownCores, without_dose, without_turn_advice
from memdose_dosing.retrieval.tuning import TUNING
from memdose_dosing.scope import wants_cache_marks
from memdose_dosing.selector import Selector
from memdose_dosing.text import content_words

_MAX_CACHE_MARKS = 4
"""Anthropic refuses a request with more."""
_GAP = "\n\n"


def inject(
    messages: Sequence[Any],
    source: Selection | Selector,
    model: str | None = None,
    *,
    task: str | None = None,
    error: str | None = None,
    other_marks: Sequence[Mapping[str, Any]] = (),
    known: KnownCores | None = None,
) -> list[Any]:
    """Return new messages with a dose in place of any earlier one. Unchanged ones are shared.

    Args:
        messages: The conversation, in any dialect.
        source: A selection that is already made, or a new selector to make one.
        model: The model that will serve the request, which decides about cache marks.
        task: The task's text, where examples come before it.
        error: The latest tool error. A result that holds this text counts as failed.
        other_marks: The request's cache marks outside the messages.
        known: The cores that an earlier dose may have had.
    """
    dosed = remove_guidelines(messages, known)
    slots = message_slots(dosed)
    if isinstance(source, Selector) and source.dose.by_turn:
        for slot, advice in _turn_advice(slots, source, task, error):
            dosed = add_text(dosed, slot, advice)
        beside, selection, by_turn = None, source.core, True
    else:
        beside, selection = _select_for_task(slots, source, task, error)
        by_turn = False
    home = _core_slot(slots) if selection.core_text else None
    mark = _cache_mark(dosed, home, model, other_marks) if home else None
    if selection.retrieved_text:
        if beside is None:
            raise InputError("These messages have no user message to put the guidelines beside.")
        # A message that the mark will turn into blocks has to look the same when dosed again.
        apart = bool(mark) and beside == home
        dosed = add_text(dosed, beside, selection.retrieved_text, front=True, apart=apart)
    if home:
        add = _add_text_reversibly if by_turn else add_text
        dosed = add(dosed, home, selection.core_text, front=home.role == "user", mark=mark)
    return dosed


def remove_guidelines(messages: Sequence[Any], known: KnownCores | None = None) -> list[Any]:
    """Return the messages as they were before a dose was added."""
    slots, bare = message_slots(messages), list(messages)
    first_user = [slot for slot in slots if slot.role == "user"][:1]
    opening = {slot.route for slot in (*_before_first_user(slots), *first_user, *_opening(slots))}
    anywhere = partial(without_dose, known=known)
    # The innermost first, as taking out a block moves those after it.
    for slot in sorted(slots, key=lambda slot: -len(slot.route)):
        if slot.role != "reply":
            edges = partial(without_turn_advice, also_front=slot.role == "user")
            bare = _strip(bare, slot, anywhere if slot.route in opening else edges)
    return bare


def _core_slot(slots: Sequence[MessageSlot]) -> MessageSlot:
    users = [slot for slot in slots if slot.role == "user"]
    if homes := _before_first_user(slots)[-1:] or users:
        return homes[0]
    raise InputError("These messages have no system or user message to add guidelines to.")


def _cache_mark(
    messages: Sequence[Any],
    home: MessageSlot,
    model: str | None,
    other_marks: Sequence[Mapping[str, Any]],
) -> dict[str, Any] | None:
    if not wants_cache_marks(model) or home.form == "strings":
        return None
    marks = [*cache_marks(messages), *other_marks]
    # Anthropic refuses a short-lived mark in front of a long-lived one.
    if len(marks) >= _MAX_CACHE_MARKS or any(mark.get("ttl") == "1h" for mark in marks):
        return None
    return {"type": "ephemeral"}


def cache_marks(value: Any) -> list[Mapping[str, Any]]:
    """Return the cache marks on a message, block or tool, or on a list of them."""
    if isinstance(value, list | tuple):
        return [mark for item in value for mark in cache_marks(item)]
    own, content = member(value, "cache_control"), member(value, "content")
    return ([own] if isinstance(own, Mapping) else []) + (cache_marks(content) if content else [])


def _turn_advice(
    slots: Sequence[MessageSlot], selector: Selector, task: str | None, error: str | None
) -> Iterator[tuple[MessageSlot, str]]:
    """Yield each slot that gets advice, with its text. Examples before the task get none."""
    holders = (i for i, s in enumerate(slots) if task and s.role == "user" and task in s.text)
    start = next(holders, None)
    for i, slot in enumerate(with_code_results(slots)):
        if slot.role in ("system", "user"):
            selector.notice(slot.text)
        if i < (start or 0):
            continue
        if slot.role == "user":
            advice = selector.for_request(task if task and i == start else slot.text)
        elif slot.role == "result":
            failed = slot.failed or bool(error and error in slot.text)
            advice = selector.after_result(slot.text, slot.tool, slot.arguments, failed)
        else:
            continue
        if advice.text:
            yield slot, advice.text


def _select_for_task(
    slots: Sequence[MessageSlot], source: Selection | Selector, task: str | None, error: str | None
) -> tuple[MessageSlot | None, Selection]:
    """Find the task's slot, which later turns do not move, and select for what it asks."""

    def select(words: str) -> Selection:
        return source if isinstance(source, Selection) else source.for_task(words, error)

    users, opening = [slot for slot in slots if slot.role == "user"], _opening(slots)
    if task:
        holders = [slot for slot in users if task in slot.text]
        return next(iter(holders or opening[::-1] or users), None), select(task)
    for slot in reversed(opening):
        if not (words := own_words(slot.text)).strip():
            continue
        selection = select(words)
        if selection.retrieved or len(content_words(words)) > TUNING.remark_words:
            return slot, selection
    return next(iter(opening[::-1] or users), None), select("")


def _opening(slots: Sequence[MessageSlot]) -> list[MessageSlot]:
    """The user's first words, and their messages up to the agent's answer."""
    opening: list[MessageSlot] = []
    for slot in slots:
        if slot.role == "user" and (opening or own_words(slot.text).strip()):
            opening.append(slot)
        elif opening:
            break
    return opening


def _before_first_user(slots: Sequence[MessageSlot]) -> list[MessageSlot]:
    before = takewhile(lambda slot: slot.role != "user", slots)
    return [slot for slot in before if slot.role == "system"]


def add_text(
    messages: Sequence[Any],
    slot: MessageSlot,
    part: str,
    *,
    front: bool = False,
    mark: Mapping[str, Any] | None = None,
    apart: bool = False,
) -> list[Any]:
    """Add text at a slot. A string stays a string, unless the text is marked or kept `apart`."""
    content = member_at(messages, slot.route) or ""
    if slot.form == "parts":
        return _put(messages, slot, [*content, _prompt_part(part, content[-1])])
    if content:
        # Inside the text even when it is a block, since some servers join blocks with nothing.
        part = part + _GAP if front else _GAP + part
    if isinstance(content, str):
        if not (mark or apart):
            return _put(messages, slot, part + content if front else content + part)
        content = [_block(slot, content)] if content else []
    # Anthropic requires the results of tools to come first.
    results = max((j + 1 for j, block in enumerate(content) if is_result(block)), default=0)
    j = results if front else len(content)
    return _put(messages, slot, [*content[:j], _block(slot, part, mark), *content[j:]])


def _add_text_reversibly(
    messages: Sequence[Any],
    slot: MessageSlot,
    part: str,
    *,
    front: bool,
    mark: Mapping[str, Any] | None,
) -> list[Any]:
    """As `add_text`, but a string that the mark turns into blocks is a string again in `_strip`.

    The sign of that is the blank line, which here stands in the user's block and not in ours.
    """
    content = member_at(messages, slot.route)
    if not (mark and content and isinstance(content, str)):
        return add_text(messages, slot, part, front=front, mark=mark if content else None)
    ours, theirs = _block(slot, part, mark), _GAP + content if front else content + _GAP
    blocks = [ours, _block(slot, theirs)]
    return _put(messages, slot, blocks if front else blocks[::-1])


def _strip(messages: list[Any], slot: MessageSlot, strip: Callable[[str], str]) -> list[Any]:
    content = member_at(messages, slot.route)
    if slot.form == "parts":
        last = content[-1]
        ours = member(last, "part_kind") == "user-prompt" and _only_dose(member(last, "content"))
        return _put(messages, slot, content[:-1]) if ours else messages
    if (text := _as_string(content)) is not None:
        return messages if (bare := strip(text)) == content else _put(messages, slot, bare)
    if not isinstance(content, list | tuple):
        return messages
    blocks, changed = [], False
    for block in content:
        if not (text := block_text(block)) or (bare := strip(text)) == text:
            blocks.append(block)
            continue
        changed = True
        if bare:
            blocks.append(bare if isinstance(block, str) else with_member(block, ("text",), bare))
    return _put(messages, slot, blocks) if changed else messages


def _as_string(content: Any) -> str | None:
    if isinstance(content, list) and len(content) == 2:
        first, second = (block_text(block) or "" for block in content)
        for ours, text, gap in ((0, first, second[:2]), (1, second, first[-2:])):
            marked = member(content[ours], "cache_control")
            if marked and gap == _GAP and _GAP not in (text[:2], text[-2:]) and _only_dose(text):
                return first + second
    return content if isinstance(content, str) else None


def _only_dose(text: Any) -> bool:
    return isinstance(text, str) and not without_dose(text)


def _put(messages: Sequence[Any], slot: MessageSlot, content: Any) -> list[Any]:
    return list(with_member(messages, slot.route, content))


def _block(slot: MessageSlot, text: str, mark: Mapping[str, Any] | None = None) -> Any:
    if slot.form == "strings":
        return text
    return {"type": slot.form, "text": text, **({"cache_control": mark} if mark else {})}


def _prompt_part(text: str, before: Any) -> Any:
    stamp = member(before, "timestamp")  # not the present time, so that dosing again gives the same
    if isinstance(before, Mapping):
        return {"part_kind": "user-prompt", "content": text, "timestamp": stamp}
    from pydantic_ai.messages import UserPromptPart

    return UserPromptPart(text, timestamp=stamp)
