"""Stream the records of a file of any size: JSON lines, an array, one large object, or Parquet.

The standard decoder parses a record at a time, on a sliding window. An event parser such as ijson
would stop at the first bad record, and at the NaN that logs written by Python hold.
"""

import json
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import IO, Any

from memdose_distill.readers import limits
from memdose_distill.readers.files import BadFile
from memdose_dosing.dialects.fields import MAX_NESTING, BadRecord
from memdose_dosing.errors import missing_extra

LISTS = (
    "simulations",
    "samples",
    "runs",
    "results",
    "trajectories",
    "episodes",
    "records",
    "data",
    "traces",
    "resourceSpans",
    "batches",
    "spans",
)
"""Members of an object whose items are read one at a time when the object is large."""

_WINDOW = 4 * 2**20
_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s,\ufeff\x1e\x1a\x00]*")
_SPACE = re.compile(r"\s*")
# A line with more than brackets on it, and then another record: the file has one on each line.
_NEXT_LINE_OPENS = re.compile(r"[\[{ \t]*+[^\r\n]++(?<![,\[])[\r\n]++[{\[]")
_PARTS_OF_A_RUN = {"messages", "traj", "trajectory", "steps", "observations", "message", "payload"}


@dataclass(frozen=True, slots=True)
class Record:
    """One JSON value and its place in the file, or the problem that was found there."""

    where: str
    value: Any = None
    problem: str = ""
    array: int = 0
    """Which top-level array it is an item of, from 1. Zero if it stands alone."""


class _TooLarge(BadRecord):
    pass


class _Window:
    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self.text, self.at, self.ended = "", 0, False
        self.damage = ""
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def fill(self, wanted: int) -> None:
        """Have `wanted` characters ahead, if the file has them."""
        size = len(self.text) - self.at
        if size >= wanted or self.ended:
            return
        self._line, self._counted = self.line, 0
        pieces = [self.text[self.at :]]
        try:
            while size < wanted + _WINDOW // 2:
                pieces.append(next(self._chunks))
                size += len(pieces[-1])
        except StopIteration:
            self.ended = True
        except BadFile as failure:
            self.ended, self.damage = True, str(failure)
        self.text, self.at = "".join(pieces), 0

    def peek(self, gap: re.Pattern[str] = _GAP) -> str:
        while True:
            self.fill(1)
            found = gap.match(self.text, self.at)
            self.at = found.end() if found else self.at
            if self.at < len(self.text) or self.ended:
                return self.text[self.at : self.at + 1]

    def value(self, limit: int | None = None) -> Any:
        """Take the next value. After a failure the window is still at its start."""
        limit = limit or limits.RECORD_CHARACTERS
        self.fill(4096)
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as failure:
                cut = failure.msg.startswith("Unterminated") or failure.pos > len(self.text) - 16
                ahead = len(self.text) - self.at
                if cut and ahead > limit:
                    raise _TooLarge(f"it is over the limit of {limit:,} characters") from None
                if cut and not self.ended:
                    self.fill(min(max(4 * ahead, _WINDOW), limit + 1))
                    continue
                cut = cut and (failure.msg[0] == "U" or not self.text[failure.pos :].strip())
                cause = failure.msg.removesuffix(" at").removesuffix(" starting").lower()
                raise BadRecord("it is cut off" if cut else f"it is not JSON ({cause})") from None
            except RecursionError:
                raise BadRecord(f"it is nested more than {MAX_NESTING} deep") from None
            except ValueError:
                raise BadRecord("it holds a number with thousands of digits") from None
            if end - self.at > limit:
                raise _TooLarge(f"it is over the limit of {limit:,} characters")
            self.at = end
            return value

    def skip_to(self, marker: re.Pattern[str]) -> bool:
        self.at += 1
        while not (found := marker.search(self.text, self.at)):
            if self.ended:
                self.at = len(self.text)
                return False
            self.at = max(self.at, len(self.text) - 256)
            self.fill(_WINDOW)
        self.at = found.end()
        return True


