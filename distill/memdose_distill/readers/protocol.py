"""A reader from another package, which turns its own records into plain runs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import BadRecord
from memdose_distill.readers.plain import draft_of


class Reader(Protocol):
    """Made with no arguments. memdose opens the files, redacts, gives ids and joins outcomes."""

    def matches(self, record: Any) -> bool:
        """Whether a JSON value (a line, an item of an array or a whole file) is in this format."""

    def read(self, record: Any) -> Iterable[Mapping[str, Any]]:
        """The record's runs, in the plain format.

        A `ValueError` or `LookupError` skips this record alone, and the user is told where it is.
        """


def as_format(name: str, reader: Reader) -> Format:
    def read(record: Any, log: Log) -> Iterator[Draft]:
        try:
            yield from (draft_of(dict(run)) for run in reader.read(record))
        except (ValueError, LookupError) as error:
            raise BadRecord(f"the {name} reader refused it ({error!r})") from error

    return Format(name, reader.matches, read)
