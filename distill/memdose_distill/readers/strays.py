"""Finds calls and results by their shape, in the parts of a log that no reader took."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from memdose_distill.readers.fields import dig, first, label, parsed
from memdose_distill.readers.shapes import ARGUMENTS, CALL_ID, NAME, OUTPUT, flat, kind_of

_HOLDS_CALLS = re.compile(
    r"(?:tool|function)[_. -]?(?:call|use|invocation)s?$|tool_calls\.\d", re.I
)
# Calls that were on offer, or due, or shown as an example, are not calls that were made.
_NOT_MADE = re.compile(
    r"expect|ground|gold|target|answer$|reference|criteria|reward|schema|definition|example"
    r"|^(?:tools|functions|info|tasks|config|tool_choice|additional_kwargs|raw_data)$",
    re.IGNORECASE,
)
_OF_CALLS = re.compile(r"tool|call|action|invocation", re.IGNORECASE)
_ENDING = re.compile(r"exit_?code|return_?code|stdout|output", re.IGNORECASE)
_DEEPEST = 12


@dataclass(frozen=True, slots=True)
class Stray:
    kind: str
    under: str
    """The key that it was found under."""
    id: str = ""
    tool: str = ""
    arguments: str = ""


def canonical(arguments: Any) -> str:
    return json.dumps(parsed(arguments) or {}, sort_keys=True, default=str)


def strays_in(value: Any, under: str, depth: int = 0) -> Iterator[Stray]:
    value = parsed(value)
    if depth > _DEEPEST or dig(value, "requestor") == "user":  # tau2's simulated user
        return
    if isinstance(value, list):
        for item in value:
            yield from strays_in(item, under, depth + 1)
    elif isinstance(value, dict) and (stray := _stray(value, under)):
        yield stray
    elif isinstance(value, dict):
        quoted = value.get("role") in ("user", "system")  # JSON in a prompt is an example
        for key, item in value.items():
            if not item or _NOT_MADE.search(key := str(key)) or (quoted and isinstance(item, str)):
                continue
            found = list(strays_in(item, key, depth + 1))
            if not found and _HOLDS_CALLS.search(key) and _has_words(parsed(item), "." in key):
                found = [Stray("call", key, arguments=canonical(item))]
            yield from found


def _has_words(value: Any, nested: bool) -> bool:
    """Unlike a count of calls, or a setting such as `function_call: auto`."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_has_words(item, nested=True) for item in items)
    return nested and isinstance(value, str)


def _stray(item: dict[str, Any], under: str) -> Stray | None:
    fields, kind = flat(item), kind_of(item)
    id, tool = label(first(fields, *CALL_ID)), label(first(fields, *NAME))
    arguments, output = parsed(first(fields, *ARGUMENTS)), first(fields, *OUTPUT)
    if dig(arguments, "properties") is not None or dig(arguments, "type") == "object":
        return None  # a tool's definition
    if not tool and "observation" in fields and (action := label(fields.get("action"))):
        return Stray("call", under, tool=action)
    if "command" in fields and not tool and any(map(_ENDING.fullmatch, fields)):
        return Stray("call", under, id or label(fields.get("id")), "a command")
    any_id = id or label(fields.get("id"))
    if kind == "result" or fields.get("role") == "tool" or (id and output and not arguments):
        return Stray("result", under, any_id, tool, canonical(output)[:200])
    # Spans, models and scorers have a name and an input too.
    telling = "name" not in fields or "arguments" in fields or bool(_OF_CALLS.search(under))
    telling = telling or ("args" in fields and bool(any_id or output))
    named = tool and isinstance(arguments, dict) and telling
    if named or ((id or kind == "call") and (tool or arguments)):
        return Stray("call", under, any_id, tool, canonical(arguments))
    return None
