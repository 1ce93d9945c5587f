"""The evidence for and against each guideline: its support, conflicts, confidence and staleness.

All of it is counted in distinct scenarios. No model's opinion is part of any number here.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from memdose_distill.merge import settings
from memdose_distill.merge.compare import conflict
from memdose_distill.merge.merge_text import (
    doubted_lessons,
    parse_guideline,
    parse_lesson,
    usable_lessons,
)
from memdose_distill.merge.records import (
    CheckResult,
    GuidelineRecord,
    LibrarySnapshot,
    Source,
    doubt_id,
    is_from_teacher,
)
from memdose_distill.records import Checked, Citation, Lesson
from memdose_distill.replay import ESTIMATE_WEIGHT
from memdose_dosing.checks import Check


@dataclass(slots=True)
class Support:
    """What speaks for and against one guideline, and what keeps it from being delivered."""

    lessons: list[Lesson]
    """Its usable lessons."""
    backing: list[Lesson]
    """Those of them that agree with its words."""
    objections: list[Citation]
    """The runs that speak against it."""
    backers: list[Source]
    """The runs that speak for it."""
    support: int
    """The number of scenarios among those runs."""
    estimated: int = 0
    """Of those scenarios, how many speak for it only through an estimated outcome."""
    held: str = ""
    """Why it is not delivered, apart from conflicts."""
    refused: bool = False
    """Grounding refused it, or the log contradicts it, so nobody is asked to review it."""
    superseded: str = ""
    """Why the runs no longer support it."""
    gone: bool = False
    """It is retired, or superseded for another reason than a conflict's evidence."""
    conflicts: list[str] = field(default_factory=list)
    disputed_by: list[str] = field(default_factory=list)
    """The conflicts that nothing has settled."""
    beaten_by: list[str] = field(default_factory=list)
    """The conflicts that the evidence settled against it."""
    replay: CheckResult | None = None
    """What the runs say about its check. Of several checks, this is the best."""
    check: Check | None = None
    """The check that is delivered with it."""
    projects: set[str] = field(default_factory=set)
    """Where it holds. Empty for anywhere."""

    @property
    def tested(self) -> bool:
        """Whether it was tested against the log: as a mined rule, or by replaying its check."""
        is_rule = any(lesson.rule and not lesson.verbatim for lesson in self.backing)
        return is_rule or bool(self.replay and self.replay.verdict != "untested")

    @property
    def awaits_review(self) -> bool:
        """Whether a person has something to decide."""
        return bool(self.disputed_by or (self.held and not (self.gone or self.refused)))


def support_by_id(snapshot: LibrarySnapshot) -> dict[str, Support]:
    """Weigh the evidence for every guideline, and settle the conflicts that it decides."""
    records = snapshot.entries
    found = {id: _own_support(snapshot, record) for id, record in records.items()}
    open_conflicts = {id: _weigh_conflicts(snapshot, id, found) for id in found}
    for id, rivals in open_conflicts.items():
        if not found[id].beaten_by:
            found[id].disputed_by = [
                rival
                for rival in rivals
                if not found[rival].beaten_by and _last_said(found[rival]) >= _last_said(found[id])
            ]
    return found


def count_scenarios(sources: Iterable[Source]) -> int:
    """Count the distinct scenarios among runs."""
    return len({source.scenario_key for source in sources})


def sources_of(snapshot: LibrarySnapshot, citations: Iterable[Citation]) -> list[Source]:
    """Look up the cited runs that are still mined, each once."""
    ids = sorted({citation.run for citation in citations})
    return [snapshot.sources[id] for id in ids if id in snapshot.sources]


def projects_of(lessons: Iterable[Lesson], cited: Sequence[str]) -> set[str]:
    """Collect the projects where a guideline holds. The set is empty if it holds anywhere.

    Args:
        lessons: Its lessons. If one of them holds anywhere, so does the guideline.
        cited: The projects of the runs that were cited when it was added.
    """
    found = [
        lesson.projects
        or (isinstance(scope := lesson.imported.get("scope"), dict) and scope.get("projects"))
        for lesson in lessons
    ]
    return set(cited).union(*(each or () for each in found)) if all(found) else set()


def is_protected(record: GuidelineRecord) -> bool:
    """Whether a person or a measurement chose it, so that no conflict stops its delivery."""
    decision = record.decision
    return bool(decision.pinned or decision.edit or decision.validated_for)


