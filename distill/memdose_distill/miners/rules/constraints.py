"""Constraints on arguments: finding them in a value, and writing them as words or checks."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from memdose_distill.tool_calls.records import Computed
from memdose_dosing.checks import REPLY, Check
from memdose_dosing.errors import InputError

Values = Mapping[str, list[Any]]
"""A call's values by path: `size`, or `items[].size` with one value for each item."""


@dataclass(frozen=True, slots=True)
class Sized:
    """Stands for a list, an object or a long text, of which only the size is kept."""

    type: str
    size: int


class Constraint(NamedTuple):
    """What an argument must be, as `("max", ("50",))` or `("one_of", ("small", "large"))`."""

    kind: str
    terms: tuple[str, ...] = ()

    @classmethod
    def of(cls, kind: str, *terms: object) -> "Constraint":
        return cls(kind, tuple(map(str, terms)))

    @property
    def term(self) -> str:
        return self.terms[0] if self.terms else ""


REQUIRED = Constraint("required")
ABSENT = Constraint("absent")
VERBATIM = Constraint("verbatim")
"""The value is the user's own words, with the same capitals."""
AFTER = "after"
"""The kind whose term is a tool to call first, with the same value if there is a path."""

FORM_KINDS = ("type", "format", "form", "case", "prefix", "suffix", "joined", "rooted")
"""Kinds that describe how a value is written, the most telling first."""
WHOLE_KINDS = ("type", "longest", "shortest")
"""Kinds that describe a list itself. All others describe its items."""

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
"""For each format of a date or time: its pattern, and an example to try on a validator's own."""

DIGITS_ONLY = Constraint.of("form", "as digits only, with no spaces or punctuation")
EMAIL_ADDRESS = Constraint.of("form", "as a full email address")
URL = Constraint.of("form", "as a full URL")
UUID = Constraint.of("form", "as a UUID")

