"""Records to JSON and back."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from memdose_dosing.errors import InputError

T = TypeVar("T")


class UnreadableRecord(InputError):
    """Damage inside a row, which SQLite's own check does not see."""


def encode(record: object) -> str:
    return json.dumps(record, default=_plain, separators=(",", ":"))


def decode(kind: type[T], text: str) -> T:
    build = _builder(cast(Any, kind))
    try:
        return cast(T, build(json.loads(text)))
    except (ValueError, TypeError, AttributeError) as error:
        raise UnreadableRecord(
            f"The library is damaged (a stored {kind.__name__} cannot be read) and was left "
            "untouched. Restore it from a backup."
        ) from error


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {name: getattr(value, name) for name in _names(cast(Any, type(value)))}
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored as JSON")


@cache
def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _unchanged(value: Any) -> Any:
    return value


@cache
def _builder(kind: Any) -> Callable[[Any], Any]:
    """Worked out once for each type: mining decodes every run several times."""
    if is_dataclass(kind):
        record: Any = kind
        builders = {name: _builder(hint) for name, hint in get_type_hints(kind).items()}
        nested = {name: build for name, build in builders.items() if build is not _unchanged}

        def build_record(value: dict[str, Any]) -> Any:
            for name, build in nested.items():
                if value.get(name) is not None:
                    value[name] = build(value[name])
            return record(**value)

        return build_record
    if get_origin(kind) is tuple:
        item = _builder(get_args(kind)[0])
        return tuple if item is _unchanged else lambda values: tuple(map(item, values))
    if get_origin(kind) is UnionType:  # always `X | None`
        return _builder(get_args(kind)[0])
    return _unchanged
