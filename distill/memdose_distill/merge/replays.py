"""Tests each guideline's checks against the mined runs, and keeps the results up to date."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from memdose_distill.merge import settings
from memdose_distill.merge.records import CheckResult, GuidelineRecord, LibrarySnapshot, Source
from memdose_distill.records import Run
from memdose_distill.replay import Firing, ScenarioKey, Verdict, first_firings, summarise
from memdose_dosing.checks import REPLY, Check, CheckIndex, short_name

RunReader = Callable[[Sequence[str]], Iterable[Run]]
"""Reads stored runs by their ids, as `Store.runs` does."""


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
    results = dict(_judge_firings(firings, list(snapshot.sources.values()))) if wanted else {}
    for id, own in checks.items():
        if (replays := tuple(results[check] for check in own)) != records[id].replays:
            records[id] = replace(records[id], replays=replays)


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


def _judge_firings(
    firings: dict[Check, list[Firing]], sources: Sequence[Source]
) -> Iterable[tuple[Check, CheckResult]]:
    """Compare the runs in which each check fires with the other runs of the same environments."""
    outcomes: defaultdict[str, Counter[tuple[ScenarioKey, bool | None]]] = defaultdict(Counter)
    passed_with: defaultdict[str, set[ScenarioKey]] = defaultdict(set)
    for source in sources:
        outcomes[source.environment][source.scenario_key, source.success] += 1
        for tool in (REPLY, *source.tools) if source.success else ():
            passed_with[short_name(tool)].add(source.scenario_key)
    version = max((source.since for source in sources), default=0)
    for check, found in firings.items():
        environments = {firing.scenario[0] for firing in found}
        compared = sum(
            (outcomes[name] for name in environments), Counter[tuple[ScenarioKey, bool | None]]()
        )
        replay = summarise(sorted(found, key=lambda firing: firing.run), compared)
        # A check on the reply is about the runs that use the tools in its tests.
        tools = set(check.before) - {REPLY} or check.tools or {REPLY}
        could_fire = {key for tool in tools for key in passed_with[short_name(tool)]}
        kept_by = sum(environment in environments for environment, _ in could_fire)

        verdict: Verdict = replay.verdict()
        passes = [firing for firing in found if firing.success]
        if verdict == "contradicted" and all(firing.call_failed for firing in passes):
            verdict = "untested"  # Those runs passed after the mistake, and not because of it.
        if not passes and replay.counts()["failed"] and kept_by >= settings.MIN_PASSING_SCENARIOS:
            verdict = "holds"
        precise = not passes or replay.verdict(settings.TEACHER_CHECK_LIMITS) == "holds"
        yield check, CheckResult(check, replay, verdict, verdict == "holds" and precise, version)
