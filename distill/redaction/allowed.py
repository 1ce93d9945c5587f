"""The values that a tool allows. They are public, and the rules about them are worth learning."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from distill.run import Run

_LISTED = re.compile(
    r"(?:one of|choose from|should be|must be|(?:valid|allowed|supported|accepted) \w+(?: are)?)"
    r"""[: \[({]+((?:["'`]?[\w.+-]{1,40}["'`]?(?:,? or |, ?| ?\| ?))+["'`]?[\w.+-]{1,40})""",
    re.IGNORECASE,
)


def allowed_values(run: Run) -> set[str]:
    """Those that a schema lists, or that an error offers as the choices."""
    lists = (found for step in run.steps if step.error for found in _LISTED.findall(step.text))
    offered = {value.rstrip(".") for found in lists for value in re.findall(r"[\w.+-]+", found)}
    return offered | set(_enumerated(run.tools))


def _enumerated(schema: Any) -> Iterator[str]:
    if isinstance(schema, Mapping):
        listed = schema.get("enum")
        yield from map(str, listed if isinstance(listed, list) else ())
        schema = list(schema.values())
    for item in schema if isinstance(schema, list) else ():
        yield from _enumerated(item)
