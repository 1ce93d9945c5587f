"""Compute the figures of one comparison of doses, with the statistics of a calibration."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from memdose_distill.records import Episode, Usage
from memdose_dosing.calibration.comparison import compare_arms, summarise, tail_for
from memdose_dosing.records import Outcome, Task
from memdose_eval.environments.registry import saved_environment

Arms = Mapping[str, Sequence[Episode]]
Json = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Cost:
    """The cost of one task. `None` means unknown."""

    tokens: float | None
    fresh_tokens: float | None
    """Those not served from a cache, where the provider reported one."""
    usd: float | None
    usd_uncached: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """The figures of one dose."""

    dose: str
    summary: Json
    """A calibration's `Summary`."""
    versus: Json | None
    """Its `Comparison` with the baseline."""
    cost: Cost
    by_difficulty: Mapping[int, Json]
    fixed: Sequence[Episode] = ()
    broken: Sequence[Episode] = ()
    remark: str = ""


def summarise_and_compare(arms: Arms) -> tuple[dict[str, Json], dict[str, Json]]:
    """Return each arm's summary and comparison with `none`, for a report with no verdict."""
    tasks = _tasks(arms.values())
    outcomes = {name: _outcomes(episodes) for name, episodes in arms.items()}
    baseline = outcomes.get("none", {})
    others = [name for name in arms if name != "none" and baseline.keys() & outcomes[name].keys()]
    tail = tail_for(len(others))
    return (
        {name: asdict(summarise(tasks, arm)) for name, arm in outcomes.items()},
        {name: asdict(compare_arms(tasks, baseline, outcomes[name], tail=tail)) for name in others},
    )


def shared_tasks(arms: Arms) -> set[str]:
    """Return the ids of the tasks that every arm ran."""
    ran = [{episode.task_id for episode in episodes} for episodes in arms.values()]
    return set.intersection(*ran) if ran else set()


def make_row(
    dose: str,
    summary: Json,
    versus: Json | None,
    episodes: Sequence[Episode],
    baseline: Sequence[Episode],
    only: set[str] | None,
    remark: str = "",
) -> Row:
    """Gather one dose's figures. `only` names the tasks that `summary` covers, if not all."""
    counted = [episode for episode in episodes if only is None or episode.task_id in only]
    fixed, broken = _changes(baseline, episodes) if versus else ([], [])
    return Row(
        dose=dose,
        summary=summary,
        versus=versus,
        cost=_cost(counted, summary),
        by_difficulty=_by_difficulty(counted),
        fixed=fixed,
        broken=broken,
        remark=remark,
    )


def _by_task(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    found = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: (episode.task_id, episode.trial)):
        found[episode.task_id].append(episode)
    return found


def _outcomes(episodes: Iterable[Episode]) -> dict[str, list[Outcome]]:
    return {id: [e.outcome() for e in trials] for id, trials in _by_task(episodes).items()}


def _tasks(arms: Iterable[Sequence[Episode]]) -> list[Task]:
    return list({e.task_id: Task(e.task_id, e.scenario) for arm in arms for e in arm}.values())


def _cost(episodes: Sequence[Episode], summary: Json) -> Cost:
    def per_task(part: Callable[[Usage], float | None]) -> float | None:
        trials = Counter(episode.task_id for episode in episodes)
        total = 0.0
        for episode in episodes:
            value = part(episode.usage) if episode.usage else None
            if value is None:
                return None
            total += value / trials[episode.task_id]
        return total / len(trials) if trials else None

    usd, saved = summary["cost_per_task"], per_task(lambda usage: usage.cost)
    # A calibration prices saved episodes anew. An uncached cost at the old price would mislead.
    same_prices = usd is not None and saved is not None and abs(usd - saved) <= 1e-6 * usd
    return Cost(
        tokens=summary["tokens_per_task"] or None,
        fresh_tokens=per_task(lambda usage: usage.tokens - usage.cached if usage.output else None),
        usd=usd,
        usd_uncached=per_task(lambda usage: usage.cost_uncached) if same_prices else None,
    )


def _by_difficulty(episodes: Sequence[Episode]) -> dict[int, Json]:
    levels = defaultdict(list)
    for episode in episodes:
        if episode.difficulty is not None:
            levels[episode.difficulty].append(episode)
    return {
        level: asdict(summarise(_tasks([found]), _outcomes(found)))
        for level, found in levels.items()
    }


def _changes(
    baseline: Sequence[Episode], episodes: Sequence[Episode]
) -> tuple[list[Episode], list[Episode]]:
    """Return an episode of each task that the dose fixed, and of each that it broke."""
    before = _by_task(baseline)
    fixed: list[Episode] = []
    broken: list[Episode] = []
    for id, trials in _by_task(episodes).items():
        if id in before and not is_sealed(trials[0]):
            change = _rate(trials) - _rate(before[id])
            if abs(change) > 1e-9:
                (fixed if change > 0 else broken).append(trials[0])
    return fixed, broken


def _rate(trials: Sequence[Episode]) -> float:
    return fmean(bool(episode.success) for episode in trials)


def is_sealed(episode: Episode) -> bool:
    """Return whether the benchmark's authors ask that this episode is shown only in totals."""
    known = saved_environment(episode.environment)
    return known is not None and episode.split in known.sealed
