"""Guidelines as prompt text, and that text found again in a prompt so that it can be replaced."""

import re
from collections.abc import Sequence

from dosing.guideline import Guideline
from dosing.selection import Selection
from dosing.words import content_words

CORE_HEADING = "Guidelines learned from earlier runs:"
RETRIEVED_HEADING = "Guidelines learned for tasks like the next one:"
_CLOSING = "(End of learned guidelines.)"
"""Ends a part only where a guideline has several lines, so that the part's end can be found."""

_SAID_ALREADY = 0.7
"""`when` is left out once the text has this share of its words."""
_CONDITION = re.compile(r"(when(ever)?|if|before|after|while|on|for|in|during|once)\b", re.I)

_HEADING = f"(?:{re.escape(CORE_HEADING)}|{re.escape(RETRIEVED_HEADING)})"
_PART = rf"{_HEADING}(?:\n- (?s:(?!\n\n{_HEADING}\n).)*\n{re.escape(_CLOSING)}|(?:\n- [^\n]*)+)"
_DOSE = re.compile(rf"\A(?:{_PART}(?:\n\n|\Z))+|\n\n{_PART}")


def render(core: Sequence[Guideline], retrieved: Sequence[Guideline], dose: str) -> Selection:
    return Selection(
        dose=dose,
        core=tuple(guideline.id for guideline in core),
        retrieved=tuple(guideline.id for guideline in retrieved),
        core_text=render_part(CORE_HEADING, core),
        retrieved_text=render_part(RETRIEVED_HEADING, retrieved),
    )


def render_part(heading: str, guidelines: Sequence[Guideline]) -> str:
    lines = [render_line(guideline) for guideline in guidelines]
    if any("\n" in line for line in lines):
        lines.append(_CLOSING)
    return "\n".join([heading, *lines]) if lines else ""


def render_line(guideline: Guideline) -> str:
    """The text verbatim, after its project, and its condition unless the text states that."""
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


def without_dose(text: str) -> str:
    """`text` as it was before any part was put in front of it or behind it."""
    return _DOSE.sub("", text) if CORE_HEADING in text or RETRIEVED_HEADING in text else text