def is_contradicted(snapshot: LibrarySnapshot, record: GuidelineRecord) -> bool:
    """Whether only a teacher says it, and passing runs break its check."""
    if not record.replays:
        return False
    lessons = usable_lessons(snapshot, record)
    result = _best_replay(record, lessons)
    return _is_teachers(lessons) and result is not None and result.verdict == "contradicted"


def _is_teachers(lessons: Sequence[Lesson]) -> bool:
    return bool(lessons) and all(map(is_from_teacher, lessons))


def _best_replay(record: GuidelineRecord, lessons: Sequence[Lesson]) -> CheckResult | None:
    """Choose a person's check, or else the best one. One that says nothing comes last."""

    def rank(result: CheckResult) -> tuple[object, ...]:
        return (
            _can_hold_calls(result, lessons),
            result.verdict == "holds",
            result.verdict == "contradicted",
            len(result.confirming) - len(result.contradicting),
            result.check.source,
        )

    checks = {record.decision.check} if record.decision.check else {x.check for x in lessons}
    return max((r for r in record.replays if r.check in checks), key=rank, default=None)


def _can_hold_calls(result: CheckResult, lessons: Sequence[Lesson]) -> bool:
    """A teacher's check needs the log's support. Another's only must not be contradicted."""
    return any(
        result.verdict == "holds"
        if is_from_teacher(x)
        else x.verbatim or result.verdict != "contradicted"
        for x in lessons
        if x.check == result.check
    )


def _delivered_check(
    record: GuidelineRecord, lessons: Sequence[Lesson], result: CheckResult | None
) -> Check | None:
    if record.decision.check:
        return record.decision.check
    if result:
        return result.check if _can_hold_calls(result, lessons) else None
    return next((x.check for x in lessons if x.check and not is_from_teacher(x)), None)


def _hold_unproven(record: GuidelineRecord, found: Support) -> None:
    """Hold back a teacher's guideline until the log or a person supports it."""
    approved = any(doubt_id(lesson) in record.decision.approved for lesson in found.lessons)
    if approved or is_protected(record) or not _is_teachers(found.lessons):
        return
    if found.replay and found.replay.verdict == "contradicted":
        passed = len(found.replay.contradicting)
        found.held = (
            f"{passed} passing run{'s do' if passed > 1 else ' does'} what it warns against"
        )
        found.refused = True
    elif not found.tested and found.support < settings.MIN_UNTESTED_SCENARIOS:
        found.held = found.held or "it is untested, and only one scenario taught it"


def _count_estimated(snapshot: LibrarySnapshot, record: GuidelineRecord, found: Support) -> int:
    """Count the supporting scenarios that show nothing but an estimated outcome.

    Only a mined rule and a replay read estimates. A failed call is evidence without one, and so is
    breaking a rule that an error states.
    """
    if not any(source.estimated for source in found.backers):
        return 0
    independent = [
        c
        for lesson in found.backing
        if not lesson.checked or lesson.checked.stated
        for c in lesson.citations
    ]
    cited = [c for lesson in found.backing for c in lesson.citations]
    cited += found.replay.confirming if found.replay else []
    failed_calls = (
        citation
        for citation in cited
        if (source := snapshot.sources.get(citation.run))
        and not set(source.failed_calls).isdisjoint(citation.steps)
    )
    firm = sources_of(snapshot, [*record.decision.citations, *independent, *failed_calls])
    firm += (source for source in found.backers if not source.estimated)
    return len({s.scenario_key for s in found.backers} - {s.scenario_key for s in firm})


def _hold_estimated(record: GuidelineRecord, found: Support) -> None:
    """Hold back a guideline that nothing but a few estimated outcomes speaks for."""
    approved = any(doubt_id(lesson) in record.decision.approved for lesson in found.lessons)
    is_weak = 0 < found.estimated == found.support < settings.MIN_ESTIMATED_SCENARIOS
    if is_weak and not (approved or is_protected(record)):
        found.held = found.held or "it rests on estimated outcomes: label the runs that it cites"


