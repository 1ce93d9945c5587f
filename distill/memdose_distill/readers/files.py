"""Walks files and folders, and hands each record to the format that knows it."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from memdose_distill.readers import limits
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import BadRecord
from memdose_distill.readers.formats import appworld, atif, inspect_ai
from memdose_distill.readers.formats.table import formats_named
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.parquet import parquet_records
from memdose_distill.readers.recognise import TOO_DEEP, is_bookkeeping, recognised
from memdose_distill.readers.records import Record, read_records
from memdose_distill.readers.scratch import Scratch
from memdose_distill.readers.sources import (
    BadFile,
    children,
    expand,
    is_log_name,
    open_bytes,
    text_chunks,
)

_HELD_BACK = 100
"""Unknown records that are kept whole, in case a later one shows whose they are."""


@dataclass(frozen=True, slots=True)
class Found:
    draft: Draft
    format: str
    where: str
    file: int
    log: Log


class Walk:
    def __init__(self, options: ReadOptions, report: ReadReport, scratch: Scratch) -> None:
        self._options, self._report, self._scratch = options, report, scratch
        self._formats = formats_named(options.format)
        self._visited = {Path(options.outcomes).resolve()} if options.outcomes else set()
        self._files = 0
        self._unknown = "it is in no known log format (a plain run needs a list of `messages`)"
        if options.format:
            self._unknown = f"it is not in the {options.format} format"

    def drafts(self, paths: Sequence[str]) -> Iterator[Found]:
        if self._options.outcomes and str(self._options.outcomes) in paths:
            self._visited.clear()
        for path in list(expand(paths)):
            yield from self._path(path, named=True)
        yield from self._gathered(self._log(None), late=True)

    def _log(self, path: Path | None) -> Log:
        name = str(path or "standard input")
        return Log(name, path, self._report, self._options.strict, self._visited)

    def _path(self, path: Path | None, named: bool) -> Iterator[Found]:
        log = self._log(path)
        try:
            if path and (tasks := appworld.task_folders(path)):
                for folder in filter(log.first_visit, tasks):
                    self._files += 1
                    read = partial(appworld.read_task, folder)
                    yield from self._read(read, None, "appworld", str(folder), log)
            elif path and (trajectory := atif.trajectory_of_trial(path)):
                yield from self._path(trajectory, named)
            elif path and (path / "data/tasks").is_dir() and (path / appworld.OUTPUTS).is_dir():
                yield from self._path(path / appworld.OUTPUTS, named)
            elif path and path.is_dir():
                for child in children(path):
                    if child.is_dir() or is_log_name(child):
                        yield from self._path(child, named=False)
            elif not path or path.resolve() not in self._options.unchanged:
                yield from self._opened(log, named)
        except (OSError, BadFile) as failure:
            log.skip(log.name, str(getattr(failure, "strerror", None) or failure))

    def _opened(self, log: Log, named: bool) -> Iterator[Found]:
        if log.path and not log.first_visit(log.path):
            return
        self._files += 1
        try:
            with open_bytes(log.path) as file:
                yield from self._file(file, log, named)
        except (OSError, BadFile) as failure:
            log.leans_on.add("the rest of the file")
            log.skip(log.name, str(getattr(failure, "strerror", None) or failure))
        yield from self._gathered(log, late=False)
        if log.path and not log.leans_on:
            self._report.settled.append(log.path.resolve())

    def _file(self, file: IO[bytes], log: Log, named: bool) -> Iterator[Found]:
        last: Format | None = None
        strangers: list[Record] = []
        bad = 0
        for record in _records(file):
            owner = last if last and last.owns_file else None
            for item, format in recognised(record, self._formats, owner):
                bad = 0 if format else bad + 1
                last = format or last
                if item.problem:
                    log.skip(f"{log.name}, {item.where}", item.problem)
                elif format is None:
                    strangers.append(item if len(strangers) < _HELD_BACK else Record(item.where))
                while last and strangers:
                    yield from self._stranger(strangers.pop(0), last, log)
                    bad = 0 if last.adopts and is_bookkeeping(item.value) else bad
                if format:
                    yield from self._record(item, format, log)
                if bad > limits.BAD_RECORDS_IN_A_ROW:
                    raise BadFile(f"{bad - 1:,} records in a row are bad, so the rest was not read")
        if strangers and named:
            log.skip(log.name, self._unknown)
        elif strangers:  # folders of logs also hold settings and totals: no fault, even if strict
            self._report.skipped.append((log.name, self._unknown))
        elif not last and not bad:
            self._report.note(f"{log.name} is empty.")

    def _stranger(self, record: Record, neighbour: Format, log: Log) -> Iterator[Found]:
        if neighbour.adopts and is_bookkeeping(record.value):
            yield from self._record(record, neighbour, log)
        else:
            log.skip(f"{log.name}, {record.where}", self._unknown)

    def _record(self, record: Record, format: Format, log: Log) -> Iterator[Found]:
        where = f"{log.name}, {record.where}"
        if format.pieces is None:
            read = partial(format.read, record.value)
            return self._read(read, record.value, format.name, where, log)
        return self._read(partial(self._keep, record, format), None, format.name, where, log)

    def _keep(self, record: Record, format: Format, log: Log) -> Iterable[Draft]:
        scope, late = f"{self._files}:{record.array * format.within_array}", bool(format.age)
        in_events = log.path and log.path.parent.name == "events" and not record.array
        if format.across_files or (format.file_each and in_events):
            scope, late = "" if format.across_files else str(log.path and log.path.parent), True
            log.leans_on.add(format.name)
        place = (f"{log.name}, {record.where}", self._files)
        age = format.age(record.value) if format.age else ""
        for key, piece in format.pieces(record.value) if format.pieces else ():
            self._scratch.add_piece(format.name, late, f"{scope}:{key}", place, age, piece)
        return ()

    def _gathered(self, log: Log, late: bool) -> Iterator[Found]:
        for format in self._formats:
            runs = self._scratch.take_pieces(format.name, late) if format.pieces else ()
            for (where, file), pieces in runs:
                if pieces is None:
                    most = limits.RUN_CHARACTERS
                    log.skip(where, f"its run is over the limit of {most:,} characters")
                    continue
                read = partial(format.read, pieces)
                there = replace(log, name=where) if late else log
                yield from self._read(read, pieces, format.name, where, there, file)

    def _read(
        self,
        read: Callable[[Log], Iterable[Draft]],
        logged: Any,
        format: str,
        where: str,
        log: Log,
        file: int = 0,
    ) -> Iterator[Found]:
        try:
            for draft in read(log):
                if draft.logged is None and not draft.transcript.session:
                    draft.logged = logged
                yield Found(draft, format, where, file or self._files, log)
        except (BadRecord, BadFile) as failure:
            log.skip(where, str(failure))
        except RecursionError:
            log.skip(where, TOO_DEEP)


def _records(file: IO[bytes]) -> Iterator[Record]:
    if file.seek(0, io.SEEK_END) > limits.FILE_BYTES:
        raise BadFile(f"it is over the limit of {limits.FILE_BYTES:,} bytes; split it")
    file.seek(0)
    magic = file.read(4)
    if magic == b"PK\x03\x04":
        return inspect_ai.archive_records(file)
    return parquet_records(file) if magic == b"PAR1" else read_records(lambda: text_chunks(file))
