"""Results made elsewhere, from run logs or from files of outcomes."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memdose_distill.readers.draft import Log
from memdose_distill.readers.fields import first, label
from memdose_distill.readers.outcome_rows import Row, read_rows
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.readers.verdicts import passes
from memdose_dosing.errors import InputError
from memdose_dosing.task import Outcome

_APPWORLD_ID = re.compile(r"[0-9a-f]{7}_\d")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
_TABLES = {".csv", ".tsv"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    task: str
    outcome: Outcome | None
    """`None` where the file gives no result, which is not a failure."""
    scenario: str = ""
    environment: str = ""
    model: str = ""
    trial: str = ""
    arm: str = ""
    """Where one file holds several arms."""
    numbered_variants: bool = False
    """AppWorld's ids: the scenario, an underscore, and the variant's number."""


def read_results(path: str, options: ReadOptions, report: ReadReport) -> list[Result]:
    file = Path(path).expanduser()
    if _TABLES.isdisjoint(suffix.lower() for suffix in file.suffixes):
        tried = ReadReport()
        try:
            results = _from_logs(path, options, tried)
        except InputError:
            if not file.is_file() or tried.formats:
                raise  # a file with no runs may still hold outcomes, and is read as that below
        else:
            report.skipped += tried.skipped
            for note in tried.notes:
                report.note(note)
            return results
    if not file.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    rows = read_rows(Log(path, file, report, options.strict), options)
    return [_from_row(row, options, report) for row in rows]


def _from_logs(path: str, options: ReadOptions, report: ReadReport) -> list[Result]:
    by_id = {  # a longer form of a run replaces the earlier one
        run.id: Result(
            task=run.task_id,
            outcome=None if run.success is None else Outcome(run.success, run.tokens),
            scenario="" if run.scenario == run.task_id else run.scenario,
            environment=run.environment,
            model=run.model,
        )
        for run in read_runs([path], options, report)
    }
    return list(by_id.values())


def _from_row(row: Row, options: ReadOptions, report: ReadReport) -> Result:
    fields, task = dict(row.fields), row.task or row.run
    success = passes(row.value, options.threshold, report)
    numbered = "_" in task and ("num_tests" in fields or bool(_APPWORLD_ID.fullmatch(task)))
    scenario = label(first(fields, "scenario_id", "scenario"))
    cost = _amount(row, report, "cost", "cost_usd", "total_cost_usd", "total_cost")
    return Result(
        task=task,
        outcome=None if success is None else Outcome(success, _tokens(row, report), cost=cost),
        scenario=scenario or (task.rpartition("_")[0] if numbered else ""),
        environment=row.environment,
        model=row.model,
        trial=row.trial,
        arm=label(first(fields, "arm", "batch", "dose", "condition")),
        numbered_variants=numbered and not scenario,
    )


def _tokens(row: Row, report: ReadReport) -> int | None:
    total = _amount(row, report, "tokens", "total_tokens", whole=True)
    read = _amount(row, report, "input_tokens", "prompt_tokens", whole=True)
    written = _amount(row, report, "output_tokens", "completion_tokens", whole=True)
    if total is None and read is not None and written is not None:
        total = read + written
    return None if total is None else round(total)


def _amount(row: Row, report: ReadReport, *names: str, whole: bool = False) -> float | None:
    """Tokens are `whole`, so a mark before their last three digits can only group thousands."""
    value = first(dict(row.fields), *names)
    if value in (None, ""):
        return None
    text = re.sub(r"[$\s']", "", str(value))
    if isinstance(value, str) and (grouped := _GROUPED.fullmatch(text)):
        mark, decimals = grouped.groups()
        if whole or decimals or text.count(mark) > 1:
            text = text.replace(mark, "")
        elif mark == ",":
            raise InputError(
                f"{row.where}: the {names[0]} {value!r} could be {text.replace(',', '')} or "
                f"{text.replace(',', '.')}. Write it as one of those."
            )
    with suppress(ValueError):
        if 0 <= (amount := float(text.replace(",", "."))) < math.inf:
            return amount
    report.note(f"Some values of `{names[0]}` are not amounts, and count as unknown.")
    return None
