"""What every format is read into: a piece of advice, or the reason why something is not one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dosing.guideline import Kind


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    where: str
    text: str
    when: str = ""
    kind: Kind = "strategy"
    tools: tuple[str, ...] = ()
    recorded: Mapping[str, Any] = field(default_factory=dict)
    """The other tool's id, section and counters."""


@dataclass(frozen=True, slots=True)
class Skip:
    where: str
    why: str


def kind_named(name: object) -> Kind:
    """From another tool's category or section."""
    words = str(name).lower()
    if re.search("recovery|troubleshoot", words):
        return "recovery"
    return "optimisation" if re.search("optimi[sz]|efficien", words) else "strategy"
