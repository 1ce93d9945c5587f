"""One step's arguments or result as a single short line."""

import json
from collections.abc import Mapping
from typing import Any

from distill.calls.messages import messages_of

_LONGEST_PARSED = 200_000


def clip(text: str, limit: int) -> str:
    """Both ends, on one line: a log's text can then never pass for a step of its own."""
    if len(text) > 8 * limit:
        text = f"{text[: 4 * limit]} … {text[-4 * limit :]}"
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 1]}…{text[len(text) - tail :]}"


def brief_result(text: str) -> str:
    """JSON without its quotes, and with long lists cut to their first items."""
    if not text.lstrip().startswith(("{", "[")) or len(text) > _LONGEST_PARSED:
        return text
    try:
        return _brief(json.loads(text))
    except (ValueError, RecursionError):
        return text


def clip_error(text: str, limit: int) -> str:
    """A long output gives way to the messages in it, wherever they stand."""
    if len(text) > limit:
        found = "; ".join(f"{m.place}: {m.text}" if m.place else m.text for m in messages_of(text))
        text = found or text
    return clip(text, limit)


def clip_arguments(arguments: Mapping[str, Any], limit: int) -> str:
    """Every name is kept. Short values are whole, and long ones share what is left."""
    values = {
        name: json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
        for name, value in arguments.items()
    }
    left = limit
    for done, name in enumerate(sorted(values, key=lambda name: len(values[name]))):
        values[name] = clip(values[name], max(24, left // (len(values) - done)))
        left -= len(values[name])
    return clip(", ".join(f"{name}={value}" for name, value in values.items()), 3 * limit)


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_brief(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        shown = 2 if value and isinstance(value[0], dict | list) else 12
        more = [f"+{len(value) - shown} more"] if len(value) > shown else []
        return "[" + ",".join([*map(_brief, value[:shown]), *more]) + "]"
    return value if isinstance(value, str) else json.dumps(value)
