"""Take values out of JSON whose shape nobody promised."""

import json
import math
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from memdose_distill.readers import limits

Json = Mapping[str, Any]
_TOTAL = ("total_tokens", "totalTokens", "total", "totalTokenCount")


class BadRecord(ValueError):
    """One record cannot be read. The message is the cause; the caller knows the place."""


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(value: Any, *keys: str) -> Any:
    """The first of these fields that is there and not blank."""
    if isinstance(value, dict):
        for key in keys:
            if key in value and (found := value[key]) is not None and found != "":
                return found
    return None


def has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def as_map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def maps(value: Any) -> list[dict[str, Any]]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def label(value: Any) -> str:
    """An id or a name. `7`, `7.0` and `"7"` are the same one."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole(str(value).strip()) if isinstance(value, str | int | float) else ""


def whole(text: str) -> str:
    """Text with accents in one form, and without the half of an emoji that a cut leaves."""
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", text)


def keyword(value: Any) -> str:
    return label(value).lower()


def parsed(value: Any) -> Any:
    """The JSON inside a string, or else the value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            return json.loads(value, strict=False)
        except (ValueError, RecursionError):
            return value
    return value


def count(value: Any) -> int | None:
    if isinstance(value, str) and value.isdecimal() and len(value) < 16:
        return int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 1e15 else None


def total(counts: list[int | None]) -> int | None:
    known = [n for n in counts if n is not None]
    return sum(known) if known else None


def tokens_in(usage: Any) -> int | None:
    """All tokens of a usage record in any provider's spelling, cached ones included."""
    if not isinstance(usage, dict):
        return count(usage)
    if (stated := count(first(usage, *_TOTAL))) is not None:
        return stated
    names = (
        ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "input", "inputOther"),
        ("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "output"),
        ("cache_read_input_tokens", "inputCacheRead"),
        ("cache_creation_input_tokens", "inputCacheCreation"),
    )
    return total([count(first(usage, *spellings)) for spellings in names])


def storable(value: Any, depth: int = 0) -> Any:
    """Strict JSON, which the library can store."""
    if isinstance(value, str):
        return whole(value)
    if depth > limits.NESTING:
        raise BadRecord(f"a call's arguments are nested more than {limits.NESTING} deep")
    if isinstance(value, dict):
        return {whole(str(key)): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if value is None or isinstance(value, int | float) else str(value)


def utc(given: Any) -> str:
    """An ISO 8601 or Unix time, in UTC. One with no zone is taken for UTC; anything else is ""."""
    try:
        if isinstance(given, str) and not given.replace(".", "", 1).isdecimal():
            time = datetime.fromisoformat(given.strip())
            time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
        else:
            seconds = float(given)
            while 1e11 < seconds < 1e20:  # milliseconds to nanoseconds
                seconds /= 1000
            time = datetime.fromtimestamp(seconds, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return ""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}" if time.year > 2001 else ""  # or it was a duration
