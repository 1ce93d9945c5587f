"""What a change did to the guidelines, in counts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from memdose_distill.merge.book import Book
from memdose_distill.merge.standing import standings
from memdose_dosing.guideline import Guideline


@dataclass(frozen=True, slots=True, kw_only=True)
class Tally:
    version: int
    guidelines: int
    """Deliverable ones, in all."""
    added: int
    changed: int
    to_review: int
    lessons: int
    """New ones, which the next two are about as well."""
    doubted: int
    refusals: Mapping[str, int]
    """How many grounding refused, by reason."""


def tally(before: Book, after: Book) -> Tally:
    old = {id: entry.guideline for id, entry in before.entries.items()}
    new = {id: entry.guideline for id, entry in after.entries.items() if entry.guideline}
    lessons = [after.lessons[id] for id in after.placed() - before.placed()]
    refusals = Counter(lesson.refused.partition(": ")[0] for lesson in lessons if lesson.refused)
    return Tally(
        version=after.version,
        guidelines=sum(guideline.deliverable for guideline in new.values()),
        added=len(new.keys() - old.keys()),
        changed=sum(_settled(new.get(id)) != _settled(was) for id, was in old.items()),
        to_review=sum(standing.awaits_review for standing in standings(after).values()),
        lessons=len(lessons),
        doubted=sum(bool(lesson.doubt and not lesson.refused) for lesson in lessons),
        refusals=dict(sorted(refusals.items())),
    )


def _settled(guideline: Guideline | None) -> Guideline | None:
    """Its reach moves with every run, whatever the run was about."""
    return guideline and replace(guideline, reach=None)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
