"""Compare a release's record with today's code, allowing additions."""

import json

import pytest

from tests.release.observing import HERE

RELEASES = [path.parent.name for path in sorted(HERE.glob("*/pack.json"))]


def records(name):
    """The file of that name in each release's record."""
    return {
        path.parent.name: json.loads(path.read_text(encoding="utf-8"))
        for path in sorted(HERE.glob(f"*/{name}"))
    }


def recorded(name):
    """Its entries, as parameters for a test."""
    return [
        pytest.param(key, value, id=f"{release}-{key}")
        for release, record in records(name).items()
        for key, value in record.items()
    ]


def broken(saved, now, path="$"):
    """Where `now` lacks or alters a part of `saved`. An object may have gained keys."""
    if isinstance(saved, dict) and isinstance(now, dict):
        gone = [f"{path}.{key} is gone" for key in saved if key not in now]
        kept = [key for key in saved if key in now]
        return gone + [f for key in kept for f in broken(saved[key], now[key], f"{path}.{key}")]
    if isinstance(saved, list) and isinstance(now, list) and len(saved) == len(now):
        return [f for i, old in enumerate(saved) for f in broken(old, now[i], f"{path}[{i}]")]
    return [] if saved == now else [f"{path} was {saved!r} and is {now!r}"]


def broken_calls(saved, now):
    """As `broken`, for functions or commands by name: what they gained must be optional."""
    faults = broken(saved, now)
    for name in saved.keys() & now.keys():
        for word, facts in (now[name] or {}).items():
            if facts["required"] and word not in (saved[name] or {}):
                faults.append(f"{name} now requires {word}")
    return faults


def broken_fields(saved, now):
    """The JSON paths that are gone or have another type. Unknown values are null in any type."""
    faults = []
    for path, kind in saved.items():
        if path not in now:
            if kind == "object" or not path.endswith("[]"):  # a list of plain values may be empty
                faults.append(f"{path} is gone")
        elif "null" not in (kind, now[path]) and kind != now[path]:
            faults.append(f"{path} was {kind} and is {now[path]}")
    return faults
