"""Matching a run's calls with the calls that its task expected."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from memdose_distill.miners.rules.constraints import Sized, Values, number_of
from memdose_distill.tool_calls.records import POSITIONAL, Computed

NamedValues = tuple[str, Values]
"""A tool's name, and the values that it was given."""


class Difference(NamedTuple):
    """How a call differs from the expected one."""

    expected_values: Values
    extra_arguments: list[str]


def match_calls(
    made: Mapping[int, NamedValues], expected: Sequence[NamedValues]
) -> tuple[dict[int, Difference], list[NamedValues]]:
    """Pair calls with expected calls of the same tool, the most alike first.

    Args:
        made: The run's calls, by their position.
        expected: The calls that it should have made.

    Returns:
        By position, how each paired call differs; and the expected calls that are left.
    """
    pairs = [
        (position, number, _difference(values, right))
        for number, (name, right) in enumerate(expected)
        for position, (called, values) in made.items()
        if called == name
    ]
    pairs.sort(key=lambda pair: (len(pair[2].expected_values), *pair[:2]))
    matched: dict[int, Difference] = {}
    left = dict(enumerate(expected))
    for position, number, difference in pairs:
        if position not in matched and number in left:
            del left[number]
            matched[position] = difference
    return matched, list(left.values())


def _difference(values: Values, right: Values) -> Difference:
    if any(path.startswith((POSITIONAL, "**")) for path in values.keys() ^ right.keys()):
        return Difference({}, [])  # there is no telling which argument is which
    differing = {p: each for p, each in right.items() if not _same(values.get(p, []), each)}
    extra = (path for path in values if path not in right and path.isidentifier())
    return Difference(differing, [path for path in extra if not _is_empty(values[path][0])])


def _is_empty(value: Any) -> bool:
    return not (value.size if isinstance(value, Sized) else value)


def _same(given: Sequence[Any], right: Sequence[Any]) -> bool:
    if any(isinstance(value, Computed) for value in (*given, *right)):
        return True
    return sorted(map(_comparable, given)) == sorted(map(_comparable, right))


def _comparable(value: Any) -> str:
    """Graders take 90 for "90", and do not compare long texts or count an object's keys."""
    if isinstance(value, Sized):
        return f"list of {value.size}" if value.type == "list" else value.type
    return str(value if (number := number_of(value)) is None else number)
