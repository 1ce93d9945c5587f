"""Compare results that were made elsewhere, with the paired statistics of a calibration.

An *arm* is one of the conditions that are compared, such as an agent before and after a change.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcomes import OutcomeRow, passes, read_rows
from memdose_distill.readers.read import read_runs
from memdose_dosing.calibration.comparison import compare_arms, summarise, tail_for
from memdose_dosing.calibration.results import Comparison, Metric, Summary
from memdose_dosing.dialects.fields import first, label
from memdose_dosing.errors import InputError
from memdose_dosing.records import Outcome, Task

_APPWORLD_ID = re.compile(r"[0-9a-f]{7}_\d")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
_TABLE_SUFFIXES = {".csv", ".tsv"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """One trial of one task, as a file reports it."""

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


@dataclass(frozen=True, slots=True)
class Compared:
    """One arm's scores, and its comparison with the baseline."""

    summary: Summary
    """On the tasks that every arm has."""
    versus: Comparison | None
    """`None` for the baseline."""
    unpaired: tuple[str, ...]
    """Tasks that were left out, because another arm has no result for them."""
    unknown: int
    """Trials with no result, which are left out and not counted as failures."""


def compare_files(
    arguments: Sequence[str], options: ReadOptions, report: ReadReport, metric: Metric = "tgc"
) -> dict[str, Compared]:
    """Compare arms on the tasks that they all have.

    Args:
        arguments: `NAME=PATH` or `NAME=PATH#ARM` for each arm, with the baseline first.
        options: How to read the files.
        report: Collects notes on what was read.
        metric: The score on which a gain is proven.
    """
    sources = dict(map(_parse_arm, arguments))
    if len(sources) < max(len(arguments), 2):
        raise InputError(
            "Give two or more arms with different names, the baseline first, as in "
            "none=before.json curated=after.json."
        )
    results = _with_unique_ids(
        {name: _read_arm(name, at, options, report) for name, at in sources.items()}
    )
    arms = {name: _by_task(each) for name, each in results.items()}
    common = set.intersection(*map(set, arms.values()))
    if not common:
        examples = "; ".join(f"{name} has {next(iter(arm))!r}" for name, arm in arms.items())
        raise InputError(f"No task is in every arm ({examples}). Arms are paired by task id.")
    tasks = _tasks([result for each in results.values() for result in each])
    paired = {name: {id: arm[id] for id in common} for name, arm in arms.items()}
    baseline, tail = next(iter(paired.values())), tail_for(len(paired) - 1)
    return {
        name: Compared(
            summarise(tasks, arm),
            None
            if arm is baseline
            else compare_arms(tasks, baseline, arm, tail=tail, metric=metric),
            tuple(sorted(arms[name].keys() - common)),
            sum(result.outcome is None for result in results[name]),
        )
        for name, arm in paired.items()
    }


def _parse_arm(argument: str) -> tuple[str, str]:
    name, _, path = argument.partition("=")
    if not name or not path:
        raise InputError(f"{argument!r} is not NAME=PATH. Name the arm, as in none=results.json.")
    return name, path


def _read_arm(name: str, source: str, options: ReadOptions, report: ReadReport) -> list[Result]:
    path, wanted = source, ""
    if "#" in source and not Path(source).exists():
        path, _, wanted = source.rpartition("#")
    results = read_results(path, options, report)
    held = sorted({result.arm for result in results})
    if wanted or len(held) > 1:
        results = [result for result in results if result.arm == (wanted or name)]
        if not results and not any(held):
            raise InputError(f"{path} has no arm, batch or dose column to find '{wanted}' in.")
        if not results:
            raise InputError(
                f"{path} holds the arms {', '.join(held[:10])}. Pick one: {name}={path}#{held[-1]}"
            )
    if not any(result.outcome for result in results):
        raise InputError(f"{path}: nothing in it passed or failed. Try --score and --threshold.")
    if len(models := {result.model for result in results} - {""}) > 1:
        report.note(f"{name} mixes the results of several models: {', '.join(sorted(models))}.")
    return results


def _with_unique_ids(arms: Mapping[str, list[Result]]) -> Mapping[str, list[Result]]:
    """Put the environment in front of each id, if two environments have a task of the same id."""
    environments_of: dict[str, set[str]] = defaultdict(set)
    for results in arms.values():
        for result in results:
            environments_of[result.task] |= {result.environment} - {""}
    if all(len(environments) < 2 for environments in environments_of.values()):
        return arms
    return {
        name: [
            replace(
                r,
                task=f"{r.environment}/{r.task}",
                scenario=r.scenario and f"{r.environment}/{r.scenario}",
            )
            for r in results
        ]
        for name, results in arms.items()
    }


def _by_task(results: Sequence[Result]) -> dict[str, list[Outcome]]:
    arm: dict[str, list[Outcome]] = {}
    for result in sorted(results, key=lambda result: (len(result.trial), result.trial)):
        if result.outcome:
            arm.setdefault(result.task, []).append(result.outcome)
    return arm


def _tasks(results: Sequence[Result]) -> list[Task]:
    """List every variant that is known to exist, so that SGC can leave out incomplete scenarios."""
    scenarios = {result.task: "" for result in results}
    scenarios |= {result.task: result.scenario for result in results if result.scenario}
    numbered = [result for result in results if result.numbered_variants]
    for number in {result.task.rpartition("_")[2] for result in numbered}:
        scenarios |= {f"{result.scenario}_{number}": result.scenario for result in numbered}
    return [Task(id, scenario) for id, scenario in sorted(scenarios.items())]


# Reading results


def read_results(path: str, options: ReadOptions, report: ReadReport) -> list[Result]:
    """Read the results in a run log, or in a file of outcomes."""
    file = Path(path).expanduser()
    if _TABLE_SUFFIXES.isdisjoint(suffix.lower() for suffix in file.suffixes):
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
    rows = read_rows(LogFile(path, file, report, options.strict), options)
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


def _from_row(row: OutcomeRow, options: ReadOptions, report: ReadReport) -> Result:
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


def _tokens(row: OutcomeRow, report: ReadReport) -> int | None:
    total = _amount(row, report, "tokens", "total_tokens", whole=True)
    read = _amount(row, report, "input_tokens", "prompt_tokens", whole=True)
    written = _amount(row, report, "output_tokens", "completion_tokens", whole=True)
    if total is None and read is not None and written is not None:
        total = read + written
    return None if total is None else round(total)


def _amount(row: OutcomeRow, report: ReadReport, *names: str, whole: bool = False) -> float | None:
    """Read a number. If it is `whole`, a mark before its last three digits groups thousands."""
    value = first(dict(row.fields), *names)
    if value in (None, ""):
        return None
    text = re.sub(r"[$\s']", "", str(value))
    if isinstance(value, str) and (grouped := _GROUPED_DIGITS.fullmatch(text)):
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
