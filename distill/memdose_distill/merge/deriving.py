"""Works each guideline out from the books. Nothing is counted up, so nothing is counted twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from memdose_distill.lesson import Checked, Lesson
from memdose_distill.merge.book import Book
from memdose_distill.merge.confidence import confidence, reach
from memdose_distill.merge.entry import Entry, Source
from memdose_distill.merge.staleness import ToolUse, contradicted
from memdose_distill.merge.standing import (
    Standing,
    projects_of,
    scenarios,
    sources_of,
    standings,
    vouched_for,
)
from memdose_distill.merge.wording import tools_of, wording_of
from memdose_dosing.digest import digest
from memdose_dosing.guideline import Guideline, Kind, Scope, Status

_SOURCE_TASKS = 8


def derive(book: Book) -> None:
    found = standings(book)
    use = ToolUse(book.sources.values())
    supersedes = defaultdict(list)
    by_rule = {entry.rule: id for id, entry in book.entries.items() if entry.rule}
    mined = Counter(
        (s.environment, s.project)
        for s in {(s.scenario_key, s.project): s for s in book.sources.values()}.values()
    )
    for id, entry in sorted(book.entries.items()):
        for lesson in found[id].lessons:
            if lesson.replaces and (old := by_rule.get(digest(lesson.origin, lesson.replaces))):
                supersedes[id].append(old)
        for winner in {*found[id].beaten_by, entry.decision.lost_to, entry.merged_into} - {""}:
            supersedes[winner].append(id)
    for id, entry in book.entries.items():
        guideline = _guideline(book, entry, found[id], use, tuple(supersedes.get(id, ())))
        # A released guideline keeps its place in the core until its evidence changes.
        was = entry.guideline
        if not (
            was
            and was.reach is None
            and was.support == guideline.support
            and not checked(found[id].backing)
        ):
            guideline = replace(guideline, reach=_reach(guideline, found[id], mined))
        if guideline != entry.guideline:
            book.entries[id] = replace(entry, guideline=guideline)


def is_imported(lessons: Iterable[Lesson]) -> bool:
    return any(lesson.is_imported for lesson in lessons)


def checked(lessons: Iterable[Lesson]) -> Checked | None:
    return next((lesson.checked for lesson in lessons if lesson.checked), None)


def _reach(
    guideline: Guideline, standing: Standing, mined: Counter[tuple[str, str]]
) -> float | None:
    """Among the scenarios of the environments, and the projects, that it is for."""
    environments, projects = {s.environment for s in standing.backers}, guideline.scope.projects
    total = sum(
        count
        for (environment, project), count in mined.items()
        if environment in environments and (project in projects or not projects)
    )
    return reach(guideline.support, max(total, guideline.support))


def _outdated(lessons: Sequence[Lesson]) -> str:
    """Why the file that it was taken from no longer says so, if nothing else speaks for it."""
    reasons = [str(lesson.imported.get("stale", "")) for lesson in lessons]
    return reasons[0] if reasons and all(reasons) else ""


def _guideline(
    book: Book, entry: Entry, standing: Standing, use: ToolUse, supersedes: tuple[str, ...]
) -> Guideline:
    lessons = standing.lessons or book.lessons_of(entry)
    wording, tools, decision = wording_of(book, entry), tools_of(book, entry), entry.decision
    objectors = sources_of(book, standing.objections)
    against = scenarios(objectors)
    withdrawn = standing.superseded or _outdated(lessons)
    # A guideline without evidence of its own still knows whose runs its words came from.
    teachers = standing.backers or sources_of(book, (c for x in lessons for c in x.citations))
    requests = tuple(dict.fromkeys(text for x in standing.backing for text in x.requests))
    return Guideline(
        id=entry.id,
        text=wording.text,
        when=wording.when,
        kind=_kind(lessons),
        status=_status(entry, standing),
        confidence=confidence(
            standing.support,
            against,
            is_imported(standing.lessons),
            None if decision.edit else checked(standing.backing),
        ),
        support=standing.support,
        against=against,
        tools=tools,
        errors=tuple(sorted({error for lesson in lessons for error in lesson.errors})),
        by_request=bool(lessons) and all(lesson.by_request for lesson in lessons),
        cues=lessons[0].cues if lessons else (),
        about_arguments=any(lesson.about_arguments for lesson in lessons),
        source_tasks=requests[:_SOURCE_TASKS] or _source_tasks(standing.backers),
        scope=_scope(teachers, lessons),
        origins=tuple(sorted({lesson.origin for lesson in lessons})),
        pinned=decision.pinned,
        edited=decision.edit is not None,
        private=decision.private,
        stale=withdrawn or contradicted(standing, objectors) or use.abandoned(tools, standing),
        withheld_from=decision.withheld_from,
        supersedes=supersedes,
        conflicts=tuple(standing.conflicts),
        since=entry.guideline.since if entry.guideline else book.version + 1,
    )


def _kind(lessons: Sequence[Lesson]) -> Kind:
    """Advice that prevents an error must not wait for it, though it joined the error's cure."""
    kinds = [
        lesson.kind for lesson in lessons if lesson.kind != "recovery" or not lessons[0].errors
    ]
    return kinds[0] if kinds else "recovery" if lessons else "strategy"


def _status(entry: Entry, standing: Standing) -> Status:
    if entry.decision.retired:
        return "retired"
    if standing.gone or standing.beaten_by:
        return "superseded"
    if standing.held or (standing.disputed_by and not vouched_for(entry)):
        return "candidate"
    return "validated" if entry.decision.validated_for else "active"


def _scope(sources: Sequence[Source], lessons: Sequence[Lesson]) -> Scope:
    """A guideline imported from one of our packs keeps the scope that it had there."""
    carried = [s for lesson in lessons if isinstance(s := lesson.imported.get("scope"), dict)]

    def names(field: str, own: set[str]) -> tuple[str, ...]:
        return tuple(sorted(own.union(*(scope.get(field, ()) for scope in carried)) - {""}))

    return Scope(
        names("agents", {source.agent for source in sources}),
        names("environments", {source.environment for source in sources}),
        names("models", {source.model for source in sources}),
        tuple(sorted(projects_of(lessons))),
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
        if len(chosen) == _SOURCE_TASKS:
            break
    return tuple(chosen)
