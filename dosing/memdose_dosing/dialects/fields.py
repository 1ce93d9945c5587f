"""Helpers that take values out of JSON of unknown shape. None raises for a wrong shape."""

import json
import math
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

Json = Mapping[str, Any]
MAX_NESTING = 200
"""Levels of JSON. Python's own limit on recursion is near 1,000."""
_TOTAL = ("total_tokens", "totalTokens", "total", "totalTokenCount")


class BadRecord(ValueError):
    """One record cannot be read. The message is the cause; the caller knows the place."""


def dig(value: Any, *path: str) -> Any:
    """Follow keys through nested objects. Give None where the path ends early."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(value: Any, *keys: str) -> Any:
    """Give the first of these fields that is present and not blank."""
    if isinstance(value, dict):
        for key in keys:
            if key in value and (found := value[key]) is not None and found != "":
                return found
    return None


def has(value: Any, *keys: str) -> bool:
    """Say whether the value is an object with all of these keys."""
    return isinstance(value, dict) and all(key in value for key in keys)


def as_dict(value: Any) -> dict[str, Any]:
    """Give the value if it is an object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Give the value if it is a list, or else an empty one."""
    return value if isinstance(value, list) else []


def dicts_in(value: Any) -> list[dict[str, Any]]:
    """Give the objects in a list, and nothing for any other value."""
    return [item for item in as_list(value) if isinstance(item, dict)]


def label(value: Any) -> str:
    """Give an id or a name as text. `7`, `7.0` and `"7"` are the same."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return clean_text(str(value).strip()) if isinstance(value, str | int | float) else ""


def clean_text(text: str) -> str:
    """Normalise accents, and replace the half of an emoji that truncation leaves."""
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", text)


def keyword(value: Any) -> str:
    """Give a name in lower case, to compare it with known ones."""
    return label(value).lower()


_LENIENT_JSON = json.JSONDecoder(strict=False)  # `json.loads` would make a new one for each call


def parse_json(value: Any) -> Any:
    """Parse a string that holds JSON. Give any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            return _LENIENT_JSON.decode(value)
        except (ValueError, RecursionError):
            return value
    return value


def count(value: Any) -> int | None:
    """Give a whole number that is not negative, or None if the value is not one."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 16:
        return int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 1e15 else None


def exit_code(value: Any) -> int | None:
    """Give an exit code, also one that was saved as `"2"` or `2.0`, or None if it is not one."""
    text = label(value)
    return int(text) if len(text) < 12 and text.removeprefix("-").isdecimal() else None


def total(counts: list[int | None]) -> int | None:
    """Sum the counts that are known. Give None if none is."""
    known = [n for n in counts if n is not None]
    return sum(known) if known else None


def tokens_in(usage: Any) -> int | None:
    """Count all tokens of a usage record in any provider's spelling, cached ones too."""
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
    """Convert a value to strict JSON, which the library can store."""
    if isinstance(value, str):
        return clean_text(value)
    if depth > MAX_NESTING:
        raise BadRecord(f"a call's arguments are nested more than {MAX_NESTING} deep")
    if isinstance(value, dict):
        return {clean_text(str(key)): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if value is None or isinstance(value, int | float) else str(value)


def utc(given: Any) -> str:
    """Format an ISO 8601 or Unix time in UTC, or give "". A time with no zone is UTC."""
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


def sort_time(given: Any) -> float:
    """Convert a time to a number that sorts the spans of one trace. The unit varies."""
    try:
        if isinstance(given, list) and len(given) == 2:  # the JavaScript SDK's [seconds, nanos]
            return float(given[0]) + float(given[1]) / 1e9
        if isinstance(given, str) and not given.isdecimal():
            time = datetime.fromisoformat(given)
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        return float(given)
    except (TypeError, ValueError, OverflowError):
        return 0.0  # spans with no time keep the order of the file
