"""One version of the library, in memory, where a change is worked out before it is written."""

from dataclasses import dataclass, field

from memdose_distill.lesson import Lesson
from memdose_distill.merge.entry import Entry, Source
from memdose_dosing.digest import digest

_LATER = (
    *("projects", "errors", "requests", "by_request", "cues", "about_arguments"),
    *("checked", "superseded", "replaces", "verbatim"),
)


@dataclass(slots=True)
class Book:
    version: int = 0
    entries: dict[str, Entry] = field(default_factory=dict)
    lessons: dict[str, Lesson] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    """By run id."""

    def copy(self) -> "Book":
        return Book(self.version, dict(self.entries), dict(self.lessons), dict(self.sources))

    def lessons_of(self, entry: Entry) -> list[Lesson]:
        return [self.lessons[id] for id in entry.lessons]

    def placed(self) -> set[str]:
        """Ids of the lessons that belong to a guideline."""
        return {id for entry in self.entries.values() for id in entry.lessons}


def lesson_id(lesson: Lesson) -> str:
    """From the content, so that the same lesson is never taken in twice."""
    cited = [
        sorted((citation.run, citation.steps) for citation in side)
        for side in (lesson.citations, lesson.against)
    ]
    words = (lesson.text, lesson.when, lesson.kind, lesson.refused, lesson.doubt)
    first = (words, lesson.origin, lesson.rule, lesson.tools, cited, dict(lesson.imported))
    # Fields that came later count only where they are set, so a released lesson keeps its id.
    later = [(name, repr(value)) for name in _LATER if (value := getattr(lesson, name))]
    return digest(*first, *later)
