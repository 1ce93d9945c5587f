"""Which format a record is in, looking inside the wrappers that list runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from memdose_distill.readers import limits
from memdose_distill.readers.draft import Format
from memdose_distill.readers.fields import as_list, as_map, dig, label
from memdose_distill.readers.records import LISTS, Record
from memdose_distill.readers.shapes import type_of

_INHERITED = ("model", "agent", "environment", "domain", "split")
TOO_DEEP = f"it is nested more than {limits.NESTING} deep"


def recognised(
    record: Record, formats: Sequence[Format], owner: Format | None = None
) -> Iterator[tuple[Record, Format | None]]:
    if record.problem:
        yield record, None
        return
    try:
        format = owner or next((f for f in formats if f.matches(record.value)), None)
    except RecursionError:
        yield Record(record.where, problem=TOO_DEEP), None
        return
    wrapper = as_map(record.value)
    keys = [key for key in ([format.each] if format else LISTS) if as_list(wrapper.get(key))]
    if not keys or record.where.count(",") > 4:
        yield record, format
        return
    stated = as_map(wrapper.get("metadata")) | wrapper
    shared = {name: stated[name] for name in _INHERITED if name in stated}
    for key in keys:
        for number, item in enumerate(wrapper[key], 1):
            where = f"{key} item {number}"
            if record.where != "line 1":
                where = record.where if len(wrapper[key]) == 1 else f"{record.where}, {where}"
            if format:
                yield Record(where, wrapper | {key: [item]}), format
            else:
                own = as_map(dig(item, "metadata"))
                inherited = {name: shared[name] for name in shared if name not in own}
                value = inherited | item if isinstance(item, dict) else item
                yield from recognised(Record(where, value), formats)


def is_bookkeeping(value: Any) -> bool:
    """Whether an unknown record is an event, which a log of events may hold, and no broken run."""
    if not isinstance(value, dict):
        return False
    typed = type_of(value) or label(dig(value, "message", "type"))
    return bool(typed) or label(value.get("role")).startswith("_")
