"""Traits of an argument's value: how to find them, test them and say them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from memdose_distill.tool_calls.records import Computed


@dataclass(frozen=True, slots=True)
class Bulk:
    """Stands for a list, an object or a long text, of which only the size is kept."""

    type: str
    size: int


class Trait(NamedTuple):
    kind: str
    terms: tuple[str, ...] = ()

    @property
    def term(self) -> str:
        return self.terms[0] if self.terms else ""


def trait(kind: str, *terms: object) -> Trait:
    return Trait(kind, tuple(map(str, terms)))


_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"(?:[01]\d|2[0-3]):[0-5]\d"
FORMATS = {
    "HH:MM (24-hour)": (_CLOCK, "13:45"),
    "HH:MM:SS (24-hour)": (_CLOCK + r":\d\d", "13:45:10"),
    "YYYY-MM-DD": (_DAY, "2021-11-23"),
    "YYYY-MM-DD HH:MM": (f"{_DAY} {_CLOCK}", "2021-11-23 13:45"),
    "YYYY-MM-DD HH:MM:SS": (rf"{_DAY} {_CLOCK}:\d\d", "2021-11-23 13:45:10"),
    "YYYY-MM-DD|HH:MM:SS": (rf"{_DAY}\|{_CLOCK}:\d\d", "2021-11-23|13:45:10"),
    "YYYY-MM-DDTHH:MM": (f"{_DAY}T{_CLOCK}", "2021-11-23T13:45"),
    "YYYY-MM-DDTHH:MM:SS": (rf"{_DAY}T{_CLOCK}:\d\d", "2021-11-23T13:45:10"),
    "YYYY-MM-DDTHH:MM:SSZ": (rf"{_DAY}T{_CLOCK}:[\d.]+Z", "2021-11-23T13:45:10Z"),
    "YYYY-MM-DDTHH:MM:SS+HH:MM": (rf"{_DAY}T[\d:.]+[+-]{_CLOCK}", "2021-11-23T13:45:10+01:00"),
    "YYYY-MM": (r"(?:19|20)\d\d-(?:0\d|1[012])", "2021-11"),
    "YYYYMMDD": (r"(?:19|20)\d\d(?:0\d|1[012])[0-3]\d", "20211123"),
    "YYYY/MM/DD": (r"\d{4}/\d\d/\d\d", "2021/11/23"),
    "MM/DD/YYYY": (r"(?:0\d|1[012])/[0-3]\d/\d{4}", "11/23/2021"),
    "DD/MM/YYYY": (r"[0-3]\d/(?:0\d|1[012])/\d{4}", "23/11/2021"),
    "MM-DD-YYYY": (r"(?:0\d|1[012])-[0-3]\d-\d{4}", "11-23-2021"),
    "DD-MM-YYYY": (r"[0-3]\d-(?:0\d|1[012])-\d{4}", "23-11-2021"),
    "DD.MM.YYYY": (r"[0-3]\d\.(?:0\d|1[012])\.\d{4}", "23.11.2021"),
}
"""Name: its pattern, and a probe that recognises a validator's own pattern for it."""

_PATTERNS = {
    **{trait("format", name): pattern for name, (pattern, _) in FORMATS.items()},
    trait("form", "as a full email address"): r"[^@\s]+@[^@\s]+\.\w+",
    trait("form", "as a full URL"): r"\w+://\S+",
    trait("form", "as a UUID"): r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}",
    trait("form", "as digits only, with no spaces or punctuation"): r"\d+",
    trait("form", "with two decimal places"): r"\d+\.\d\d",
    trait("joined", "with underscores between words"): r"[^\W_]+(?:_[^\W_]+)+",
    trait("joined", "with hyphens between words"): r"[^\W_]+(?:-[^\W_]+)+",
    trait("joined", "as one comma-separated string without spaces"): r"[^\s,]+(?:,[^\s,]+)+",
    trait("rooted", 'as a full path, starting with "~/" or "/"'): r"~?/.*",
    trait("unspaced"): r"\S+",
    trait("lacking", 'as a bare name, with no "/" in it'): r"[^/]+",
    trait("lacking", "as one value, with no comma in it"): r"[^,]+",
    trait("unpunctuated"): r"[^\W_]+",
}
_COMPILED = {key: re.compile(pattern) for key, pattern in _PATTERNS.items()}
_CASES = {"lower": str.islower, "upper": str.isupper, "title": str.istitle}
_PREFIX = re.compile(r"[^\w\s]{1,2}|[A-Za-z]{1,12}(?:[-_:/]+|(?=\d))")
_SUFFIX = re.compile(r"(?:\.[a-z]{2,7}|/|(?<=\d)[a-z%]{1,3})$")
_RUNS = re.compile(r"(\d+)|([A-Z]+)|([a-z]+)|(.)")
_TYPES = {
    "string": "as a string",
    "integer": "as an integer",
    "number": "as a number, without quotes",
    "boolean": "as a boolean, without quotes",
    "list": "as a list, even for one item",
    "object": "as an object (a dict)",
}
_PHRASES = {
    "format": "in the format {}",
    "case": "in {} case",
    "prefix": 'starting with "{}"',
    "suffix": 'ending with "{}"',
    "layout": "as {}",
    "unspaced": "without spaces",
    "unpunctuated": "as letters and digits only",
    "pattern": "matching the pattern {}",
    "max": "no greater than {}",
    "min": "no less than {}",
    "below": "less than {}",
    "above": "greater than {}",
    "worked_up_to": "no greater than {} (the most that has worked; {} and more have failed)",
    "worked_down_to": "no less than {} (the least that has worked; {} and less have failed)",
    "longest": "with at most {} {}",
    "shortest": "with at least {} {}",
    "multiple": "as a multiple of {}",
    "source": "exactly as {} returned it, never guessed",
    "verbatim": "exactly as the user wrote it, with the same capitals",
}
_LIMITS: dict[str, Callable[[float, float], bool]] = {
    "max": float.__le__,
    "worked_up_to": float.__le__,
    "min": float.__ge__,
    "worked_down_to": float.__ge__,
    "below": float.__lt__,
    "above": float.__gt__,
    "multiple": lambda value, step: not step or value % step == 0,
}


