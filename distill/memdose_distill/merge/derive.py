"""Works out each guideline from its record. Nothing is accumulated, so nothing counts twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from memdose_distill.merge import settings
from memdose_distill.merge.merge_text import tools_of, wording_of
from memdose_distill.merge.records import GuidelineRecord, LibrarySnapshot, Source
from memdose_distill.merge.support import (
    Support,
    ToolUse,
    confidence,
    count_scenarios,
    is_protected,
    later_objections,
    projects_of,
    sources_of,
    support_by_id,
)
from memdose_distill.records import Checked, Lesson
from memdose_dosing.records import Guideline, Kind, Scope, Status
from memdose_dosing.storage import digest


def derive(snapshot: LibrarySnapshot) -> None:
    """Set `guideline` on every record of the snapshot."""
    found = support_by_id(snapshot)
    use = ToolUse(snapshot.sources.values())
    supersedes = defaultdict(list)
    by_rule = {record.rule: id for id, record in snapshot.entries.items() if record.rule}
    mined = Counter(
        (s.environment, s.project)
        for s in {(s.scenario_key, s.project): s for s in snapshot.sources.values()}.values()
    )
    for id, record in sorted(snapshot.entries.items()):
        for lesson in found[id].lessons:
            if lesson.replaces and (old := by_rule.get(digest(lesson.origin, lesson.replaces))):
                supersedes[id].append(old)
        for winner in {*found[id].beaten_by, record.decision.lost_to, record.merged_into} - {""}:
            supersedes[winner].append(id)
    for id, record in snapshot.entries.items():
        guideline = _guideline(snapshot, record, found[id], use, tuple(supersedes.get(id, ())))
        # A released guideline keeps its place in the core until its evidence changes.
        was = record.guideline
        if not (
            was
            and was.reach is None
            and was.support == guideline.support
            and not checked(found[id].backing)
        ):
            guideline = replace(guideline, reach=_reach(guideline, found[id], mined))
        if guideline != record.guideline:
            snapshot.entries[id] = replace(record, guideline=guideline)


def is_imported(lessons: Iterable[Lesson]) -> bool:
    """Whether one of the lessons came from another tool's file."""
    return any(lesson.is_imported for lesson in lessons)


def checked(lessons: Iterable[Lesson]) -> Checked | None:
    """Find how the rule among these lessons did on the log, if there is one."""
    return next((lesson.checked for lesson in lessons if lesson.checked), None)


def _reach(
    guideline: Guideline, evidence: Support, mined: Counter[tuple[str, str]]
) -> float | None:
    """Estimate the share of new scenarios that need it, in its own environments and projects."""
    environments, projects = {s.environment for s in evidence.backers}, guideline.scope.projects
    total = sum(
        count
        for (environment, project), count in mined.items()
        if environment in environments and (project in projects or not projects)
    )
    if not (support := guideline.support):
        return None
    return float(f"{(support - settings.REACH_DISCOUNT) / max(total, support):.3g}")


def _outdated(lessons: Sequence[Lesson]) -> str:
    """Why the file that it was taken from no longer says so, if nothing else speaks for it."""
    reasons = [str(lesson.imported.get("stale", "")) for lesson in lessons]
    return reasons[0] if reasons and all(reasons) else ""


def _guideline(
    snapshot: LibrarySnapshot,
    record: GuidelineRecord,
    evidence: Support,
    use: ToolUse,
    supersedes: tuple[str, ...],
) -> Guideline:
    lessons = evidence.lessons or snapshot.lessons_of(record)
    wording, tools, decision = (
        wording_of(snapshot, record),
        tools_of(snapshot, record),
        record.decision,
    )
    objectors = sources_of(snapshot, evidence.objections)
    against = count_scenarios(objectors)
    withdrawn = evidence.superseded or _outdated(lessons)
    # A guideline without evidence of its own still knows whose runs its words came from.
    teachers = evidence.backers or sources_of(snapshot, (c for x in lessons for c in x.citations))
    requests = tuple(dict.fromkeys(text for x in evidence.backing for text in x.requests))
    most_tasks = None if _kind(lessons) == "example" else settings.MAX_SOURCE_TASKS
    return Guideline(
        id=record.id,
        text=wording.text,
        when=wording.when,
        kind=_kind(lessons),
        status=_status(record, evidence),
        confidence=confidence(
            evidence.support,
            against,
            is_imported(evidence.lessons),
            None if decision.edit else checked(evidence.backing),
            evidence.estimated,
        ),
        support=evidence.support,
        against=against,
        tools=tools,
        check=evidence.check,
        errors=tuple(sorted({error for lesson in lessons for error in lesson.errors})),
        by_request=bool(lessons) and all(lesson.by_request for lesson in lessons),
        cues=lessons[0].cues if lessons else (),
        about_arguments=any(lesson.about_arguments for lesson in lessons),
        source_tasks=requests[:most_tasks] or _source_tasks(evidence.backers),
        scope=_scope(teachers, lessons, decision.projects),
        origins=tuple(sorted({lesson.origin for lesson in lessons})),
        pinned=decision.pinned,
        edited=decision.edit is not None,
        private=decision.private,
        stale=withdrawn or later_objections(evidence, objectors) or use.abandoned(tools, evidence),
        withheld_from=decision.withheld_from,
        supersedes=supersedes,
        conflicts=tuple(evidence.conflicts),
        since=record.guideline.since if record.guideline else snapshot.version + 1,
    )


def _kind(lessons: Sequence[Lesson]) -> Kind:
    """Advice that prevents an error must not wait for it, though it joined the error's fix."""
    kinds = [
        lesson.kind for lesson in lessons if lesson.kind != "recovery" or not lessons[0].errors
    ]
    return kinds[0] if kinds else "recovery" if lessons else "strategy"


def _status(record: GuidelineRecord, evidence: Support) -> Status:
    if record.decision.retired:
        return "retired"
    if evidence.gone or evidence.beaten_by:
        return "superseded"
    if evidence.held or (evidence.disputed_by and not is_protected(record)):
        return "candidate"
    return "validated" if record.decision.validated_for else "active"


def _scope(sources: Sequence[Source], lessons: Sequence[Lesson], cited: Sequence[str]) -> Scope:
    """A guideline imported from one of our packs keeps the scope that it had there."""
    carried = [s for lesson in lessons if isinstance(s := lesson.imported.get("scope"), dict)]

    def names(field: str, own: set[str]) -> tuple[str, ...]:
        return tuple(sorted(own.union(*(scope.get(field, ()) for scope in carried)) - {""}))

    return Scope(
        names("agents", {source.agent for source in sources}),
        names("environments", {source.environment for source in sources}),
        names("models", {source.model for source in sources}),
        tuple(sorted(projects_of(lessons, cited))),
    )


def _source_tasks(sources: Sequence[Source]) -> tuple[str, ...]:
    """One wording from each scenario before a second from any."""
    wordings = defaultdict(set)
    for source in sources:
        if source.task.strip():
            wordings[source.scenario_key].add(source.task)
    # In the order of their hashes, since names that sort together are often alike.
    rounds = zip_longest(*(sorted(wordings[key]) for key in sorted(wordings, key=digest)))
    chosen: dict[str, None] = {}
    for task in filter(None, chain.from_iterable(rounds)):
        chosen[task] = None
        if len(chosen) == settings.MAX_SOURCE_TASKS:
            break
    return tuple(chosen)