def _own_support(snapshot: LibrarySnapshot, record: GuidelineRecord) -> Support:
    """Weigh a guideline's evidence without its conflicts."""
    decision = record.decision
    lessons, doubted = usable_lessons(snapshot, record), doubted_lessons(snapshot, record)
    agreeing, opposed = lessons, []
    if decision.edit:  # Runs that taught the opposite of a person's words do not support them.
        edited = parse_guideline(snapshot, record)
        opposed = [lesson for lesson in lessons if conflict(edited, parse_lesson(lesson))]
        agreeing = [lesson for lesson in lessons if lesson not in opposed]
    citations = [*decision.citations, *(c for lesson in agreeing for c in lesson.citations)]
    objections = [c for lesson in agreeing for c in lesson.against]
    objections += [c for lesson in opposed for c in lesson.citations]
    result = _best_replay(record, agreeing)
    if result and (decision.check or _is_teachers(agreeing)):  # A miner cites its own rule's runs.
        citations += result.confirming if result.verdict == "holds" else []
        objections += result.contradicting
    backers = sources_of(snapshot, citations)
    found = Support(lessons, agreeing, objections, backers, count_scenarios(backers), replay=result)
    found.projects = projects_of(lessons, decision.projects)
    found.check = _delivered_check(record, agreeing, result)
    if not lessons and not decision.edit:
        found.gone = record.withdrawn and not decision.pinned
        if doubted:
            found.held = doubted[0].doubt
        elif not record.withdrawn:
            found.held = next((lesson.refused for lesson in snapshot.lessons_of(record)), "")
            found.refused = True
    elif record.resembles:
        found.held = f"it may be {record.resembles}, which is retired or private, in other words"
    found.estimated = _count_estimated(snapshot, record, found)
    _hold_unproven(record, found)
    _hold_estimated(record, found)
    reasons = [lesson.superseded for lesson in lessons or doubted if lesson.superseded]
    if record.withdrawn or reasons:
        found.superseded = "later runs no longer bear it out" if record.withdrawn else reasons[0]
    found.gone |= bool(reasons) and not (decision.pinned or decision.edit)
    found.gone |= decision.retired or bool(decision.lost_to or record.merged_into)
    return found


# Conflicts


def _weigh_conflicts(snapshot: LibrarySnapshot, id: str, found: dict[str, Support]) -> list[str]:
    """Add a guideline's conflicts to its support. Return those that compete for delivery."""
    record, own = snapshot.entries[id], found[id]
    competing = []
    for rival in record.rivals:
        other, other_record = found[rival], snapshot.entries[rival]
        retired = record.decision.retired or other_record.decision.retired
        if retired or rival in record.decision.tolerates:
            continue
        own.conflicts.append(rival)
        if own.gone or own.held or other.gone or other.held or _in_different_places(own, other):
            continue
        # Where one side is a teacher's, a test against the log counts for more than any support.
        log_decides = _is_teachers(own.lessons) or _is_teachers(other.lessons)
        if log_decides and own.tested and not (is_protected(other_record) or _last_said(other)):
            continue
        competing.append(rival)
        own.objections += [c for lesson in other.backing for c in lesson.citations]
        loses = (log_decides and other.tested) or _is_clearly_stronger(other, own)
        if loses and not (is_protected(record) or _last_said(own)):
            own.beaten_by.append(rival)
    return competing


def _is_clearly_stronger(one: Support, other: Support) -> bool:
    return one.support >= settings.MIN_WINNING_RATIO * max(other.support, 1)


def _last_said(found: Support) -> int:
    """The version that last heard it from a person, or 0. Their latest word wins a dispute."""
    said = any(lesson.verbatim for lesson in found.backing)
    return max((source.since for source in found.backers), default=0) if said else 0


def _in_different_places(a: Support, b: Support) -> bool:
    """What holds in one environment or project is no evidence against what holds in another."""
    here, there = a.projects, b.projects
    if here and there and here.isdisjoint(there):
        return True
    ours, theirs = ({source.environment for source in side.backers} for side in (a, b))
    return bool(ours and theirs) and "" not in ours | theirs and ours.isdisjoint(theirs)


# Confidence


def confidence(
    support: int,
    against: int,
    imported: bool = False,
    checked: Checked | None = None,
    estimated: int = 0,
) -> float:
    """Score from 0 to 1 how well the runs support a guideline.

    Args:
        support: The scenarios that speak for it.
        against: The scenarios that speak against it.
        imported: It came from another tool's file.
        checked: How its rule did on the log, if it has one.
        estimated: Of `support`, the scenarios that have only an estimated outcome to show.
    """
    if imported and not support:
        return round(settings.IMPORT_WEIGHT / (against + settings.PRIOR_AGAINST), 4)
    weight = sum(_weights_in_favor(support, checked, estimated).values())
    return round(weight / (weight + against + settings.PRIOR_AGAINST), 4)