def read_records(chunks: Callable[[], Iterator[str]]) -> Iterator[Record]:
    """Stream the records of a JSON text.

    Args:
        chunks: Gives the text from its start. A very large object needs a second pass.
    """
    window = _Window(chunks())
    arrays, seen, lines = 0, False, False
    while opener := window.peek():
        line = window.line
        where = f"line {line}"
        try:
            if opener not in "{[":
                raise BadRecord("it is not a JSON object or list")
            value = window.value(None if seen and opener == "{" else _WINDOW)
        except BadRecord as failure:
            large = isinstance(failure, _TooLarge)
            alone = not large and (lines or _NEXT_LINE_OPENS.match(window.text, window.at))
            if opener == "[" and not alone and "nested" not in str(failure):
                arrays += 1
                for item in _items(window, f"{where}, " if seen else ""):
                    yield Record(item.where, item.value, item.problem, arrays)
            elif opener == "{" and not alone and not seen:
                window = yield from _large_object(window, chunks, where, failure)
            else:
                yield Record(where, problem=str(failure))
                window.skip_to(re.compile(r"[\r\n]" if lines or alone else r"[\r\n](?=[{\[])"))
        else:
            lines = window.line == line
            if isinstance(value, list):
                arrays += 1
                prefix = f"{where}, " if seen or window.peek() else ""
                for number, item in enumerate(value, 1):
                    yield Record(f"{prefix}item {number}", item, array=arrays)
            else:
                yield Record(where, value)
        seen = seen or opener in "{["
    if window.damage:
        yield Record(f"line {window.line}", problem=window.damage)


def _items(window: _Window, prefix: str) -> Iterator[Record]:
    window.at += 1
    number, marker = 0, None
    while True:
        window.fill(4096)
        if marker is None:  # the next good item will start as the first does
            start = re.match(r'(\s*)(\{\s*"[^"]{0,80}"|)', window.text[window.at : window.at + 200])
            assert start
            indent = start[1].rpartition("\n")[2]
            opening = (
                rf"\n{indent}(?=[{{\[])" if "\n" in start[1] else rf",\s*(?={re.escape(start[2])})"
            )
            marker = re.compile(opening if start[2] or "\n" in start[1] else r"(?!)")
        opener = window.peek()
        if opener == "]":
            window.at += 1
            return
        number += 1
        where = f"{prefix}item {number}"
        if not opener:
            yield Record(where, problem="the file is cut off before the end of its list")
            return
        try:
            yield Record(where, window.value())
        except BadRecord as failure:
            more = window.skip_to(marker)
            yield Record(
                where, problem=f"{failure}{'' if more else ', and nothing after it was read'}"
            )
            if not more:
                return


def _members(window: _Window) -> Iterator[tuple[str, Any]]:
    """An object's members. The value of a long list is an iterator, to be used up at once."""
    window.at += 1
    while window.peek() != "}":
        key = window.value()
        if not isinstance(key, str) or window.peek(_SPACE) != ":":
            raise BadRecord("it is not JSON (expecting a name and a colon)")
        window.at += 1
        listed = window.peek(_SPACE) == "[" and key in LISTS
        yield key, _items(window, f"{key} ") if listed else window.value()
    window.at += 1


def _large_object(
    window: _Window, chunks: Callable[[], Iterator[str]], where: str, failure: BadRecord
) -> Generator[Record, None, _Window]:
    """Give each item of the object's long lists as a copy of the object that holds only it."""
    head: dict[str, Any] = {}
    items, problem = 0, ""
    try:
        for key, value in _members(window):
            if isinstance(value, Iterator):
                items += sum(1 for _ in value)
            else:
                head[key] = value
    except BadRecord as inner:
        problem = str(inner if isinstance(failure, _TooLarge) else failure)
    if items and _PARTS_OF_A_RUN.isdisjoint(head):  # later members may describe the items
        window = _Window(chunks())
        while window.peek() not in ("{", ""):
            window.skip_to(re.compile(r"[\r\n](?=[{\[])"))
        try:
            for key, value in _members(window):
                for item in value if isinstance(value, Iterator) else ():
                    yield Record(item.where, {**head, key: [item.value]}, item.problem)
                    problem = "" if item.problem and window.at == len(window.text) else problem
        except BadRecord:
            pass  # the first pass met the same fault, and `problem` holds it
    elif not problem:
        yield Record(where, head)
    if problem:
        yield Record(where, problem=problem)
        window.skip_to(re.compile(r"[\r\n](?=[{\[])"))
    return window


# The rows of a Parquet file, as the JSON records that they were before they were packed.

_ROWS_AT_ONCE = 64


def parquet_records(file: IO[bytes]) -> Iterator[Record]:
    """Stream the rows of a Parquet file. This needs the `parquet` extra."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise BadFile(str(missing_extra("parquet", "reading Parquet"))) from None

    try:
        batches = pyarrow.parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, row in enumerate(rows, 1):
            text = json.dumps(row, default=str)
            yield Record(f"row {number}", json.loads(text, object_hook=_without_nulls), array=1)
    except (pyarrow.ArrowException, ValueError, OverflowError) as failure:
        raise BadFile(f"the Parquet data is damaged or cut off ({failure})") from None


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Every item of a column has the fields of all, with nulls for those that it lacked."""
    return {key: value for key, value in fields.items() if value is not None}
