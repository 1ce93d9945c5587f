"""Why a guideline is there: its lessons, the steps that they cite, and its history."""

from collections.abc import Container, Iterable, Mapping, Set
from dataclasses import dataclass
from itertools import zip_longest

from memdose_distill.library import versions
from memdose_distill.library.runs import unmined_ids
from memdose_distill.library.store import Store, resolve_id
from memdose_distill.merge.derive import checked, is_imported
from memdose_distill.merge.records import CheckResult, GuidelineRecord, LibrarySnapshot
from memdose_distill.merge.support import Support, explain_confidence, support_by_id
from memdose_distill.records import Citation, Lesson, Step
from memdose_distill.replay import Firing, Replay, replay
from memdose_dosing.checks import Check
from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline
from memdose_dosing.storage import to_json

_RUNS_IN_REVIEW = 2
"""Runs quoted on each side of a guideline under review, so that it fits on one screen."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CitedRun:
    """A run, with only the steps that are cited."""

    run: str
    task_id: str
    scenario: str
    task: str
    model: str
    success: bool | None
    estimate: bool | None = None
    """What `judge` takes the outcome to be, if it is not known."""
    source: str
    steps: dict[int, Step]
    """By position in the run, from 0."""


@dataclass(frozen=True, slots=True)
class Event:
    """One change in a guideline's history."""

    version: int
    time: str
    cause: str
    change: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """All that `memdose why` shows of a guideline."""

    guideline: Guideline
    standing: str
    """Why it has its status, where that needs saying."""
    confidence: str
    """How its confidence was calculated."""
    lessons: tuple[Lesson, ...]
    runs_for: int
    runs_against: int
    evidence: tuple[CitedRun, ...]
    counter_evidence: tuple[CitedRun, ...]
    supersedes: tuple[Guideline, ...]
    conflicts: tuple[Guideline, ...]
    history: tuple[Event, ...]
    """Oldest first."""
    tested: bool
    """It was tested against the log: as a mined rule, or by replaying its check."""
    replay: CheckResult | None
    """Its check, replayed over the mined runs. The check is not always delivered."""
    firings: tuple[CitedRun, ...]
    """Runs in which the check fires, each with that step. Every outcome is among the first."""


@dataclass(frozen=True, slots=True)
class ListedGuideline:
    """All that `memdose list` shows of a guideline. The fields are those of `Explanation`."""

    guideline: Guideline
    tested: bool
    replay: CheckResult | None


def explain(store: Store, id: str, limit: int | None = 5) -> Explanation:
    """Explain a guideline.

    Args:
        id: Its id, or the start of it.
        limit: The most runs to quote for it, and against it. Different scenarios come first.
    """
    with store.database.reading() as connection:
        snapshot, ever = store.snapshot(), versions.last_versions(connection)
        known = (
            snapshot.entries if any(other.startswith(id) for other in snapshot.entries) else ever
        )
        id = resolve_id(id, known)
        if id not in snapshot.entries:
            last = ever[id]
            raise InputError(f"{id} was last in version {last}. See `memdose list --at {last}`.")
        return _explain(store, snapshot, support_by_id(snapshot), id, limit)


def to_review(
    store: Store, skip: Container[str] = (), most: int | None = None
) -> list[Explanation]:
    """List the guidelines that wait for review, the best supported first.

    Guidelines that conflict come next to each other.

    Args:
        skip: Ids to leave out.
        most: The most to return.
    """
    with store.database.reading():
        snapshot = store.snapshot()
        supports = support_by_id(snapshot)
        chosen = [id for id in _queue(supports) if id not in skip][:most]
        return [_explain(store, snapshot, supports, id, _RUNS_IN_REVIEW) for id in chosen]


def review_queue(store: Store) -> list[str]:
    """List the ids of the guidelines that `to_review` would give, in its order."""
    return _queue(support_by_id(store.snapshot()))


def _queue(supports: dict[str, Support]) -> list[str]:
    queue: dict[str, None] = {}
    for id in sorted(supports, key=lambda id: (-supports[id].support, id)):
        if supports[id].awaits_review:
            queue.update(dict.fromkeys([id, *supports[id].disputed_by]))
    return list(queue)


def _explain(
    store: Store,
    snapshot: LibrarySnapshot,
    supports: dict[str, Support],
    id: str,
    limit: int | None,
) -> Explanation:
    entry, standing = snapshot.entries[id], supports[id]
    guideline = entry.guideline
    assert guideline
    lessons = snapshot.lessons_of(entry)
    backing = [c for lesson in standing.backing or lessons for c in lesson.citations]
    backing += entry.decision.citations
    return Explanation(
        guideline=guideline,
        standing=_status_reason(entry, standing),
        confidence=explain_confidence(
            guideline.support,
            guideline.against,
            is_imported(standing.lessons),
            None if guideline.edited else checked(standing.backing),
            standing.estimated,
        ),
        lessons=tuple(lessons),
        runs_for=len({citation.run for citation in backing}),
        runs_against=len({citation.run for citation in standing.objections}),
        evidence=_quote(store, snapshot, backing, limit),
        counter_evidence=_quote(store, snapshot, standing.objections, limit),
        supersedes=_guidelines(snapshot, guideline.supersedes),
        conflicts=_guidelines(snapshot, guideline.conflicts),
        history=_history(store, id),
        tested=standing.tested,
        replay=standing.replay,
        firings=quote_firings(
            store, standing.replay.replay.firings if standing.replay else (), limit
        ),
    )


