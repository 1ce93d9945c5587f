"""What every format is read into, and the limits of importing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from memdose_dosing.records import Kind

MAX_GUIDELINE_LENGTH = 8000
"""Characters. Anything longer is a document, not one piece of advice."""
WRAPPED_LINE_LENGTH = 60
"""A line this long that ends in mid-sentence is taken to continue on the next line."""
WRAPPED_PROSE_LENGTH = 40
"""The same for a paragraph that ends as a sentence does, since prose is often narrower."""
GENERAL_HEADINGS = 2
"""A file's title and its sections are general. A heading below them names what an item is about."""
MAX_LABEL_WORDS = 3
"""A line before a list with more words than this is a sentence that the items complete."""
MAX_WHOLE_LIST_LENGTH = 500
"""Characters. Up to this length, such a sentence and its list are one guideline."""
MAX_FOLDER_DEPTH = 3
"""How deep `init` looks for rule files. Deeper folders rarely have any, and are many."""
MAX_CI_COMMANDS = 3
"""The most commands from CI for one purpose. A test matrix repeats one command many ways."""
MAX_TASK_VARIANTS = 2
"""The most tasks such as `test:unit` for one purpose, where there is no plain `test`."""
MAX_TASK_BODY_LENGTH = 100
"""Characters. What a task runs in turn is quoted only if it is short enough to read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A piece of advice as a file states it, before it is redacted and screened."""

    where: str
    """Its place in the file, such as "line 3"."""
    text: str
    when: str = ""
    kind: Kind = "strategy"
    tools: tuple[str, ...] = ()
    recorded: Mapping[str, Any] = field(default_factory=dict)
    """The other tool's id, section and counters."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A part of a file that is not imported."""

    where: str
    why: str


def kind_from_label(label: object) -> Kind:
    """Map another tool's category or section name to a kind of guideline."""
    words = str(label).lower()
    if re.search("recovery|troubleshoot", words):
        return "recovery"
    return "optimisation" if re.search("optimi[sz]|efficien", words) else "strategy"
