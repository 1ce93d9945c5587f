"""The calibration's paired statistics, for arms whose results were made elsewhere."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_dosing.calibration.comparison import compare_arms, summarise, tail_for
from memdose_dosing.calibration.results import Comparison, Metric, Summary
from memdose_dosing.errors import InputError
from memdose_dosing.task import Outcome, Task
from memdose_eval.comparison.result_files import Result, read_results


@dataclass(frozen=True, slots=True)
class Compared:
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
    """Each argument is `NAME=PATH`, or `NAME=PATH#ARM`. The first is the baseline."""
    sources = dict(map(_parse, arguments))
    if len(sources) < max(len(arguments), 2):
        raise InputError(
            "Give two or more arms with different names, the baseline first, as in "
            "none=before.json curated=after.json."
        )
    results = _qualified({name: _read(name, at, options, report) for name, at in sources.items()})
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


def _parse(argument: str) -> tuple[str, str]:
    name, _, path = argument.partition("=")
    if not name or not path:
        raise InputError(f"{argument!r} is not NAME=PATH. Name the arm, as in none=results.json.")
    return name, path


def _read(name: str, source: str, options: ReadOptions, report: ReadReport) -> list[Result]:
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


def _qualified(arms: Mapping[str, list[Result]]) -> Mapping[str, list[Result]]:
    """Two domains can each have a task 0. Where they do, ids get the domain in front."""
    homes: dict[str, set[str]] = defaultdict(set)
    for results in arms.values():
        for result in results:
            homes[result.task] |= {result.environment} - {""}
    if all(len(environments) < 2 for environments in homes.values()):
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
    """Every variant that is known to exist, so that SGC can leave out incomplete scenarios."""
    scenarios = {result.task: "" for result in results}
    scenarios |= {result.task: result.scenario for result in results if result.scenario}
    numbered = [result for result in results if result.numbered_variants]
    for number in {result.task.rpartition("_")[2] for result in numbered}:
        scenarios |= {f"{result.scenario}_{number}": result.scenario for result in numbered}
    return [Task(id, scenario) for id, scenario in sorted(scenarios.items())]
