"""A run's calls beside those that were expected."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from memdose_distill.miners.rules.log.faults import Values
from memdose_distill.miners.rules.log.traits import Bulk, number_of
from memdose_distill.tool_calls.records import POSITIONAL, Computed

Made = tuple[str, Values]
"""A tool's name, and the values that it was given."""


class Difference(NamedTuple):
    wanted: Values
    """The key's values, where the call's differ."""
    surplus: list[str]
    """The arguments that only the call has, unless they are empty."""


def pair(
    made: Sequence[Made], expected: Sequence[Made]
) -> tuple[dict[int, Difference], list[Made]]:
    """How each call that has a counterpart in the key differs, and the key's calls left over."""
    options = [
        (len(difference.wanted), index, number, difference)
        for number, (name, right) in enumerate(expected)
        for index, (called, values) in enumerate(made)
        if called == name
        for difference in [_differing(values, right)]
    ]
    paired: dict[int, Difference] = {}
    left = dict(enumerate(expected))
    for _, index, number, difference in sorted(options, key=lambda option: option[:3]):
        if index not in paired and number in left:
            del left[number]
            paired[index] = difference
    return paired, list(left.values())


def _differing(values: Values, right: Values) -> Difference:
    if any(path.startswith((POSITIONAL, "**")) for path in values.keys() ^ right.keys()):
        return Difference({}, [])  # there is no telling which argument is which
    wanted = {path: held for path, held in right.items() if not _same(values.get(path, []), held)}
    own = (path for path in values if path not in right and path.isidentifier())
    return Difference(wanted, [path for path in own if not _is_empty(values[path][0])])


def _is_empty(value: Any) -> bool:
    return not (value.size if isinstance(value, Bulk) else value)


def _same(given: Sequence[Any], right: Sequence[Any]) -> bool:
    if any(isinstance(value, Computed) for value in (*given, *right)):
        return True
    return sorted(map(_gist, given)) == sorted(map(_gist, right))


def _gist(value: Any) -> str:
    """Checkers take 90 for "90", and do not compare long texts or count an object's keys."""
    if isinstance(value, Bulk):
        return f"list of {value.size}" if value.type == "list" else value.type
    return str(value if (number := number_of(value)) is None else number)
