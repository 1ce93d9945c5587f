"""Joining text to a message's content, and taking it out again. The messages are never changed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from memdose_dosing.delivery.places import Place, block_text, is_result
from memdose_dosing.members import at, member, replaced
from memdose_dosing.render import without_dose

_GAP = "\n\n"


def joined(
    messages: Sequence[Any],
    place: Place,
    part: str,
    *,
    front: bool = False,
    mark: Mapping[str, Any] | None = None,
    apart: bool = False,
) -> list[Any]:
    """With `part` at that place. A string stays one, unless the part is marked or kept `apart`."""
    content = at(messages, place.route) or ""
    if place.form == "parts":
        return _put(messages, place, [*content, _prompt_part(part, content[-1])])
    if content:
        # Inside the text even when it is a block, since some servers join blocks with nothing.
        part = part + _GAP if front else _GAP + part
    if isinstance(content, str):
        if not (mark or apart):
            return _put(messages, place, part + content if front else content + part)
        content = [_block(place, content)] if content else []
    # Anthropic requires the results of tools to come first.
    results = max((j + 1 for j, block in enumerate(content) if is_result(block)), default=0)
    j = results if front else len(content)
    return _put(messages, place, [*content[:j], _block(place, part, mark), *content[j:]])


def joined_reversibly(
    messages: Sequence[Any], place: Place, part: str, front: bool, mark: Mapping[str, Any] | None
) -> list[Any]:
    """As `joined`, but a string that the mark turns into blocks is a string again in `stripped`.

    The sign of that is the blank line, which here stands in the user's block and not in ours.
    """
    content = at(messages, place.route)
    if not (mark and content and isinstance(content, str)):
        return joined(messages, place, part, front=front, mark=mark if content else None)
    ours, theirs = _block(place, part, mark), _GAP + content if front else content + _GAP
    blocks = [ours, _block(place, theirs)]
    return _put(messages, place, blocks if front else blocks[::-1])


def stripped(messages: list[Any], place: Place, strip: Callable[[str], str]) -> list[Any]:
    content = at(messages, place.route)
    if place.form == "parts":
        last = content[-1]
        ours = member(last, "part_kind") == "user-prompt" and _only_dose(member(last, "content"))
        return _put(messages, place, content[:-1]) if ours else messages
    if (text := _as_string(content)) is not None:
        return messages if (bare := strip(text)) == content else _put(messages, place, bare)
    if not isinstance(content, list | tuple):
        return messages
    blocks, changed = [], False
    for block in content:
        if not (text := block_text(block)) or (bare := strip(text)) == text:
            blocks.append(block)
            continue
        changed = True
        if bare:
            blocks.append(bare if isinstance(block, str) else replaced(block, ("text",), bare))
    return _put(messages, place, blocks) if changed else messages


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


def _put(messages: Sequence[Any], place: Place, content: Any) -> list[Any]:
    return list(replaced(messages, place.route, content))


def _block(place: Place, text: str, mark: Mapping[str, Any] | None = None) -> Any:
    if place.form == "strings":
        return text
    return {"type": place.form, "text": text, **({"cache_control": mark} if mark else {})}


def _prompt_part(text: str, before: Any) -> Any:
    stamp = member(before, "timestamp")  # not the present time, so that dosing again gives the same
    if isinstance(before, Mapping):
        return {"part_kind": "user-prompt", "content": text, "timestamp": stamp}
    from pydantic_ai.messages import UserPromptPart

    return UserPromptPart(text, timestamp=stamp)
