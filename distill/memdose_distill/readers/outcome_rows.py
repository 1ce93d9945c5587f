"""The rows of an outcomes file: CSV as spreadsheets save it, JSON, or JSON lines."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from memdose_distill.readers.draft import Log
from memdose_distill.readers.fields import BadRecord, as_list, as_map, dig, first, label
from memdose_distill.readers.options import ReadOptions
from memdose_distill.readers.plain import field_name
from memdose_distill.readers.records import read_records
from memdose_distill.readers.sources import BadFile, read_text
from memdose_distill.readers.verdicts import NUMBERS, VERDICTS, as_number, value_of
from memdose_dosing.errors import InputError

_RUN = ("run_id", "run", "trace_id", "session_id", "trial_name")
_TASK = ("task_id", "taskid", "instance_id", "sample_id", "problem_id", "task_name", "task")
_IDS = (*_RUN, *_TASK, "id", "file")
_RESULTS = (*VERDICTS, *NUMBERS, "result", "verdict", "grade", "label", "status")
_Fields = Iterator[tuple[str, dict[str, Any]]]


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    run: str
    task: str
    trial: str
    model: str
    environment: str
    value: bool | float | None
    score: float | None
    fields: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The whole row, under normalised names."""


def read_rows(log: Log, options: ReadOptions) -> list[Row]:
    assert log.path
    try:
        text = read_text(log.path)
    except (OSError, BadFile) as failure:
        cause = getattr(failure, "strerror", failure)
        raise InputError(f"--outcomes {log.name}: {cause}. Give a CSV or JSON file.") from None
    as_json = re.match(r'\s*(?:\{|\[\s*[\]{\["])', text)
    rows: list[Row] = []
    before = len(log.report.skipped)
    for place, fields in _json_rows(text, log) if as_json else _csv_rows(text, log):
        where = f"{log.name}, {place}"
        try:
            rows.append(_row(where, fields, options))
        except BadRecord as failure:
            log.skip(where, str(failure))
    if not rows:
        where, why = (*log.report.skipped[before:], (log.name, "it has no rows"))[0]
        raise InputError(f"{where}: {why}. An outcomes file needs an id and a result in each row.")
    return rows


def _row(where: str, given: dict[str, Any], options: ReadOptions) -> Row:
    fields = {field_name(key): value for key, value in given.items()}
    run, task = _id(first(fields, *_RUN)), _id(first(fields, *_TASK))
    if not run and not task and not (run := _id(first(fields, "id", "file"))):
        raise BadRecord("it has no task_id or run_id")
    wanted = [field_name(options.score)] if options.score else list(_RESULTS)
    if options.threshold is not None and not options.score:
        wanted = [*NUMBERS, *wanted]
    fields = {field_name(key): v for key, v in as_map(fields.get("scores")).items()} | fields
    names = [name for name in wanted if name in fields]
    if not names:
        hint = "" if options.score else "; name the column with --score"
        raise BadRecord(f"it has no `{wanted[0]}`, only {', '.join(list(fields)[:10])}{hint}")
    value = value_of(first(fields, *[n for n in names if n in (*VERDICTS, *NUMBERS)] or names[:1]))
    if names[0] in VERDICTS and value in (0, 1):
        value = bool(value)
    score = value
    if isinstance(value, bool) and not options.score:
        score = as_number(first(fields, "score", "reward"))
    return Row(
        where,
        run,
        task,
        _id(first(fields, "trial", "epoch", "attempt")),
        label(fields.get("model")),
        label(first(fields, "environment", "env", "domain")),
        value,
        None if isinstance(score, bool) else score,
        fields,
    )


def _id(value: Any) -> str:
    """Spreadsheets and data frames write the id 7 as 7.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", label(value))


def _csv_rows(text: str, log: Log) -> _Fields:
    lines = io.StringIO(text.replace("\0", ""), newline=None).readlines()
    headers = []
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            header = [field_name(cell.strip("# \ufeff")) for cell in cells]
            if sum(map(bool, header)) > 1 and any(name in _IDS for name in header):
                headers.append((start, header, delimiter))
    if headers:  # a title such as "Run;March" looks like a header, but names no result
        with_result = (found for found in headers if not set(found[1]).isdisjoint(_RESULTS))
        return _table(lines, *next(with_result, headers[0]), log)
    raise InputError(
        f"{log.name}: no header row names a task_id or run_id column and a result. "
        "Add one, such as: task_id,success"
    )


def _table(lines: list[str], start: int, header: list[str], delimiter: str, log: Log) -> _Fields:
    for name in (*_IDS, *_RESULTS):
        if header.count(name) > 1:
            raise InputError(f"{log.name}, line {start + 1}: two columns are `{name}`. Rename one.")
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    needed = max(at for at, name in enumerate(header) if name in _IDS) + 1
    try:
        for row in rows:
            place = f"line {start + 1 + rows.line_num}"
            cells = [cell.strip() for cell in row]
            if not any(cells) or [field_name(cell) for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                why = "it has more cells than the header; put quotes around a decimal comma"
                log.skip(f"{log.name}, {place}", why)
            elif len(cells) < max(needed, 2):
                log.skip(f"{log.name}, {place}", "it has fewer cells than the header")
            else:
                yield place, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as failure:
        place = f"line {start + 1 + rows.line_num}"
        raise InputError(f"{log.name}, {place}: {failure}. Look for an unclosed quote.") from None


def _json_rows(text: str, log: Log) -> _Fields:
    for record in read_records(lambda: iter([text])):
        if record.problem or not isinstance(record.value, dict):
            log.skip(f"{log.name}, {record.where}", record.problem or "it is not an object")
        else:
            yield from _object_rows(record.where, record.value)


def _object_rows(place: str, value: dict[str, Any]) -> _Fields:
    names = {field_name(key) for key in value}
    if "resolved_ids" in value or isinstance(value.get("resolved"), list):  # SWE-bench reports
        lists = {"resolved_ids": True, "resolved": True, "unresolved_ids": False}
        for key, success in (lists | {"empty_patch_ids": False}).items():
            for id in as_list(value.get(key)):
                yield f"{key} {label(id)}", {"task_id": id, "success": success}
    elif holder := next((k for k in _HOLDERS if isinstance(value.get(k), list | dict)), None):
        held = value[holder]
        if isinstance(held, dict):
            yield from _object_rows(holder, held)
        for number, item in enumerate(as_list(held), 1):
            shared = {key: value[key] for key in _TASK if key in value}
            yield from _object_rows(f"{holder} item {number}", shared | as_map(item))
    elif not names.isdisjoint(_IDS):
        yield place, as_map(dig(value, "verifier_result", "rewards")) | value
    else:
        for id, item in value.items():
            fields = item if isinstance(item, dict) else {"outcome": item}
            yield f"key {label(id)}", {"id": id, **fields}


_HOLDERS = ("individual", "results", "outcomes", "trials", "runs", "data", "rows")
