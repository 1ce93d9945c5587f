"""Finds a task's own answer in a lesson. The teacher saw the answer key; no agent may."""

import re
from collections.abc import Iterator, Sequence

from distill.grounding.names import QUOTED
from distill.grounding.toolbox import expected_calls, leaves
from distill.run import Run

_STANDS_OUT = re.compile(
    r"[\w.+-]+@[\w.-]*\w|[\w-]*\d(?:[\w:/-]|[.,](?=\d))*|(?<=[\w,:] )[A-Z]\w+(?: [A-Z]\w+)*"
)
_GIVEN_AWAY = re.compile(
    r"(?:\b(?:answer|result|value|output|one)\b[^.\n]{0,20}?(?:\b(?:is|was|be|been)\b|[:=])"
    r"|\bexpected\b(?! (?:an?|the|to|call|state|answer|result|value|output)\b):?"
    r"|\btold:|\bshould (?:be|have been)\b)"
    r"\s*(?:the |an? )?([\w'-]+(?: [\w'-]+){0,3}?)(?=\s*(?:[.,;(\n]|$)| (?:but|not|got|and)\b)",
    re.IGNORECASE,
)
_TRIVIAL = re.compile(r"\w|yes|no|true|false|none|null", re.IGNORECASE)
_ANSWERING = r"\b(?:answer|reply|respond|result|total|say|choose|option)\w*\b[^.;\n]{0,25}?"


def answers_in(text: str, runs: Sequence[Run], common: str) -> list[re.Pattern[str]]:
    """A pattern for each of the runs' answers that `text` holds. `common` is no task's own."""
    found = []
    for lead, value in sorted({answer for run in runs for answer in _answers(run)}):
        pattern = re.compile(_written(value), re.IGNORECASE)
        if not pattern.search(text):
            continue
        # Given as the answer, it is one even where the instructions happen to have it too.
        given = re.compile(f"{lead}(?:{pattern.pattern})", re.IGNORECASE)
        if not (_TRIVIAL.fullmatch(value) or pattern.search(common)):
            found.append(pattern)
        elif given.search(text) and (lead == _ANSWERING or not pattern.search(common)):
            found.append(given)
    return found


def _answers(run: Run) -> Iterator[tuple[str, str]]:
    """Each value, after a pattern for the words that would present it as the answer."""
    for call in expected_calls(run):
        for name, value in leaves(call.arguments):
            lead = rf"\b{re.escape(name)}\b[^.;\n]{{0,12}}?"
            yield from ((lead, part) for part in _parts(value))
    texts = [*_parts(run.expected)] if isinstance(run.expected, str) else []
    # A checker's words name tools and say what to do, which is just what a lesson should take.
    texts += [text for text in _marked(run.feedback) if not _is_tool(text, run)]
    yield from ((_ANSWERING, text) for text in texts)


def _is_tool(name: str, run: Run) -> bool:
    return name in run.tools or any(s.tool == name for s in (*run.steps, *expected_calls(run)))


def _parts(value: str) -> Iterator[str]:
    value = value.strip().rstrip(".")
    if re.search(r"\w", value):
        yield value
    yield from _marked(value)
    items = re.split(r"\s*(?:[,;\n]\s|\band\b)\s*", value)
    if len(items) > 1 and all(len(item.split()) <= 2 for item in items):
        yield from filter(None, items)


def _marked(text: str) -> list[str]:
    return [*_STANDS_OUT.findall(text), *QUOTED.findall(text), *_GIVEN_AWAY.findall(text)]


def _written(value: str) -> str:
    """Matches the value as a whole, and a number with or without its commas and final zeros."""
    if re.fullmatch(r"\d[\d,]*(?:\.\d+)?", value):
        units, _, fraction = value.replace(",", "").partition(".")
        fraction = fraction.rstrip("0")
        decimals = rf"\.{fraction}0*" if fraction else r"(?:\.0+)?"
        return rf"(?<![\w.]){',?'.join(units)}{decimals}(?!\w|[.,]\d)"
    return rf"(?<!\w){'[ _-]'.join(map(re.escape, re.split('[ _-]', value)))}(?!\w)"
