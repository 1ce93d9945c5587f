"""Walks files and folders, and hands each record to the format that knows it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from distill.readers import limits
from distill.readers.draft import Draft, Format, Log
from distill.readers.fields import BadRecord, as_list, as_map, dig
from distill.readers.formats import appworld, atif, inspect_ai
from distill.readers.formats.table import formats_named
from distill.readers.options import ReadOptions, ReadReport
from distill.readers.records import LISTS, Record, read_records
from distill.readers.scratch import Scratch
from distill.readers.sources import BadFile, children, expand, is_log_name, open_bytes, text_chunks

_INHERITED = ("model", "agent", "environment", "domain", "split")
TOO_DEEP = f"it is nested more than {limits.NESTING} deep"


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
        yield from self._gathered(self._log(None), across_files=True)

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
                    yield from self._read(read, "appworld", str(folder), log)
            elif path and (trajectory := atif.trajectory_of_trial(path)):
                yield from self._path(trajectory, named)
            elif path and (path / "data/tasks").is_dir() and (path / appworld.OUTPUTS).is_dir():
                yield from self._path(path / appworld.OUTPUTS, named)
            elif path and path.is_dir():
                for child in children(path):
                    if child.is_dir() or is_log_name(child):
                        yield from self._path(child, named=False)
            elif path and path.resolve() in self._options.unchanged:
                return
            elif path is None or log.first_visit(path):
                self._files += 1
                with open_bytes(path) as file:
                    yield from self._file(file, log, named)
                yield from self._gathered(log, across_files=False)
                if path and not log.leans_on:
                    self._report.settled.append(path.resolve())
        except (OSError, BadFile) as failure:
            log.skip(log.name, str(getattr(failure, "strerror", None) or failure))
            yield from self._gathered(log, across_files=False)

    def _file(self, file: IO[bytes], log: Log, named: bool) -> Iterator[Found]:
        zipped = file.read(4) == b"PK\x03\x04"
        records = (
            inspect_ai.archive_records(file) if zipped else read_records(lambda: text_chunks(file))
        )
        owner: Format | None = None
        strangers: list[str] = []
        known = bad = 0
        for record in records:
            for item, format in self._recognised(record, owner):
                where = f"{log.name}, {item.where}"
                if format is None:
                    bad += 1
                    if item.problem:
                        log.skip(where, item.problem)
                    else:
                        strangers.append(where)
                else:
                    known, bad = known + 1, 0
                    owner = format if format.owns_file else None
                    yield from self._record(item, format, where, log)
                while known and strangers:
                    log.skip(strangers.pop(0), self._unknown)
                if bad > limits.BAD_RECORDS_IN_A_ROW:
                    raise BadFile(f"{bad - 1:,} records in a row are bad, so the rest was not read")
        if strangers and named:
            log.skip(log.name, self._unknown)
        elif strangers:  # folders of logs also hold settings and totals: no fault, even if strict
            self._report.skipped.append((log.name, self._unknown))
        elif not known and not bad:
            self._report.note(f"{log.name} is empty.")

    def _recognised(
        self, record: Record, owner: Format | None
    ) -> Iterator[tuple[Record, Format | None]]:
        if record.problem:
            yield record, None
            return
        try:
            format = owner or next((f for f in self._formats if f.matches(record.value)), None)
        except RecursionError:
            yield Record(record.where, problem=TOO_DEEP), None
            return
        wrapper = as_map(record.value)
        key = next((k for k in ([format.each] if format else LISTS) if as_list(wrapper.get(k))), "")
        if not key or record.where.count(",") > 4:
            yield record, format
            return
        stated = as_map(wrapper.get("metadata")) | wrapper
        shared = {name: stated[name] for name in _INHERITED if name in stated}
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
                yield from self._recognised(Record(where, value), None)

    def _record(self, record: Record, format: Format, where: str, log: Log) -> Iterator[Found]:
        pieces = format.pieces
        if format.across_files:
            log.leans_on.add(format.name)

        def keep(log: Log) -> Iterable[Draft]:
            for key, piece in pieces(record.value) if pieces else ():
                array = record.array if format.within_array else 0
                self._scratch.add_piece(format.name, f"{array}:{key}", where, piece)
            return ()

        read = keep if pieces else partial(format.read, record.value)
        return self._read(read, format.name, where, log)

    def _gathered(self, log: Log, across_files: bool) -> Iterator[Found]:
        for format in self._formats:
            if format.pieces and format.across_files == across_files:
                for where, pieces in self._scratch.take_pieces(format.name):
                    yield from self._read(partial(format.read, pieces), format.name, where, log)

    def _read(
        self, read: Callable[[Log], Iterable[Draft]], format: str, where: str, log: Log
    ) -> Iterator[Found]:
        try:
            for draft in read(log):
                yield Found(draft, format, where, self._files, log)
        except (BadRecord, BadFile) as failure:
            log.skip(where, str(failure))
        except RecursionError:
            log.skip(where, TOO_DEEP)
