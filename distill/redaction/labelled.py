"""Secrets whose name stands beside them: `{"name": "password", "value": "..."}`, a filled form."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from distill.redaction.named import names_secret, secret_part
from distill.redaction.text import Text

_LABELS = ("name", "key", "selector", "element", "label", "field", "locator", "placeholder")
_VALUES = ("value", "text")
_DECORATION = re.compile(r"(?:[\s_-](?:text|input|field|box|textbox))*\W*$", re.IGNORECASE)
_IN_TEXT = (
    re.compile(
        r"""(?:name|key)\\?["']?: ?\\?["']?(?P<label>[\w.-]{3,60})\\?["']?,?\s{1,40}\\?["']?"""
        r"""value\\?["']?: ?\\?["']?(?P<value>(?:(?:bearer|basic) )?[^\s"'\\]+)""",
        re.IGNORECASE,
    ),
    re.compile(
        r"""(?:fill|type|getenv|environ\.(?:get|setdefault))\(\s*(["'])(?P<label>[^\n]{3,80}?)\1,"""
        r"""\s*(["'])(?P<value>[^\n]{1,4000}?)\3"""
    ),
)
_HINTS = (("value",), ("fill(", "type(", "getenv(", "environ."))


def labelled_in_text(given: Text) -> Iterator[tuple[int, int]]:
    text = given.text
    for pattern, hints in zip(_IN_TEXT, _HINTS, strict=True):
        for found in pattern.finditer(text) if given.having(hints) else ():
            if secret := _secret(found["label"], found["value"]):
                yield found.end("value") - len(secret), found.end("value")


def labelled_in_arguments(given: Any) -> Iterator[str]:
    """The secrets in a call's arguments that no field's own name gives away."""
    pairs: list[tuple[Any, Any]] = []
    if isinstance(given, Mapping):
        values = [given[key] for key in _VALUES if key in given]
        pairs += [(given[key], value) for key in _LABELS if key in given for value in values]
        pairs += [(k, v.get("value")) for k, v in given.items() if isinstance(v, Mapping)]
        inner = list(given.values())
    elif isinstance(given, list | tuple):
        # A header and its value, or a flag and its. `["password", "email"]` only lists fields.
        pairs += [(a, b) for a, b in pairwise(given) if isinstance(a, str) and _leads(a)]
        inner = list(given)
    else:
        return
    for label, value in pairs:
        if isinstance(label, str) and isinstance(value, str) and (secret := _secret(label, value)):
            yield secret
    for item in inner:
        yield from labelled_in_arguments(item)


def _leads(item: str) -> bool:
    return item.lower().startswith(("--", "x-", "authorization"))


def _secret(label: str, value: str) -> str:
    if len(label) > 80 or value.startswith("-"):
        return ""
    name = _DECORATION.sub("", label).replace(" ", "_")
    return secret_part(name, value) if names_secret(name) else ""