def type_of(value: Any) -> str:
    if isinstance(value, Bulk):
        return value.type
    names = {bool: "boolean", int: "integer", float: "number", str: "string"}
    return names.get(type(value), "null")


def number_of(value: Any) -> float | None:
    if isinstance(value, str):
        return float(value) if re.fullmatch(r"-?\d{1,15}(?:\.\d+)?", value) else None
    return float(value) if type(value) in (int, float) and abs(value) < 1e15 else None


def size_of(value: Any) -> int | None:
    return value.size if isinstance(value, Bulk) else len(value) if isinstance(value, str) else None


def spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@lru_cache(maxsize=8192, typed=True)
def traits_of(value: Any) -> set[Trait]:
    """All that could be a rule about the form of this one value."""
    kind = type_of(value)
    found = {trait("type", kind)} if kind in _TYPES else set()
    if kind == "integer":
        found.add(trait("type", "number"))
    if not isinstance(value, str):
        return found
    found |= {key for key, pattern in _COMPILED.items() if pattern.fullmatch(value)}
    found |= {trait("case", name) for name, test in _CASES.items() if test(value)}
    if prefix := _PREFIX.match(value):
        found.add(trait("prefix", prefix[0]))
    if suffix := _SUFFIX.search(value):
        found.add(trait("suffix", suffix[0]))
    if layout := _layout(value):
        found.add(trait("layout", layout))
    return found


def _layout(value: str) -> str:
    """In words, because a small model would copy a mask such as AA-999 into its call."""
    runs = list(_RUNS.finditer(value))
    if not 0 < len(runs) <= 7 or not (re.search(r"\d", value) or len(value) <= 3):
        return ""
    nouns = {1: "digit", 2: "upper-case letter", 3: "lower-case letter"}
    return " then ".join(
        f"{len(run[0])} {nouns[run.lastindex]}{'s' * (len(run[0]) > 1)}"
        if run.lastindex in nouns
        else f'"{run[0]}"'
        for run in runs
    )


def holds(rule: Trait, value: Any) -> bool | None:
    """Whether a value has the trait, or None where that cannot be told."""
    if isinstance(value, Computed) or value is None:
        return None
    if rule.kind == "type":
        return type_of(value) == rule.term or (rule.term, type_of(value)) == ("number", "integer")
    if rule.kind in _LIMITS:
        number = number_of(value)
        return None if number is None else _LIMITS[rule.kind](number, float(rule.term))
    if rule.kind in ("longest", "shortest"):
        size, limit = size_of(value), float(rule.term)
        return None if size is None else size <= limit if rule.kind == "longest" else size >= limit
    if isinstance(value, Bulk):
        return None
    if rule.kind in ("one_of", "worked_as"):
        return spelled(value) in rule.terms
    return _text_holds(rule, value) if isinstance(value, str) else None


def _text_holds(rule: Trait, value: str) -> bool | None:
    if rule in _COMPILED:
        return bool(_COMPILED[rule].fullmatch(value))
    match rule.kind:
        case "case":
            return _CASES[rule.term](value) if value.lower() != value.upper() else None
        case "prefix":
            return value.startswith(rule.term)
        case "suffix":
            return value.endswith(rule.term)
        case "layout":
            return _layout(value) == rule.term
    return None


def phrase(rule: Trait) -> str:
    """What follows "pass `argument`"."""
    if rule.kind == "type":
        return _TYPES[rule.term]
    if rule == trait("format", "HH:MM (24-hour)"):
        return "in the 24-hour format HH:MM, with two digits for the hour and no am or pm"
    if rule == trait("prefix", "/"):
        return 'as an absolute path, starting with "/"'
    if rule.kind in ("one_of", "worked_as"):
        bare = re.compile(r"true|false|-?[\d.]+")
        values = ", ".join(term if bare.fullmatch(term) else f'"{term}"' for term in rule.terms)
        if rule.kind == "worked_as":
            return f"as a value that the tool knows; these have worked: {values}"
        return f"as exactly one of {values}" if len(rule.terms) > 1 else f"as {values}"
    return _PHRASES.get(rule.kind, "{}").format(*rule.terms)
