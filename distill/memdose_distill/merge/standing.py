"""Who speaks for and against each guideline, and how its conflicts stand."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from memdose_distill.lesson import Citation, Lesson
from memdose_distill.merge.book import Book
from memdose_distill.merge.compare import conflict
from memdose_distill.merge.confidence import clearly_stronger
from memdose_distill.merge.entry import Entry, Source
from memdose_distill.merge.wording import doubted, read_entry, read_lesson, sound


@dataclass(slots=True)
class Standing:
    lessons: list[Lesson]
    """Those that count."""
    backing: list[Lesson]
    """Those of them that agree with its words."""
    objections: list[Citation]
    backers: list[Source]
    support: int
    held: str = ""
    """Why it is not delivered, conflicts aside."""
    refused: bool = False
    """Held by grounding, so that approval cannot release it."""
    superseded: str = ""
    """Why the runs no longer bear it out."""
    gone: bool = False
    """Retired, or superseded by something other than a rival's evidence."""
    conflicts: list[str] = field(default_factory=list)
    disputed_by: list[str] = field(default_factory=list)
    """Conflicts that nothing has settled."""
    beaten_by: list[str] = field(default_factory=list)

    @property
    def awaits_review(self) -> bool:
        return bool(self.disputed_by or (self.held and not (self.gone or self.refused)))


def scenarios(sources: Iterable[Source]) -> int:
    return len({source.scenario_key for source in sources})


def projects_of(lessons: Iterable[Lesson]) -> set[str]:
    """Where their advice holds: anywhere, if one of them says so. An import may carry its own."""
    found = [
        lesson.projects
        or (isinstance(s := lesson.imported.get("scope"), dict) and s.get("projects"))
        for lesson in lessons
    ]
    return {project for each in found for project in each or ()} if all(found) else set()


def vouched_for(entry: Entry) -> bool:
    """A person or a measurement stands behind it, so no rival takes it out of delivery."""
    decision = entry.decision
    return bool(decision.pinned or decision.edit or decision.validated_for)


def standings(book: Book) -> dict[str, Standing]:
    found = {id: own_standing(book, entry) for id, entry in book.entries.items()}
    contested = {id: _weigh_rivals(book, id, found) for id in found if book.entries[id].rivals}
    for id, rivals in contested.items():
        if not found[id].beaten_by:
            found[id].disputed_by = [
                rival
                for rival in rivals
                if not found[rival].beaten_by and _last_said(found[rival]) >= _last_said(found[id])
            ]
    return found


def _last_said(standing: Standing) -> int:
    """The version that last heard it from a person, or 0. Their latest word stands in a dispute."""
    said = any(lesson.verbatim for lesson in standing.backing)
    return max((source.since for source in standing.backers), default=0) if said else 0


def own_standing(book: Book, entry: Entry) -> Standing:
    """Leaves its rivals out."""
    lessons = sound(book, entry)
    agreeing, opposed = lessons, []
    if entry.decision.edit:  # runs that taught the opposite of a person's words do not back them
        edited = read_entry(book, entry)
        opposed = [lesson for lesson in lessons if conflict(edited, read_lesson(lesson))]
        agreeing = [lesson for lesson in lessons if lesson not in opposed]
    backers = sources_of(book, (c for lesson in agreeing for c in lesson.citations))
    objections = [c for lesson in agreeing for c in lesson.against]
    objections += [c for lesson in opposed for c in lesson.citations]
    standing = Standing(lessons, agreeing, objections, backers, scenarios(backers))
    if not lessons and not entry.decision.edit:
        standing.gone = entry.withdrawn and not entry.decision.pinned
        if doubts := doubted(book, entry):
            standing.held = doubts[0].doubt
        elif not entry.withdrawn:
            standing.held = next((lesson.refused for lesson in book.lessons_of(entry)), "")
            standing.refused = True
    elif entry.resembles:
        standing.held = f"it may be {entry.resembles}, which is retired or private, in other words"
    reasons = [x.superseded for x in lessons or doubted(book, entry) if x.superseded]
    if entry.withdrawn or reasons:
        standing.superseded = "later runs no longer bear it out" if entry.withdrawn else reasons[0]
    standing.gone |= bool(reasons) and not (entry.decision.pinned or entry.decision.edit)
    standing.gone |= entry.decision.retired or bool(entry.decision.lost_to or entry.merged_into)
    return standing


def sources_of(book: Book, citations: Iterable[Citation]) -> list[Source]:
    return [book.sources[id] for id in sorted({c.run for c in citations}) if id in book.sources]


def _weigh_rivals(book: Book, id: str, found: dict[str, Standing]) -> list[str]:
    """Returns the rivals that compete with it."""
    entry, own = book.entries[id], found[id]
    competing = []
    for rival in entry.rivals:
        other, decision = found[rival], book.entries[rival].decision
        if rival in entry.decision.tolerates or entry.decision.retired or decision.retired:
            continue
        own.conflicts.append(rival)
        if own.gone or own.held or other.gone or other.held or _apart(own, other):
            continue
        competing.append(rival)
        own.objections += [c for lesson in other.backing for c in lesson.citations]
        stands = vouched_for(entry) or _last_said(own)
        if clearly_stronger(other.support, own.support) and not stands:
            own.beaten_by.append(rival)
    return competing


def _apart(a: Standing, b: Standing) -> bool:
    """What holds in one environment or project is no evidence against what holds in another."""
    here, there = projects_of(a.lessons), projects_of(b.lessons)
    if here and there and here.isdisjoint(there):
        return True
    ours, theirs = ({source.environment for source in side.backers} for side in (a, b))
    return bool(ours and theirs) and "" not in ours | theirs and ours.isdisjoint(theirs)
