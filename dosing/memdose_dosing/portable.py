"""Text that can go to another machine: no home folder's name, and no control characters."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")

HOME = re.compile(
    r"(?<![\w.~-])(?:(?:/var|/usr|/export)?/home|(?:(?:/mnt)?/[a-z])?/Users|[A-Za-z]:[\\/]+[Uu]sers)"
    r"[\\/]+(?P<user>\w[\w.-]*(?: [A-Z]\w*(?=[\\/]))?)(?<!\.)"
)
_NOBODY = frozenset(
    {"user", "username", "me", "you", "agent", "app", "ubuntu", "runner", "node", "vscode"}
    | {"sandbox", "linuxbrew", "shared", "public", "default"}
)
"""Accounts of containers and sandboxes. They name nobody, and tools there may need the path."""
_CONTROLS = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # whole ANSI sequences
    r"|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff"
    r"\U000e0000-\U000e007f]"
)


def without_home(text: str) -> str:
    """Replace each person's home folder with `~`, whichever system it was on."""
    if "/" not in text and "\\" not in text:
        return text
    own = Path.home()
    if len(own.parts) > 2 and not HOME.fullmatch(str(own)):  # in an unusual place
        text = re.sub(rf"(?<![\w.~-]){re.escape(str(own))}(?![\w-])", "~", text)
    return HOME.sub(lambda found: found[0] if found["user"].lower() in _NOBODY else "~", text)


def without_controls(text: str) -> str:
    """Remove what a terminal would obey or a reviewer could not see. Tabs and lines stay."""
    return re.sub(r"\r\n?|[\v\f\x85]", "\n", _CONTROLS.sub("", text))


def map_text(change: Callable[[str], str], value: T) -> T:
    """Apply `change` to every string in a record, however deep it lies."""
    changed: Any = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, list | tuple):
        changed = type(value)(map_text(change, item) for item in value)
    elif isinstance(value, Mapping):
        changed = {map_text(change, key): map_text(change, item) for key, item in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        parts = {
            field.name: map_text(change, getattr(value, field.name)) for field in fields(value)
        }
        changed = replace(value, **parts)
    return cast(T, changed)
