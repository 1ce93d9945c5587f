"""Read runs from logs in any known format."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from memdose_distill.readers import limits
from memdose_distill.readers.build_run import build_run
from memdose_distill.readers.files import (
    BadFile,
    LogFile,
    children,
    expand,
    is_log_name,
    open_bytes,
    text_chunks,
)
from memdose_distill.readers.forks import SessionMarks, drop_inherited, remember_turns
from memdose_distill.readers.formats import appworld, atif, inspect_ai
from memdose_distill.readers.formats.table import NamedReader, readers_for
from memdose_distill.readers.options import LateOutcome, ReadOptions, ReadReport
from memdose_distill.readers.outcomes import Outcomes, named_score, read_outcome
from memdose_distill.readers.plain import read_plain
from memdose_distill.readers.protocol import EventReader, FileReader, Reader, RunDraft
from memdose_distill.readers.records import LISTS, Record, parquet_records, read_records
from memdose_distill.readers.scratch import Scratch
from memdose_distill.readers.traces import join_traces
from memdose_distill.records import Run
from memdose_distill.redaction.redact import Redactor
from memdose_dosing.dialects.blocks import type_of
from memdose_dosing.dialects.fields import MAX_NESTING, BadRecord, as_dict, as_list, dig, has, label
from memdose_dosing.errors import InputError

__all__ = ["ReadOptions", "ReadReport", "read_runs"]

_INHERITED = ("model", "agent", "environment", "domain", "split")
"""What a wrapper may state once for all the runs that it lists."""
_TRACES = "traces of a conversation"
"""The name under which traces wait in the scratch database for the rest of their conversation."""
_TOO_DEEP = f"it is nested more than {MAX_NESTING} deep"


def read_runs(
    paths: Sequence[str],
    options: ReadOptions,
    report: ReadReport,
    sessions: SessionMarks | None = None,
) -> Iterator[Run]:
    """Stream the redacted runs in files, folders, globs and `-`. Finding none is an error.

    An id comes twice only when a later file holds a longer form of that run, which replaces it.
    `sessions` is a library's memory of earlier readings, by which a fork's history counts once.
    """
    if options.threshold is not None and not math.isfinite(options.threshold):
        raise InputError("--threshold must be a number, such as 0.5.")
    redactor = Redactor(options.redact, options.redact_personal)
    outcomes = Outcomes(options, report) if options.outcomes else None
    skipped_before = len(report.skipped)
    runs = copies = all_inherited = scored = 0
    scores: set[str] = set()
    report.progress.start("Reading runs")
    with closing(Scratch()) as scratch:
        for found in LogWalker(options, report, scratch).drafts(paths):
            draft = found.draft
            if draft.outcome_only:
                _keep_late_outcome(found, options, redactor)
                continue
            forks = draft.transcript.session and bool(draft.name or draft.last_line)
            if forks and (inherited := drop_inherited(draft, scratch, sessions)):
                what = "Steps that a session shares with another, and that count once"
                report.doubt(what, inherited, found.where)
                if not draft.transcript.turns:
                    all_inherited += 1
                    continue
            try:
                run = build_run(draft, found.where, options, report)
            except (BadRecord, RecursionError) as failure:
                why = str(failure) if isinstance(failure, BadRecord) else _TOO_DEEP
                found.log.skip(found.where, why)
                continue
            id = scratch.claim(run.id, found.file, len(run.steps), draft.unique)
            if id is None:
                copies += 1
                # A later dump of the same run may have its outcome.
                if draft.fields.get("stable_id") and run.success is not None:
                    _keep_late_outcome(found, options, redactor)
                continue
            run = run if id == run.id else replace(run, id=id)
            if outcomes:
                run = outcomes.join(run, draft, found.log)
            elif options.score:
                scored += named_score(draft, options.score) is not None
                scores.update(draft.scores if len(scores) < 20 else ())
            runs += 1
            report.formats[found.format] += 1
            report.progress.advance()
            run = redactor.run(run)
            if forks:
                remember_turns(draft, run.scenario, scratch, sessions)
            yield run
    if paths and not (runs or all_inherited or report.late_outcomes or options.may_be_empty):
        raise _nothing_read(paths, report.skipped[skipped_before:])
    if outcomes:
        outcomes.close()
    elif options.score and runs and not scored:
        known = f"They have: {', '.join(sorted(scores))}." if scores else "They have no scores."
        raise InputError(f"--score {options.score}: no run has that score. {known}")
    for what, (number, where) in report.doubts.items():
        report.notes.append(f"{what}: {number:,} (first in {where}).")
    report.doubts.clear()
    if copies:
        report.note(f"Runs that were copies of ones already read, and counted once: {copies:,}.")


def _keep_late_outcome(found: "FoundRun", options: ReadOptions, redactor: Redactor) -> None:
    report = found.log.report
    with _skipping(found.log, found.where, found.format):
        success, score = read_outcome(found.draft, options, report)
        if success is not None or score is not None:
            bare = Run(id=found.draft.name, task_id="", scenario="", task="", steps=())
            id = redactor.run(bare).id  # as the stored run's id was redacted
            report.late_outcomes.append(LateOutcome(found.where, id, success, score))


def _nothing_read(paths: Sequence[str], skipped: list[tuple[str, str]]) -> InputError:
    advice = "docs/reference/formats.md lists the formats."
    if not skipped:
        return InputError(f"{', '.join(map(str, paths[:3]))}: no runs were found. {advice}")
    more = f" ({len(skipped) - 1:,} more were skipped)" if skipped[1:] else ""
    return InputError(f"No runs could be read. {skipped[0][0]}: {skipped[0][1]}{more}. {advice}")


@dataclass(frozen=True, slots=True)
class FoundRun:
    """A draft, with where it was found."""

    draft: RunDraft
    format: str
    where: str
    file: int
    """The number of its file in this reading."""
    log: LogFile


class LogWalker:
    """Walks files and folders, and hands each record to the reader that knows it."""

    def __init__(self, options: ReadOptions, report: ReadReport, scratch: Scratch) -> None:
        self._options, self._report, self._scratch = options, report, scratch
        self._readers = readers_for(options.format)
        self._visited = {Path(options.outcomes).resolve()} if options.outcomes else set()
        self._companions: dict[Path, Any] = {}
        self._files = 0
        self._unknown = "it is in no known log format (a plain run needs a list of `messages`)"
        if options.format:
            self._unknown = f"it is not in the {options.format} format"

    def drafts(self, paths: Sequence[str]) -> Iterator[FoundRun]:
        """Stream the drafts in files, folders, globs and `-`."""
        if self._options.outcomes and str(self._options.outcomes) in paths:
            self._visited.clear()
        for path in list(expand(paths)):
            yield from self._read_path(path, named=True)
        yield from self._read_pieces(self._log(None), late=True)

    def _log(self, path: Path | None) -> LogFile:
        name, strict = str(path or "standard input"), self._options.strict
        return LogFile(name, path, self._report, strict, self._visited, self._companions)

    def _read_path(self, path: Path | None, named: bool) -> Iterator[FoundRun]:
        """`named` says that the user gave this very path, so it has to be a log."""
        log = self._log(path)
        try:
            if path and (tasks := appworld.task_folders(path)):
                for folder in filter(log.first_visit, tasks):
                    self._files += 1
                    with _skipping(log, str(folder), "appworld"):
                        for draft in appworld.read_task(folder, log):
                            yield FoundRun(draft, "appworld", str(folder), self._files, log)
            elif path and (trajectory := atif.trajectory_of_trial(path)):
                yield from self._read_path(trajectory, named)
            elif path and (path / "data/tasks").is_dir() and (path / appworld.OUTPUTS).is_dir():
                yield from self._read_path(path / appworld.OUTPUTS, named)
            elif path and path.is_dir():
                for child in children(path):
                    if child.is_dir() or is_log_name(child):
                        yield from self._read_path(child, named=False)
            elif not path or path.resolve() not in self._options.unchanged:
                yield from self._read_file(log, named)
        except (OSError, BadFile) as failure:
            log.skip(log.name, str(getattr(failure, "strerror", None) or failure))

    def _read_file(self, log: LogFile, named: bool) -> Iterator[FoundRun]:
        if log.path and not log.first_visit(log.path):
            return
        self._files += 1
        try:
            with open_bytes(log.path) as file:
                yield from self._read_records(_records(file), log, named)
        except (OSError, BadFile) as failure:
            log.depends_on.add("the rest of the file")
            log.skip(log.name, str(getattr(failure, "strerror", None) or failure))
        yield from self._read_pieces(log, late=False)
        if log.path and not log.depends_on:
            self._report.settled.append(log.path.resolve())

    def _read_records(
        self, records: Iterable[Record], log: LogFile, named: bool
    ) -> Iterator[FoundRun]:
        last: NamedReader | None = None
        unknown: list[Record] = []
        bad = 0
        for record in records:
            owns_file = last and isinstance(last[1], EventReader) and last[1].owns_file
            for item, match in _recognise(record, self._readers, last if owns_file else None):
                bad = 0 if match else bad + 1
                last = match or last
                if item.problem:
                    log.skip(f"{log.name}, {item.where}", item.problem)
                elif match is None:
                    kept = len(unknown) < limits.UNKNOWN_RECORDS_KEPT
                    unknown.append(item if kept else Record(item.where))
                while last and unknown:
                    if _takes_event(last[1], (other := unknown.pop(0)).value):
                        bad = 0
                        yield from self._read_record(other, last, log)
                    else:
                        log.skip(f"{log.name}, {other.where}", self._unknown)
                if match:
                    yield from self._read_record(item, match, log)
                if bad > limits.BAD_RECORDS_IN_A_ROW:
                    raise BadFile(f"{bad - 1:,} records in a row are bad, so the rest was not read")
        if unknown and named:
            log.skip(log.name, self._unknown)
        elif unknown:  # folders of logs also hold settings and totals: no fault, even if strict
            self._report.skipped.append((log.name, self._unknown))
        elif not last and not bad:
            self._report.note(f"{log.name} is empty.")

    def _read_record(self, record: Record, match: NamedReader, log: LogFile) -> Iterator[FoundRun]:
        """Read a record now, or keep its pieces until the rest of their run has come."""
        where, (name, reader) = f"{log.name}, {record.where}", match
        if not isinstance(reader, EventReader):
            yield from _read_value(record.value, match, where, self._files, log)
            return
        scope, late = f"{self._files}:{record.array * reader.within_array}", reader.can_fork
        in_events = log.path and log.path.parent.name == "events" and not record.array
        if reader.across_files or (reader.file_each and in_events):
            scope, late = "" if reader.across_files else str(log.path and log.path.parent), True
            log.depends_on.add(name)
        with _skipping(log, where, name):
            place, age = (where, self._files), reader.age(record.value)
            for key, piece in reader.split(record.value):
                self._scratch.add_piece(name, late, f"{scope}:{key}", place, age, piece)

    def _read_pieces(self, log: LogFile, late: bool) -> Iterator[FoundRun]:
        """Read the runs that end with this file or, if `late`, with the last file."""
        for name, reader in self._readers:
            if not isinstance(reader, EventReader):
                continue
            for there, where, file, pieces in self._take_pieces(name, log, late):
                if late and (conversation := reader.conversation(pieces)):
                    trace = [where, pieces]
                    self._scratch.add_piece(_TRACES, late, conversation, (where, file), "", trace)
                else:
                    yield from _read_value(pieces, (name, reader), where, file, there)
            for there, where, file, traces in self._take_pieces(_TRACES, log, late) if late else ():
                drafts = [
                    found.draft
                    for place, pieces in traces
                    for found in _read_value(pieces, (name, reader), place, file, there)
                ]
                for draft in join_traces(drafts):
                    yield FoundRun(draft, name, where, file, there)

    def _take_pieces(
        self, name: str, log: LogFile, late: bool
    ) -> Iterator[tuple[LogFile, str, int, list[Any]]]:
        for (where, file), pieces in self._scratch.take_pieces(name, late):
            if pieces is None:
                log.skip(
                    where, f"its run is over the limit of {limits.RUN_CHARACTERS:,} characters"
                )
            else:
                yield replace(log, name=where) if late else log, where, file, pieces


def _read_value(
    value: Any, match: NamedReader, where: str, file: int, log: LogFile
) -> Iterator[FoundRun]:
    name, reader = match
    with _skipping(log, where, name):
        for run in (
            reader.read(value, log) if isinstance(reader, FileReader) else reader.read(value)
        ):
            draft = run if isinstance(run, RunDraft) else read_plain(dict(run))
            if draft.logged is None and not draft.transcript.session:
                draft.logged = value
            yield FoundRun(draft, name, where, file, log)


@contextmanager
def _skipping(log: LogFile, where: str, format: str) -> Iterator[None]:
    """Report a record that its reader refuses, and go on with the next."""
    try:
        yield
    except InputError:
        raise
    except (BadRecord, BadFile) as failure:
        log.skip(where, str(failure))
    except KeyError as failure:
        log.skip(where, f"the {format} reader needs the field {failure}")
    except (ValueError, LookupError) as failure:
        log.skip(where, f"the {format} reader refused it ({failure!r})")
    except RecursionError:
        log.skip(where, _TOO_DEEP)


def _records(file: IO[bytes]) -> Iterator[Record]:
    if file.seek(0, io.SEEK_END) > limits.FILE_BYTES:
        raise BadFile(f"it is over the limit of {limits.FILE_BYTES:,} bytes; split it")
    file.seek(0)
    magic = file.read(4)
    if magic == b"PK\x03\x04":
        return inspect_ai.archive_records(file)
    return parquet_records(file) if magic == b"PAR1" else read_records(lambda: text_chunks(file))


def _recognise(
    record: Record, readers: Sequence[NamedReader], owner: NamedReader | None = None
) -> Iterator[tuple[Record, NamedReader | None]]:
    """Find a record's reader. A wrapper that lists runs gives a record for each of them."""
    if record.problem:
        yield record, None
        return
    try:
        match = owner or next((named for named in readers if named[1].matches(record.value)), None)
    except RecursionError:
        yield Record(record.where, problem=_TOO_DEEP), None
        return
    wrapper = as_dict(record.value)
    each = match[1].each if match and isinstance(match[1], FileReader) else ""
    keys = [key for key in ([each] if match else LISTS) if as_list(wrapper.get(key))]
    if not keys or record.where.count(",") > limits.WRAPPER_DEPTH:
        yield record, match
        return
    stated = as_dict(wrapper.get("metadata")) | wrapper
    shared = {name: stated[name] for name in _INHERITED if name in stated}
    for key in keys:
        for number, item in enumerate(wrapper[key], 1):
            where = f"{key} item {number}"
            if record.where != "line 1":
                where = record.where if len(wrapper[key]) == 1 else f"{record.where}, {where}"
            if match:
                yield Record(where, wrapper | {key: [item]}), match
            else:
                own = as_dict(dig(item, "metadata"))
                inherited = {name: shared[name] for name in shared if name not in own}
                value = inherited | item if isinstance(item, dict) else item
                yield from _recognise(Record(where, value), readers)


def _takes_event(reader: Reader | FileReader, value: Any) -> bool:
    """Say whether an unknown record is one more event of this reader's log, and no broken run."""
    if not (isinstance(reader, EventReader) and reader.takes_unknown_events):
        return False
    typed = type_of(as_dict(value)) or label(dig(value, "message", "type"))
    rpc = has(value, "method") or has(value, "id", "result")
    return bool(typed) or rpc or label(dig(value, "role")).startswith("_")
