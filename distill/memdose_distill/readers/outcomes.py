"""Decide whether runs passed, from their logs or from a separate file of outcomes."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from memdose_distill.readers.files import BadFile, LogFile, read_text
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.protocol import RunDraft
from memdose_distill.readers.records import read_records
from memdose_distill.records import Run
from memdose_dosing.dialects.blocks import field_name
from memdose_dosing.dialects.fields import BadRecord, as_dict, as_list, dig, first, label
from memdose_dosing.errors import InputError

VERDICTS = (
    "success",
    "passed",
    "resolved",
    "solved",
    "correct",
    "is_correct",
    "pass",
    "outcome",
    "outcome_match",
)
NUMBERS = ("reward", "score")
_PASSED = {"true", "pass", "passed", "success", "succeeded", "successful", "yes", "y", "t", "ok"}
_PASSED |= {"correct", "c", "resolved", "solved", "✓", "✔", "✅", "wahr", "vrai", "verdadero"}
_FAILED = {"false", "fail", "failed", "failure", "unsuccessful", "no", "n", "f", "incorrect", "i"}
_FAILED |= {"wrong", "unresolved", "unsolved", "✗", "✘", "❌", "falsch", "faux", "falso"}
# These say that the run ended, or that its grader did not: neither is a result.
_UNKNOWN = {"", "unknown", "none", "null", "nan", "n/a", "#n/a", "na", "-", "?", "pending"}
_UNKNOWN |= {
    "submitted",
    "finished",
    "completed",
    "complete",
    "done",
    "skipped",
    "error",
    "timeout",
}
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)")


def parse_outcome(given: Any) -> bool | float | None:
    """Read a verdict or a score, however it was spelled. None means no result."""
    if given is None or isinstance(given, bool):
        return given
    if isinstance(given, int | float):
        return float(given) if abs(given) < 1e300 else None
    word = unicodedata.normalize("NFKC", given) if isinstance(given, str) else "{}"
    word = word.strip().lstrip("'").rstrip(".").lower().replace("\u2212", "-")
    if word in _PASSED or word in _FAILED:
        return word in _PASSED
    if word in _UNKNOWN:
        return None
    if not (number := _NUMBER.fullmatch(word)):
        raise BadRecord(f"the outcome {str(given)[:40]!r} is not a pass, a failure or a number")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number[1]) and number[1] != "1,000":
        raise BadRecord(f"the comma in {given!r} may mark decimals or thousands; use a point")
    value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    return value if math.isfinite(value) else None


def passes(value: bool | float | None, threshold: float | None, report: ReadReport) -> bool | None:
    """Turn a verdict or a score into passed or failed. With no threshold, only 1 passes."""
    if value is None or isinstance(value, bool):
        return value
    if threshold is not None:
        return value >= threshold
    if abs(value - 1) <= 1e-6:
        return True
    if not 0 <= value < 1:
        report.note("Scores outside 0 to 1 were left unknown. Give the pass mark with --threshold.")
        return None
    if value:
        report.note("Scores between 0 and 1 counted as failures. --threshold sets the pass mark.")
    return False


def named_score(draft: RunDraft, name: str) -> Any:
    """Find a score by its name, or any field of the record by its dotted path."""
    found = draft.scores.get(name)
    return dig(draft.fields, *name.split(".")) if found is None else found


def read_outcome(
    draft: RunDraft, options: ReadOptions, report: ReadReport
) -> tuple[bool | None, float | None]:
    """Give a run's success and score, as its log states them."""
    if options.score and (found := named_score(draft, options.score)) is not None:
        value = parse_outcome(found)
        return passes(value, options.threshold, report), None if isinstance(value, bool) else value
    name = draft.verdict
    if options.score and not options.outcomes:
        return None, None
    if not name and len(draft.scores) == 1 and options.threshold is not None:
        name = next(iter(draft.scores))
    if not name:
        if draft.scores and not options.outcomes:
            names = ", ".join(sorted(draft.scores)[:8])
            report.note(f"No score is known to be the outcome ({names}). Pick one with --score.")
        return None, None
    value = parse_outcome(draft.scores.get(name))
    score = value
    if name in VERDICTS:
        beside = [draft.scores[n] for n in reversed(NUMBERS) if draft.scores.get(n) is not None]
        score = as_number(beside[0]) if beside else None
        if value in (0, 1):
            value = bool(value)
        if options.threshold is not None and score is not None:
            value = score
    return passes(value, options.threshold, report), None if isinstance(score, bool) else score


def as_number(given: Any) -> float | None:
    """Read a score that does not decide the outcome. Nonsense gives None, and no error."""
    try:
        value = parse_outcome(given)
    except BadRecord:
        return None
    return None if value is None else float(value)


# The rows of an outcomes file: CSV as spreadsheets save it, JSON, or JSON lines.

_RUN = ("run_id", "run", "trace_id", "session_id", "trial_name")
_TASK = ("task_id", "taskid", "instance_id", "sample_id", "problem_id", "task_name", "task")
_IDS = (*_RUN, *_TASK, "id", "file")
_RESULTS = (*VERDICTS, *NUMBERS, "result", "verdict", "grade", "label", "status")
_HOLDERS = ("individual", "results", "outcomes", "trials", "runs", "data", "rows")
_Fields = Iterator[tuple[str, dict[str, Any]]]


@dataclass(frozen=True, slots=True)
class OutcomeRow:
    """One row of an outcomes file."""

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


