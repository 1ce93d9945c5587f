"""Fits one step's arguments or result into a single short line. Limits are in characters."""

import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from memdose_distill.grounding.toolbox import leaves
from memdose_distill.miners.llm import settings
from memdose_distill.tool_calls.error_text import messages_of


def one_line(text: str) -> str:
    """Write line breaks as `\\n`. Indentation still shows, and no text can pose as a step."""
    return "\\n".join(filter(None, map(str.rstrip, text.splitlines())))


def shorten_text(text: str, limit: int) -> str:
    """Keep the start and the end of a text, on one line."""
    if len(text) > 8 * limit:  # Only for speed: the middle would be cut anyway.
        text = f"{text[: 4 * limit]} … {text[-4 * limit :]}"
    text = one_line(text)
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 1]}…{text[len(text) - tail :]}"


def shorten_error(text: str, limit: int) -> str:
    """Shorten a failed call's output, with its error messages first wherever they stand in it."""
    if len(text) <= limit:
        return shorten_text(text, limit)
    messages = "; ".join(f"{m.place}: {m.text}" if m.place else m.text for m in messages_of(text))
    if 2 * len(messages) > limit:
        return shorten_text(messages, limit)
    return shorten_text(f"{messages}\n{shorten_text(text, limit - len(messages) - 2)}", limit)


def shorten_arguments(arguments: Mapping[str, Any], limit: int) -> str:
    """Keep every argument's name. Short values stay whole, and long ones share what is left."""
    values = [
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, str)
        else _shorten_json(_limit_depth(value), settings.MAX_PARSED_SIZE, frozenset())
        for value in arguments.values()
    ]
    short = _share_limit(values, limit, lambda index, size: shorten_text(values[index], size))
    return shorten_text(", ".join(map("{}={}".format, arguments, short)), 3 * limit)


def shorten_result(text: str, limit: int, used: Set[str]) -> str:
    """Shorten a result to about `limit`, or to more if that is needed to keep a list's items.

    An item or a line that holds one of the `used` values mattered to the agent, and is kept.
    """
    if (value := parse_json(text)) is not None:
        return _shorten_json(value, limit, used)
    short = shorten_text(text, limit)
    lines = text[: settings.MAX_PARSED_SIZE].splitlines()
    lost = [line for line in lines if line.rstrip() not in short]
    kept = _used_items([set(re.findall(r"[\w@./-]*\w", line)) for line in lost], used)
    return " … ".join([short, *(shorten_text(lost[i], settings.USED_ITEM_WIDTH) for i in kept)])


def changed_fields(new: Any, old: Any) -> str | None:
    """If two parsed results are mostly the same record, return the fields that differ, as JSON."""
    if not (isinstance(new, dict) and isinstance(old, dict) and new.keys() == old.keys()):
        return None
    changed = {name: value for name, value in new.items() if old[name] != value}
    unchanged = len(new) - len(changed)
    is_similar = unchanged >= settings.MIN_UNCHANGED_FIELDS and unchanged > len(changed)
    return json.dumps(changed) if is_similar else None


def parse_json(text: str) -> Any:
    """Parse a JSON object or list. Any other text, or a very long one, gives `None`."""
    if not text.lstrip().startswith(("{", "[")) or len(text) > settings.MAX_PARSED_SIZE:
        return None
    try:
        return _limit_depth(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _limit_depth(value: Any, depth: int = settings.MAX_JSON_DEPTH) -> Any:
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list):
        return [_limit_depth(item, depth - 1) for item in value]
    return {key: _limit_depth(item, depth - 1) for key, item in value.items()}


def _shorten_json(value: Any, limit: int, used: Set[str]) -> str:
    """Write JSON without its quotes, in about `limit` characters."""
    if isinstance(value, dict):
        if len(value) > settings.MAX_OBJECT_RECORDS and all(
            isinstance(item, dict) for item in value.values()
        ):
            rows = _shorten_list(
                [{"<key>": key} | item for key, item in value.items()], limit, used
            )
            return (
                f"{{{rows[1:-1]}}}"  # In braces, since a check's path must treat it as an object.
            )
        items = list(value.values())
        texts = _share_limit(
            [_shorten_json(item, limit, used) for item in items],
            limit - sum(map(len, value)),
            lambda index, size: _shorten_json(items[index], size, used),
        )
        return "{" + ",".join(map("{}:{}".format, map(one_line, value), texts)) + "}"
    if isinstance(value, list | tuple):
        return _shorten_list(value, limit, used)
    return shorten_text(value if isinstance(value, str) else json.dumps(value, default=str), limit)


def _shorten_list(items: Sequence[Any], limit: int, used: Set[str]) -> str:
    """Records that all have the same fields become a table, which names the fields once."""
    columns = list(items[0]) if items and isinstance(items[0], dict) else []
    is_table = len(items) > 1 and all(isinstance(i, dict) and list(i) == columns for i in items)

    def write_row(item: Any) -> str:
        cells = item.values() if is_table else [item]
        return "|".join(_shorten_json(cell, settings.MAX_PARSED_SIZE, used) for cell in cells)

    used_items = _used_items([{value for _, value in leaves(item)} for item in items], used)
    shown = sorted({*range(min(len(items), settings.MAX_LIST_ITEMS)), *used_items})
    rows = [write_row(items[index]) for index in shown]

    def cut_row(index: int, size: int) -> str:
        size = max(size, settings.USED_ITEM_WIDTH) if shown[index] in used_items else size
        return rows[index] if len(rows[index]) <= size else f"{rows[index][: size - 1]}…"

    texts = _share_limit(rows, limit, cut_row)
    if len(shown) < len(items):
        texts.append(f"+{len(items) - len(shown)} more")
    heading = f"({one_line('|'.join(columns))}) " if is_table and columns else ""
    return f"[{heading}{'; '.join(texts)}]"


def _used_items(items: Sequence[set[str]], used: Set[str]) -> list[int]:
    """The positions of the few items that hold a used value which almost no other item holds."""
    positions: dict[str, list[int]] = {}
    for position, values in enumerate(items):
        for value in values & used:
            positions.setdefault(value, []).append(position)
    rare = [
        found for found in positions.values() if len(found) <= settings.MAX_ITEMS_PER_USED_VALUE
    ]
    rare.sort(key=lambda found: (len(found), found))
    return sorted({position for found in rare[: settings.MAX_USED_VALUES] for position in found})


def _share_limit(texts: Sequence[str], limit: int, cut: Callable[[int, int], str]) -> list[str]:
    """Divide `limit` among texts. Short ones stay whole, and `cut(index, size)` cuts the others."""
    result = list(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        size = max(settings.MIN_VALUE_WIDTH, limit // (len(texts) - done))
        if len(texts[index]) > size:
            result[index] = cut(index, size)
        limit -= len(result[index])
    return result