def _status_reason(entry: GuidelineRecord, standing: Support) -> str:
    decision = entry.decision
    if decision.retired:
        return "a person retired it"
    if entry.merged_into:
        return f"it was merged into {entry.merged_into}"
    if decision.lost_to:
        return f"a person preferred {decision.lost_to}"
    if standing.beaten_by:
        return f"the evidence for {', '.join(standing.beaten_by)} is clearly stronger"
    if standing.gone:
        return standing.superseded
    if standing.held:
        return f"it was refused: {standing.held}" if standing.refused else standing.held
    if standing.disputed_by:
        return f"it conflicts with {', '.join(standing.disputed_by)}"
    if decision.validated_for:
        return f"a gain was measured for {', '.join(decision.validated_for)}"
    return ""


def _guidelines(snapshot: LibrarySnapshot, ids: Iterable[str]) -> tuple[Guideline, ...]:
    return tuple(guideline for id in ids if (guideline := snapshot.entries[id].guideline))


def _quote(
    store: Store, snapshot: LibrarySnapshot, citations: Iterable[Citation], limit: int | None
) -> tuple[CitedRun, ...]:
    steps: dict[str, set[int]] = {}
    for citation in sorted(citations):
        steps.setdefault(citation.run, set()).update(citation.steps)
    mined = [id for id in steps if id in snapshot.sources]
    firsts = {snapshot.sources[id].scenario_key: id for id in reversed(mined)}
    # A person may cite a run that is not mined yet.
    chosen = list(dict.fromkeys([*sorted(firsts.values()), *mined, *steps]))[:limit]
    return _cited_runs(store, {id: steps[id] for id in chosen})


def quote_firings(
    store: Store, firings: Iterable[Firing], limit: int | None
) -> tuple[CitedRun, ...]:
    """Quote the steps at which a check fires: a failed, a passed and an unknown run in turn."""
    firings = tuple(firings)
    by_outcome = ([f for f in firings if f.success is outcome] for outcome in (False, True, None))
    mixed = [firing for group in zip_longest(*by_outcome) for firing in group if firing]
    return _cited_runs(store, {firing.run: {firing.step} for firing in mixed[:limit]})


def replay_unmined(store: Store, check: Check) -> Replay:
    """Replay a check over the runs that are stored and not yet mined, which `explain` omits."""
    unmined = unmined_ids(store.database) & store.minable().keys()
    new = unmined - store.snapshot().sources.keys() if unmined else unmined
    return replay([check], store.runs(sorted(new)))[check]


def list_guidelines(store: Store, version: int | None = None) -> list[ListedGuideline]:
    """List a version's guidelines of every status with their replays, the most confident first."""
    snapshot = store.snapshot(version, sources=False)
    supports = support_by_id(snapshot)
    listed = [
        ListedGuideline(entry.guideline, supports[id].tested, supports[id].replay)
        for id, entry in snapshot.entries.items()
        if entry.guideline
    ]
    return sorted(listed, key=lambda each: (-each.guideline.confidence, each.guideline.id))


def _cited_runs(store: Store, steps: Mapping[str, Set[int]]) -> tuple[CitedRun, ...]:
    return tuple(
        CitedRun(
            run=run.id,
            task_id=run.task_id,
            scenario=run.scenario,
            task=run.task,
            model=run.model,
            success=run.success,
            estimate=run.estimate,
            source=run.source,
            steps={at: run.steps[at] for at in sorted(steps[run.id]) if 0 <= at < len(run.steps)},
        )
        for run in store.runs(steps)
    )


def _history(store: Store, id: str) -> tuple[Event, ...]:
    with store.database.reading() as connection:
        rows = versions.guideline_history(connection, id)
    events = []
    before, ended = None, None
    for began, until, entry in rows:
        after = entry.guideline
        assert after
        if change := _change(before, after) if before and ended == began.version else "added":
            events.append(Event(began.version, began.time, began.cause, change))
        before, ended = after, until
    return tuple(events)


def _change(before: Guideline, after: Guideline) -> str:
    old, new = to_json(before), to_json(after)
    return ", ".join(
        _field_change(name, old[name], new[name])
        for name in new
        if old[name] != new[name] and name not in ("source_tasks", "reach")
    )


def _field_change(name: str, old: object, new: object) -> str:
    if isinstance(new, bool):
        return name if new else f"no longer {name}"
    if name in ("text", "when"):
        return f"{name} was {old!r}"
    if name in ("status", "kind", "support", "against"):
        return f"{name} {old} -> {new}"
    return f"{name} {old:.2f} -> {new:.2f}" if name == "confidence" else f"{name} changed"