def read_rows(log: LogFile, options: ReadOptions) -> list[OutcomeRow]:
    """Read an outcomes file: CSV as spreadsheets save it, JSON, or JSON lines."""
    assert log.path
    try:
        text = read_text(log.path)
    except (OSError, BadFile) as failure:
        cause = getattr(failure, "strerror", failure)
        raise InputError(f"--outcomes {log.name}: {cause}. Give a CSV or JSON file.") from None
    as_json = re.match(r'\s*(?:\{|\[\s*[\]{\["])', text)
    rows: list[OutcomeRow] = []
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


def _row(where: str, given: dict[str, Any], options: ReadOptions) -> OutcomeRow:
    fields = {field_name(key): value for key, value in given.items()}
    run, task = _id(first(fields, *_RUN)), _id(first(fields, *_TASK))
    if not run and not task and not (run := _id(first(fields, "id", "file"))):
        raise BadRecord("it has no task_id or run_id")
    wanted = [field_name(options.score)] if options.score else list(_RESULTS)
    if options.threshold is not None and not options.score:
        wanted = [*NUMBERS, *wanted]
    fields = {field_name(key): v for key, v in as_dict(fields.get("scores")).items()} | fields
    names = [name for name in wanted if name in fields]
    if not names:
        hint = "" if options.score else "; name the column with --score"
        raise BadRecord(f"it has no `{wanted[0]}`, only {', '.join(list(fields)[:10])}{hint}")
    value = parse_outcome(
        first(fields, *[n for n in names if n in (*VERDICTS, *NUMBERS)] or names[:1])
    )
    if names[0] in VERDICTS and value in (0, 1):
        value = bool(value)
    score = value
    if isinstance(value, bool) and not options.score:
        score = as_number(first(fields, "score", "reward"))
    return OutcomeRow(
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


def _csv_rows(text: str, log: LogFile) -> _Fields:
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


def _table(
    lines: list[str], start: int, header: list[str], delimiter: str, log: LogFile
) -> _Fields:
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


def _json_rows(text: str, log: LogFile) -> _Fields:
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
            yield from _object_rows(f"{holder} item {number}", shared | as_dict(item))
    elif not names.isdisjoint(_IDS):
        yield place, as_dict(dig(value, "verifier_result", "rewards")) | value
    else:
        for id, item in value.items():
            fields = item if isinstance(item, dict) else {"outcome": item}
            yield f"key {label(id)}", {"id": id, **fields}


# Joins results that are kept apart from the logs to their runs, by run id or task id.


class Outcomes:
    """The file of `--outcomes`. Its rows are joined to runs by run id or task id."""

    def __init__(self, options: ReadOptions, report: ReadReport) -> None:
        path = Path(str(options.outcomes))
        self._threshold, self._report = options.threshold, report
        self._rows = read_rows(LogFile(str(path), path, report, options.strict), options)
        self._by_run: dict[str, list[OutcomeRow]] = defaultdict(list)
        self._by_task: dict[str, list[OutcomeRow]] = defaultdict(list)
        for row in self._rows:
            if row.run:
                self._by_run[row.run].append(row)
            if row.task:
                self._by_task[row.task].append(row)
        self._used: set[OutcomeRow] = set()
        self._counts: Counter[str] = Counter()
        self._name = str(path)

    def join(self, run: Run, draft: RunDraft, log: LogFile) -> Run:
        """Give the run with the outcome of its row, or unchanged if it has none."""
        rows = self._matching(run, draft, log)
        if not rows:
            self._counts["had no row"] += 1
            return run
        verdicts = {passes(row.value, self._threshold, self._report): row for row in rows}
        if True in verdicts and False in verdicts:
            raise InputError(
                f"{verdicts[True].where} passes task {run.task_id} and {verdicts[False].where} "
                "fails it. Add a run_id or trial to the rows and the runs, to say which is which."
            )
        if not self._used.isdisjoint(rows):  # right for one result a task, wrong for one a trial
            self._counts["took the same row as another run; add a run_id if they differ"] += 1
        self._used.update(rows)
        for success in (True, False):
            if row := verdicts.get(success):
                self._counts["had their own outcome overruled"] += run.success is (not success)
                return replace(run, success=success, score=row.score)
        return run

    def _matching(self, run: Run, draft: RunDraft, log: LogFile) -> list[OutcomeRow]:
        names = [name for name in (run.id, draft.name, *draft.aliases) if name]

        def fitting(rows: list[OutcomeRow]) -> list[OutcomeRow]:
            return [
                row
                for row in rows
                if _agree(row.trial, draft.trial)
                and _agree(row.environment, run.environment)
                and _agree(row.model.rpartition("/")[2], run.model.rpartition("/")[2])
            ]

        for name in names:
            rows = [r for r in self._by_run.get(name, []) if _agree(r.task, draft.task_id)]
            if rows := fitting(rows):
                return rows
        for name in (run.task_id, *names, log.stem, log.path.name if log.path else ""):
            # A row that names another run of the same task says nothing about this one.
            rows = [r for r in self._by_task.get(name, []) if not (r.run and draft.name)]
            if rows := fitting(rows) or fitting(self._by_run.get(name, [])):
                return rows
        return []

    def close(self) -> None:
        """Report the rows that matched no run, and the runs that had no row."""
        left = [row for row in self._rows if row not in self._used]
        self._report.unmatched += [(row.where, row.run or row.task) for row in left]
        for what, runs in self._counts.items():
            if runs:
                self._report.note(f"{self._name}: {runs:,} of the runs {what}.")


def _agree(a: str, b: str) -> bool:
    return not a or not b or a == b
