"""A run's calls beside those that were expected."""

from collections.abc import Sequence
from typing import Any

from distill.calls.records import POSITIONAL, Computed
from distill.miners.evidence.log.faults import Values
from distill.miners.evidence.log.traits import Bulk, number_of

Made = tuple[str, Values]
"""A tool's name, and the values that it was given."""


def pair(made: Sequence[Made], expected: Sequence[Made]) -> tuple[dict[int, Values], list[Made]]:
    """The key's differing values for each call that has a counterpart, and the calls left over."""
    options = [
        (len(wanted), index, number, wanted)
        for number, (name, right) in enumerate(expected)
        for index, (called, values) in enumerate(made)
        if called == name
        for wanted in [_differing(values, right)]
    ]
    paired: dict[int, Values] = {}
    left = dict(enumerate(expected))
    for _, index, number, wanted in sorted(options, key=lambda option: option[:3]):
        if index not in paired and number in left:
            del left[number]
            paired[index] = wanted
    return paired, list(left.values())


def _differing(values: Values, right: Values) -> Values:
    if any(path.startswith((POSITIONAL, "**")) for path in values.keys() ^ right.keys()):
        return {}  # there is no telling which argument is which
    return {path: held for path, held in right.items() if not _same(values.get(path, []), held)}


def _same(given: Sequence[Any], right: Sequence[Any]) -> bool:
    if any(isinstance(value, Computed) for value in (*given, *right)):
        return True
    return sorted(map(_gist, given)) == sorted(map(_gist, right))


def _gist(value: Any) -> str:
    """Checkers take 90 for "90", and do not compare long texts or count an object's keys."""
    if isinstance(value, Bulk):
        return f"list of {value.size}" if value.type == "list" else value.type
    return str(value if (number := number_of(value)) is None else number)