_WORD = r"[^\W_]+"
_PATTERNS = {
    **{Constraint.of("format", name): pattern for name, (pattern, _) in FORMATS.items()},
    EMAIL_ADDRESS: r"[^@\s]+@[^@\s]+\.\w+",
    URL: r"\w+://\S+",
    UUID: r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}",
    DIGITS_ONLY: r"\d+",
    Constraint.of("form", "with two decimal places"): r"\d+\.\d\d",
    Constraint.of("joined", "with underscores between words"): f"{_WORD}(?:_{_WORD})+",
    Constraint.of("joined", "with hyphens between words"): f"{_WORD}(?:-{_WORD})+",
    Constraint.of("joined", "as one comma-separated string without spaces"): (
        r"[^\s,]+(?:,[^\s,]+)+"
    ),
    Constraint.of("rooted", 'as a full path, starting with "~/" or "/"'): r"~?/.*",
    Constraint.of("unspaced"): r"\S+",
    Constraint.of("lacking", 'as a bare name, with no "/" in it'): r"[^/]+",
    Constraint.of("lacking", "as one value, with no comma in it"): r"[^,]+",
    Constraint.of("unpunctuated"): _WORD,
}
_COMPILED = {constraint: re.compile(pattern) for constraint, pattern in _PATTERNS.items()}
_CASES = {"lower": str.islower, "upper": str.isupper, "title": str.istitle}
_WRONG_CASE = {"lower": r"\p{Lu}", "upper": r"\p{Ll}"}
_PREFIX = re.compile(r"[^\w\s]{1,2}|[A-Za-z]{1,12}(?:[-_:/]+|(?=\d))")
_SUFFIX = re.compile(r"(?:\.[a-z]{2,7}|/|(?<=\d)[a-z%]{1,3})$")
_CHARACTER_GROUPS = re.compile(r"(\d+)|([A-Z]+)|([a-z]+)|(.)")
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d+)?")
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_JMESPATH_TYPES = {"integer": "number", "list": "array"}
_TYPE_PHRASES = {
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


def leaf(path: str) -> str:
    """Return the last name in a path: `size` of `items[].size`, and `tags` of `tags[]`."""
    return path.removesuffix("[]").rpartition(".")[2]


def type_of(value: Any) -> str:
    return value.type if isinstance(value, Sized) else _TYPE_NAMES.get(type(value), "null")


def number_of(value: Any) -> float | None:
    """Return the value as a number, if it is one or is one in quotes."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else None
    return float(value) if type(value) in (int, float) and abs(value) < 1e15 else None


def size_of(value: Any) -> int | None:
    if isinstance(value, Sized):
        return value.size
    return len(value) if isinstance(value, str) else None


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def forms_of(value: Any) -> set[Constraint]:
    """Return every constraint on form that this one value keeps."""
    kind = type_of(value)
    found = {Constraint("type", (kind,))} if kind in _TYPE_PHRASES else set()
    if kind == "integer":
        found.add(Constraint("type", ("number",)))
    if not isinstance(value, str):
        return found
    found |= {constraint for constraint, pattern in _COMPILED.items() if pattern.fullmatch(value)}
    found |= {Constraint("case", (name,)) for name, test in _CASES.items() if test(value)}
    if prefix := _PREFIX.match(value):
        found.add(Constraint("prefix", (prefix[0],)))
    if suffix := _SUFFIX.search(value):
        found.add(Constraint("suffix", (suffix[0],)))
    if layout := _layout(value):
        found.add(Constraint("layout", (layout,)))
    return found


def _layout(value: str) -> str:
    """Describe a short code in words, since a small model would copy a mask such as AA-999."""
    groups = list(_CHARACTER_GROUPS.finditer(value))
    if not 0 < len(groups) <= 7 or not (any(map(str.isdigit, value)) or len(value) <= 3):
        return ""
    nouns = {1: "digit", 2: "upper-case letter", 3: "lower-case letter"}
    return " then ".join(
        f"{len(group[0])} {nouns[group.lastindex]}{'s' * (len(group[0]) > 1)}"
        if group.lastindex in nouns
        else f'"{group[0]}"'
        for group in groups
    )


def allows(constraint: Constraint, value: Any) -> bool | None:
    """Say whether one value keeps a constraint, or return None where that cannot be told."""
    if value is None or isinstance(value, Computed):
        return None
    if pattern := _COMPILED.get(constraint):
        return bool(pattern.fullmatch(value)) if isinstance(value, str) else None
    kind, term = constraint.kind, constraint.term
    if kind == "type":
        return type_of(value) == term or (term, type_of(value)) == ("number", "integer")
    if kind in _LIMITS:
        number = number_of(value)
        return None if number is None else _LIMITS[kind](number, float(term))
    if kind in ("longest", "shortest"):
        if (size := size_of(value)) is None:
            return None
        return size <= float(term) if kind == "longest" else size >= float(term)
    if kind in ("one_of", "worked_as") and not isinstance(value, Sized):
        return as_text(value) in constraint.terms
    match kind if isinstance(value, str) else "":
        case "case":
            return _CASES[term](value) if value.lower() != value.upper() else None
        case "prefix":
            return bool(value.startswith(term))
        case "suffix":
            return bool(value.endswith(term))
        case "layout":
            return _layout(value) == term
    return None


def phrase(constraint: Constraint) -> str:
    """Word a constraint as what follows "pass `argument`"."""
    kind, terms = constraint
    if kind == "type":
        return _TYPE_PHRASES[constraint.term]
    if constraint == ("format", ("HH:MM (24-hour)",)):
        return "in the 24-hour format HH:MM, with two digits for the hour and no am or pm"
    if constraint == ("prefix", ("/",)):
        return 'as an absolute path, starting with "/"'
    if kind in ("one_of", "worked_as"):
        bare = (term in ("true", "false") or _NUMBER.fullmatch(term) for term in terms)
        values = ", ".join(
            t if is_bare else f'"{t}"' for t, is_bare in zip(terms, bare, strict=True)
        )
        if kind == "worked_as":
            return f"as a value that the tool knows; these have worked: {values}"
        return f"as exactly one of {values}" if len(terms) > 1 else f"as {values}"
    return _PHRASES.get(kind, "{}").format(*terms)


def to_jmespath(path: str) -> str:
    """Write one of our paths in JMESPath, which needs quotes around unusual names."""
    parts = []
    for part in path.split("."):
        name = re.sub(r"(?:\[\])+$", "", part)
        plain = name.isidentifier() and name.isascii()
        parts.append(f"{name if plain else json.dumps(name)}{part.removeprefix(name)}")
    return ".".join(parts)


def breach_tests(path: str, constraint: Constraint) -> list[dict[str, Any]]:
    """Return the tests of a check that fires on a call which breaks a constraint.

    The list is empty where the language of checks cannot say it, and where the constraint is only
    what has worked so far, since a value outside of that may be right.
    """
    kind, term = constraint.kind, constraint.term
    if kind == AFTER:
        return [{"called": term, "not": True} | ({"same": path} if path else {})]
    values = to_jmespath(path)
    listed = f"({values})" if "[]" in path else f"[{values}]"
    match kind:
        case "required" if "." in path:
            parent, _, name = path.rpartition(".")
            objects = to_jmespath(parent) if "[]" in parent else f"[{to_jmespath(parent)}]"
            return [{"arg": f"({objects})[?{to_jmespath(name)} == `null`]"}]
        case "required":
            return [{"arg": listed, "not": True}]
        case "absent":
            return [{"arg": listed}]
        case "type":
            return [{"arg": f"{listed}[?type(@) != '{_JMESPATH_TYPES.get(term, term)}']"}]
        case "max" | "min" if (limit := number_of(term)) is not None:
            return [{"arg": values, "gt" if kind == "max" else "lt": limit}]
        case "longest" | "shortest" if term.isdigit():
            return [{"arg": f"{listed}[?length(@) {'>' if kind == 'longest' else '<'} `{term}`]"}]
        case "case" if term in _WRONG_CASE:
            return [{"arg": values, "matches": _WRONG_CASE[term]}]
    if pattern := _re2_pattern(constraint):
        # Of a list, this catches only the call in which every item is wrong.
        return [{"arg": values}, {"arg": values, "matches": pattern, "not": True}]
    return []


def call_checks(tools: Iterable[str], tests: Sequence[Mapping[str, Any]]) -> list[Check]:
    """Return a list with the one check on calls of these tools, or none if there can be none.

    A tool may be called `reply`, which in a check means the agent's own reply.
    """
    names = sorted({name for name in tools if name.strip()} - {REPLY})
    if not names or not tests:
        return []
    try:
        return [Check.from_json({"before": names if names[1:] else names[0], "if": list(tests)})]
    except InputError:  # a name from the log that the language cannot hold: the text must do
        return []


def _re2_pattern(constraint: Constraint) -> str:
    """Return a pattern for the values that keep a constraint. RE2's `\\w` is only ASCII."""
    if pattern := _PATTERNS.get(constraint):
        return "^(?:" + pattern.replace(_WORD, r"[\pL\pN]+").replace(r"\w", r"[\pL\pN_]") + ")$"
    terms = [re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", term) for term in constraint.terms]
    forms = {"one_of": "^(?:{})$", "prefix": "^{}", "suffix": "{}$"}
    return forms.get(constraint.kind, "").format("|".join(terms))
