"""Guidelines as prompt text, and that text found again in a prompt so that it can be replaced."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memdose_dosing.records import Guideline, Selection
from memdose_dosing.text import content_words

CORE_HEADING = "Guidelines learned from earlier runs:"
RETRIEVED_HEADING = "Guidelines learned for tasks like the next one:"
REQUEST_HEADING = "Guidelines learned for this request:"
ERROR_HEADING = "Guidelines learned for this error:"
EXAMPLE_HEADING = "How one part of such a request was done before:"
_CLOSING = "(End of learned guidelines.)"
"""Ends a part only where a guideline has several lines, so that the part's end can be found."""

_SAID_ALREADY = 0.7
"""`when` is left out once the text has this share of its words."""
_CONDITION = re.compile(r"(when(ever)?|if|before|after|while|on|for|in|during|once)\b", re.I)

_HEADINGS = (CORE_HEADING, RETRIEVED_HEADING, REQUEST_HEADING, ERROR_HEADING, EXAMPLE_HEADING)
_HEADING = f"(?:{'|'.join(map(re.escape, _HEADINGS))})"
_LINES = rf"(?:\n- (?s:(?!\n\n{_HEADING}\n).)*\n{re.escape(_CLOSING)}|(?:\n- [^\n]*)+)"
_PART = re.compile(_HEADING + _LINES)
_BEHIND = re.compile(
    rf"\n\n(?:(?:{REQUEST_HEADING}|{ERROR_HEADING}){_LINES}(?:\n\n{EXAMPLE_HEADING}{_LINES})?"
    rf"|{EXAMPLE_HEADING}{_LINES})\Z"
)
_EDGES = re.compile(rf"\A(?:{_HEADING}{_LINES}\n\n)+|{_BEHIND.pattern}")


class KnownCores(NamedTuple):
    """The cores that a pack has given out, and its guidelines.

    A core has no closing line, so only its known text tells it from bullets added below it.
    """

    texts: Sequence[str] = ()
    guidelines: Sequence[Guideline] = ()


def render(core: Sequence[Guideline], retrieved: Sequence[Guideline], dose: str) -> Selection:
    """Write a dose's fixed and retrieved guidelines as prompt text."""
    return Selection(
        dose=dose,
        core=tuple(guideline.id for guideline in core),
        retrieved=tuple(guideline.id for guideline in retrieved),
        core_text=render_part(CORE_HEADING, core),
        retrieved_text=render_part(RETRIEVED_HEADING, retrieved),
    )


def render_part(heading: str, guidelines: Sequence[Guideline]) -> str:
    """Write guidelines as a list under a heading. No guidelines give no text."""
    lines = [render_line(guideline) for guideline in guidelines]
    if any("\n" in line for line in lines):
        lines.append(_CLOSING)
    return "\n".join([heading, *lines]) if lines else ""


def render_line(guideline: Guideline) -> str:
    """Write a guideline as a bullet, after its project and any condition that it does not state."""
    projects = " or ".join(" ".join(name.split()) for name in guideline.scope.projects)
    place = f"Only in the project {projects}: " if projects else ""
    return f"- {place}{_condition(guideline)}{guideline.text}"


def _condition(guideline: Guideline) -> str:
    when = " ".join(guideline.when.split()).rstrip(".:,")
    words = content_words(when)
    if len(words & content_words(guideline.text)) >= _SAID_ALREADY * len(words):
        return ""
    if _CONDITION.match(when):
        return f"{when[0].upper()}{when[1:]}: "
    if when.split()[0].istitle():
        when = when[0].lower() + when[1:]
    return f"When {when}: "


def without_dose(text: str, known: KnownCores | None = None) -> str:
    """Remove every part of a dose from a text, wherever it stands."""
    if not _may_hold_a_dose(text):
        return text
    for found in reversed(list(_PART.finditer(text))):
        end = found.start() + _length(found[0], known or KnownCores())
        before, after = text[: found.start()], text[end:]
        joined = before.endswith("\n\n")
        text = before[:-2] + after if joined else before + after.removeprefix("\n\n")
    return text


def without_turn_advice(text: str, also_front: bool) -> str:
    """Remove what a dose puts after a text and, if asked, before it. A quoted dose stays."""
    if not _may_hold_a_dose(text):
        return text
    return (_EDGES if also_front else _BEHIND).sub("", text)


def _may_hold_a_dose(text: str) -> bool:
    """Most texts need no closer look."""
    return "Guidelines learned " in text or EXAMPLE_HEADING in text


def _length(part: str, known: KnownCores) -> int:
    """Return how much of what looks like a part memdose wrote."""
    core = max((text for text in known.texts if part.startswith(text)), key=len, default="")
    if not core or part.endswith(_CLOSING):
        return len(part)
    texts = tuple(guideline.text for guideline in known.guidelines)
    lines = re.finditer(r"[^\n]+", part[len(core) :])  # a larger dose of that pack has more
    return len(core) + max((line.end() for line in lines if line[0].endswith(texts)), default=0)
