"""AppWorld's two scores, and what the episodes cost.

TGC (task goal completion) is the percentage of tasks passed. SGC (scenario goal completion) is the
percentage of scenarios whose variants all passed in the same trial. An episode that ended in an
error counts in neither.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from memdose_distill.records import Episode
from memdose_dosing.records import Task


@dataclass(frozen=True, slots=True)
class Scores:
    """The scores of one dose. `None` means unknown, never zero."""

    tgc: float | None
    sgc: float | None
    """Over complete scenarios only. `None` when there is none."""
    tasks: int
    scenarios: int
    episodes: int
    """How many were scored."""
    errors: int
    incomplete_scenarios: tuple[str, ...]
    """Left out of SGC, since a variant that did not run might have failed."""
    tokens_per_task: float | None
    cost_per_task: float | None
    by_difficulty: dict[int, "Scores"] = field(default_factory=dict)


def percent(share: float) -> float:
    """Turn a share into a percentage. It rounds twice, as AppWorld does, so the digits match."""
    return round(100 * round(share, 4), 1)


def score(episodes: Sequence[Episode], tasks: Iterable[Task] | None = None) -> Scores:
    """Score one dose's episodes. `tasks` says which variants each scenario should have."""
    variants: dict[str, set[str]] = defaultdict(set)
    for task in tasks or ():
        variants[task.scenario].add(task.id)
    for episode in episodes:
        variants[episode.scenario].add(episode.task_id)
    levels = sorted({e.difficulty for e in episodes if e.difficulty is not None})
    return replace(
        _totals(episodes, variants),
        by_difficulty={
            level: _totals([e for e in episodes if e.difficulty == level], variants)
            for level in levels
        },
    )


def _totals(episodes: Sequence[Episode], variants: dict[str, set[str]]) -> Scores:
    scored = [episode for episode in episodes if not episode.error]
    by_task: dict[str, list[bool]] = defaultdict(list)
    by_trial: dict[tuple[str, int], dict[str, bool]] = defaultdict(dict)
    for episode in scored:
        by_task[episode.task_id].append(bool(episode.success))
        by_trial[episode.scenario, episode.trial][episode.task_id] = bool(episode.success)
    complete: dict[str, list[bool]] = defaultdict(list)
    for (scenario, _), results in by_trial.items():
        if results.keys() == variants[scenario]:
            complete[scenario].append(all(results.values()))
    scenarios = {episode.scenario for episode in episodes}
    return Scores(
        tgc=percent(fmean(map(fmean, by_task.values()))) if by_task else None,
        sgc=percent(fmean(map(fmean, complete.values()))) if complete else None,
        tasks=len(by_task),
        scenarios=len(scenarios),
        episodes=len(scored),
        errors=len(episodes) - len(scored),
        incomplete_scenarios=tuple(sorted(scenarios - complete.keys())),
        tokens_per_task=known_mean([e.usage.known_tokens if e.usage else None for e in scored]),
        cost_per_task=known_mean([e.usage.cost if e.usage else None for e in scored]),
    )


def known_mean(values: Sequence[float | None]) -> float | None:
    """Return the mean, or `None` if any value is unknown, since a partial mean could mislead."""
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None
