"""One step's arguments or result as a single short line."""

import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any

from distill.calls.messages import messages_of
from distill.grounding.toolbox import leaves

_LONGEST_PARSED = 200_000
_DEEPEST = 6
_LEAST = 24
"""Characters that each value, and each item of a list, keeps however many there are."""
_MOST_ITEMS = 200
_USED_ITEM = 240


def one_line(text: str) -> str:
    """Line breaks are written `\\n`, so indentation shows, and no text can pass for a step."""
    return "\\n".join(filter(None, map(str.rstrip, text.splitlines())))


def clip(text: str, limit: int) -> str:
    """Both ends."""
    if len(text) > 8 * limit:
        text = f"{text[: 4 * limit]} … {text[-4 * limit :]}"
    text = one_line(text)
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 1]}…{text[len(text) - tail :]}"


def clip_error(text: str, limit: int) -> str:
    """A long output gives way to the messages in it, wherever they stand."""
    if len(text) <= limit:
        return clip(text, limit)
    found = "; ".join(f"{m.place}: {m.text}" if m.place else m.text for m in messages_of(text))
    if 2 * len(found) > limit:
        return clip(found, limit)
    return clip(f"{found}\n{clip(text, limit - len(found) - 2)}", limit)


def clip_arguments(arguments: Mapping[str, Any], limit: int) -> str:
    """Every name is kept. Short values are whole, and long ones share what is left."""
    values = [
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, str)
        else _shorten(_flattened(value, _DEEPEST), _LONGEST_PARSED, frozenset())
        for value in arguments.values()
    ]
    clipped = _share(values, limit, lambda at, room: clip(values[at], room))
    return clip(", ".join(map("{}={}".format, arguments, clipped)), 3 * limit)


def clip_result(text: str, limit: int, used: Set[str]) -> str:
    """About `limit` characters, and more where it takes more to keep every item of a list.

    An item or a line that has one of the `used` values is kept whole, since it mattered.
    """
    if (value := _parsed(text)) is not None:
        return _shorten(value, limit, used)
    short = clip(text, limit)
    lines = [line for line in text[:_LONGEST_PARSED].splitlines() if line.rstrip() not in short]
    mattered = _singled_out([set(re.findall(r"[\w@./-]*\w", line)) for line in lines], used)
    return " … ".join([short, *(clip(lines[at], _USED_ITEM) for at in mattered)])


def changed_fields(text: str, before: str) -> str | None:
    """What is new in a record that mostly repeats an earlier one, as JSON."""
    now, was = _parsed(text), _parsed(before)
    if not (isinstance(now, dict) and isinstance(was, dict) and now.keys() == was.keys()):
        return None
    changed = {name: value for name, value in now.items() if was[name] != value}
    return json.dumps(changed) if len(now) - len(changed) > max(3, len(changed)) else None


@lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    if not text.lstrip().startswith(("{", "[")) or len(text) > _LONGEST_PARSED:
        return None
    try:
        return _flattened(json.loads(text), _DEEPEST)
    except (ValueError, RecursionError):
        return None


def _flattened(value: Any, depth: int) -> Any:
    """What lies deeper becomes text: each level of records is shortened twice."""
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list):
        return [_flattened(item, depth - 1) for item in value]
    return {key: _flattened(item, depth - 1) for key, item in value.items()}


def _shorten(value: Any, limit: int, used: Set[str]) -> str:
    """JSON without its quotes. Records of one shape name their fields once."""
    if isinstance(value, dict):
        if len(value) > 2 and all(isinstance(item, dict) for item in value.values()):
            return _list([{"key": key} | item for key, item in value.items()], limit, used)
        items = list(value.values())
        whole = [_shorten(item, limit, used) for item in items]
        room = limit - sum(map(len, value))
        texts = _share(whole, room, lambda at, left: _shorten(items[at], left, used))
        return "{" + ",".join(map("{}:{}".format, map(one_line, value), texts)) + "}"
    if isinstance(value, list | tuple):
        return _list(value, limit, used)
    return clip(value if isinstance(value, str) else json.dumps(value, default=str), limit)


def _list(items: Sequence[Any], limit: int, used: Set[str]) -> str:
    first = items[0] if items else None
    table = isinstance(first, dict) and len(items) > 1
    table = table and all(isinstance(i, dict) and list(i) == list(first or ()) for i in items)

    def row(item: Any) -> str:
        cells = item.values() if table else [item]
        return "|".join(_shorten(cell, _LONGEST_PARSED, used) for cell in cells)

    mattered = _singled_out([{value for _, value in leaves(item)} for item in items], used)
    shown = sorted({*range(min(len(items), _MOST_ITEMS)), *mattered})
    rows = [row(items[at]) for at in shown]

    def cut(at: int, room: int) -> str:
        room = max(room, _USED_ITEM) if shown[at] in mattered else room
        return rows[at] if len(rows[at]) <= room else f"{rows[at][: room - 1]}…"

    texts = _share(rows, limit, cut)
    if len(shown) < len(items):
        texts.append(f"+{len(items) - len(shown)} more")
    heading = f"({one_line('|'.join(first))}) " if table and first else ""
    return f"[{heading}{'; '.join(texts)}]"


def _singled_out(items: Sequence[set[str]], used: Set[str]) -> list[int]:
    """The positions of the few items that have a used value which hardly any other has."""
    holders: dict[str, list[int]] = {}
    for position, values in enumerate(items):
        for value in values & used:
            holders.setdefault(value, []).append(position)
    rare = sorted(
        (found for found in holders.values() if len(found) <= 2), key=lambda f: (len(f), f)
    )
    return sorted({position for found in rare[:4] for position in found})


def _share(texts: Sequence[str], limit: int, cut: Callable[[int, int], str]) -> list[str]:
    """Short texts stay whole, and `cut(position, room)` fits the others into what is left."""
    shared = list(texts)
    for done, at in enumerate(sorted(range(len(texts)), key=lambda at: len(texts[at]))):
        room = max(_LEAST, limit // (len(texts) - done))
        if len(texts[at]) > room:
            shared[at] = cut(at, room)
        limit -= len(shared[at])
    return shared
