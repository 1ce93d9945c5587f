"""Frozen records from JSON, checked against their own type hints."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints


def from_json(kind: Any, value: Any, where: str) -> Any:
    """`value` as a `kind`, or a TypeError that names the field. Unknown fields are ignored."""
    return _reader(kind)(value, where)


@functools.cache
def _reader(kind: Any) -> Callable[[Any, str], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
        return lambda value, where: kind(
            **{
                name: fields[name](member, f"{where}.{name}")
                for name, member in _expect(dict, value, where).items()
                if name in fields
            }
        )
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda value, where: tuple(item(x, where) for x in _expect(list, value, where))
    if origin is UnionType:  # always `X | None`
        given = _reader(arguments[0])
        return lambda value, where: None if value is None else given(value, where)
    if origin is Literal:
        return functools.partial(_one_of, arguments)
    return functools.partial(_expect, dict if origin is Mapping else kind)


def _expect(kind: type, value: Any, where: str) -> Any:
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not kind:
        raise TypeError(f"{where} holds {type(value).__name__} where {kind.__name__} belongs")
    return value


def _one_of(choices: tuple[str, ...], value: Any, where: str) -> Any:
    if value not in choices:
        raise TypeError(f"{where} is not one of {', '.join(choices)}")
    return value
