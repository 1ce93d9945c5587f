"""Tests each guideline's checks against the mined runs, and keeps the results up to date."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from memdose_distill.merge import settings
from memdose_distill.merge.records import (
    CheckResult,
    GuidelineRecord,
    LibrarySnapshot,
    Source,
    is_from_teacher,
)
from memdose_distill.records import Run
from memdose_distill.replay import DEFAULT_LIMITS, Baseline, Firing, ScenarioKey, first_firings
from memdose_dosing.checks import REPLY, Check, CheckIndex, short_name

RunReader = Callable[[Sequence[str]], Iterable[Run]]
"""Reads stored runs by their ids, as `Store.runs_to_mine` does."""
_OutcomeCounts = Counter[tuple[ScenarioKey, bool | None]]


def replay_checks(snapshot: LibrarySnapshot, read_runs: RunReader) -> None:
    """Set `replays` on every guideline that has a check. Call `derive` afterwards.

    A check that was replayed before is tested only on the runs that were mined since.

    Args:
        snapshot: It is changed in place.
        read_runs: Gives the runs of `snapshot.sources`.
    """
    records = snapshot.entries
    checks = {id: _checks_of(snapshot, record) for id, record in records.items()}
    wanted = {check for own in checks.values() for check in own}
    earlier = {r.check: r for record in records.values() for r in record.replays}
    firings = _firings(snapshot, {check: earlier.get(check) for check in wanted}, read_runs)
    outcomes = _Outcomes(list(snapshot.sources.values()) if wanted else [])
    for id, own in checks.items():
        record = records[id]
        others = {x.check for x in snapshot.lessons_of(record) if not is_from_teacher(x)}
        others.add(record.decision.check)
        replays = tuple(outcomes.judge(c, firings[c], is_teachers=c not in others) for c in own)
        if replays != record.replays:
            records[id] = replace(record, replays=replays)


def _checks_of(snapshot: LibrarySnapshot, record: GuidelineRecord) -> list[Check]:
    own = [lesson.check for lesson in snapshot.lessons_of(record) if not lesson.refused]
    return [check for check in dict.fromkeys([record.decision.check, *own]) if check]


def _firings(
    snapshot: LibrarySnapshot, earlier: dict[Check, CheckResult | None], read_runs: RunReader
) -> dict[Check, list[Firing]]:
    """Find where each check fires, from its earlier result and from the runs that are newer."""
    sources = snapshot.sources
    tested_to = {check: result.version if result else -1 for check, result in earlier.items()}
    firings = {
        check: [
            firing
            for firing in (result.replay.firings if result else ())
            if firing.run in sources and sources[firing.run].since <= tested_to[check]
        ]
        for check, result in earlier.items()
    }
    if not earlier:
        return firings
    oldest = min(tested_to.values())
    unread = [id for id, source in sources.items() if source.since > oldest or not source.replayed]
    indexes = {
        since: CheckIndex(check for check, version in tested_to.items() if version < since)
        for since in {sources[id].since for id in unread}
    }
    for run in read_runs(unread):
        source = sources[run.id]
        sources[run.id] = replace(source, replayed=True, success=run.success)
        for check, firing in first_firings(indexes[source.since], run).items():
            firings[check].append(firing)
    return firings


class _Outcomes:
    """How the mined runs ended, which a check's firings are compared with."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._version = max((source.since for source in sources), default=0)
        self._by_environment: defaultdict[str, _OutcomeCounts] = defaultdict(Counter)
        self._passed_with: defaultdict[str, set[ScenarioKey]] = defaultdict(set)
        self._baselines: dict[frozenset[str], Baseline] = {}
        for source in sources:
            self._by_environment[source.environment][source.scenario_key, source.success] += 1
            for tool in (REPLY, *source.tools) if source.success else ():
                self._passed_with[short_name(tool)].add(source.scenario_key)

    def judge(self, check: Check, firings: Sequence[Firing], is_teachers: bool) -> CheckResult:
        """Compare the runs in which a check fires with the others of the same environments."""
        environments = frozenset(firing.scenario[0] for firing in firings)
        if environments not in self._baselines:
            counts = (self._by_environment[name] for name in environments)
            self._baselines[environments] = Baseline(sum(counts, Counter()))
        replay = self._baselines[environments].compare(sorted(firings, key=lambda f: f.run))
        verdict = replay.verdict(settings.TEACHER_CHECK_LIMITS if is_teachers else DEFAULT_LIMITS)
        if verdict == "contradicted" and all(f.call_failed for f in firings if f.success):
            verdict = "untested"  # Those runs passed after the mistake, and not because of it.
        elif is_teachers and verdict == "untested" and replay.counts()["failed"]:
            kept_by = self._passing_scenarios(check, environments)
            verdict = "holds" if kept_by >= settings.MIN_PASSING_SCENARIOS else verdict
        return CheckResult(check, replay, verdict, self._version)

    def _passing_scenarios(self, check: Check, environments: frozenset[str]) -> int:
        """Count the passing scenarios that came to a moment at which the check could have fired."""
        # A check on the reply is about the runs that use the tools in its tests.
        tools = set(check.before) - {REPLY} or check.tools or {REPLY}
        scenarios = {key for tool in tools for key in self._passed_with[short_name(tool)]}
        return sum(environment in environments for environment, _ in scenarios)