def explain_confidence(
    support: int,
    against: int,
    imported: bool = False,
    checked: Checked | None = None,
    estimated: int = 0,
) -> str:
    """Write out the sum that `confidence` works out from the same arguments."""
    result, prior = (
        f"{confidence(support, against, imported, checked, estimated):.2f}",
        settings.PRIOR_AGAINST,
    )
    if imported and not support:
        return (
            f"{settings.IMPORT_WEIGHT} / ({against} against + {prior}) = {result}: imported, and "
            "none of this library's runs speak for it"
        )
    parts = _weights_in_favor(support, checked, estimated)
    weight = sum(parts.values())
    detail = "; ".join(f"{number:g} {what}" for what, number in parts.items() if number)
    return (
        f"{weight:g} for / ({weight:g} for + {against} against + {prior} for caution) = {result}"
        + (f". For: {detail}" if weight != support or estimated else ", counted in scenarios")
    )


def _weights_in_favor(support: int, checked: Checked | None, estimated: int) -> dict[str, float]:
    """Runs that obeyed a rule and worked cannot prove it, so they at most double the weight."""
    weights = {
        "in support": support - estimated,
        f"for {estimated} with only an estimated outcome": ESTIMATE_WEIGHT * estimated,
    }
    if not checked or not support:
        return weights
    broke_failed = max(checked.broke_failed - (1 - ESTIMATE_WEIGHT) * estimated, 0)
    return weights | {
        "obeyed it and worked (at most as many as broke it and failed)": min(
            checked.kept_worked, broke_failed
        ),
        "bonus, as the tool's error states it": settings.STATED_RULE_WEIGHT * checked.stated,
    }


# Staleness

_Place = tuple[str, str]
"""An agent and an environment."""


def later_objections(found: Support, objectors: Iterable[Source]) -> str:
    """Say that later runs contradict a guideline, or give an empty string if too few do."""
    if not found.backers:
        return ""
    last = max(source.since for source in found.backers)
    later = count_scenarios(source for source in objectors if source.since > last)
    if later >= max(
        settings.MIN_LATER_OBJECTIONS, settings.MIN_LATER_OBJECTION_SHARE * found.support
    ):
        return f"{later} later scenarios contradict it, and none since supports it"
    return ""


class ToolUse:
    """Which tools each agent has called in each environment, and in which versions."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._runs: defaultdict[_Place, list[Source]] = defaultdict(list)
        self._users: defaultdict[tuple[_Place, str], list[Source]] = defaultdict(list)
        for source in sources:
            place = source.agent, source.environment
            self._runs[place].append(source)
            for tool in source.tools:
                self._users[place, tool].append(source)
        self._gaps: dict[tuple[str, frozenset[_Place]], int] = {}
        self._timelines: dict[frozenset[_Place], tuple[list[int], list[int]]] = {}

    def abandoned(self, tools: tuple[str, ...], found: Support) -> str:
        """Say that the agents who taught a guideline no longer use its tools, if that is so."""
        places = frozenset((source.agent, source.environment) for source in found.backers)
        places = places or frozenset(self._runs)
        for tool in tools:
            if (tool, places) not in self._gaps:
                self._gaps[tool, places] = self._gap(tool, places)
        gaps = [self._gaps[tool, places] for tool in tools]
        if gaps and all(gaps):
            return f"the last {min(gaps)} scenarios did not use {', '.join(tools)}"
        return ""

    def _gap(self, tool: str, places: frozenset[_Place]) -> int:
        """Count the scenarios since the tool was last used, or give 0 if that could be chance."""
        users = [source for place in places for source in self._users.get((place, tool), ())]
        if not users:
            return 0
        last = max(source.since for source in users)
        first_seen, last_seen = self._timeline(places)
        gap = len(last_seen) - bisect_right(last_seen, last)
        rate = count_scenarios(users) / bisect_right(first_seen, last)
        is_long = gap >= settings.MIN_SCENARIOS_WITHOUT_TOOL
        return gap if is_long and (1 - rate) ** gap < settings.MAX_CHANCE_OF_GAP else 0

    def _timeline(self, places: frozenset[_Place]) -> tuple[list[int], list[int]]:
        """Return the versions that first, and that last, mined each scenario. Both are sorted."""
        if places not in self._timelines:
            versions = defaultdict(list)
            for source in (source for place in places for source in self._runs[place]):
                versions[source.scenario_key].append(source.since)
            seen = versions.values()
            self._timelines[places] = sorted(map(min, seen)), sorted(map(max, seen))
        return self._timelines[places]
