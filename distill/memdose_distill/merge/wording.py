"""Which lessons count for a guideline, and whose words it takes."""

from collections import Counter
from collections.abc import Sequence

from memdose_distill.lesson import Lesson
from memdose_distill.merge.book import Book
from memdose_distill.merge.entry import Entry, Wording
from memdose_distill.merge.pooling import completed, pooled, situations
from memdose_distill.merge.reading import Reading, plain_key, read
from memdose_dosing.digest import digest


def doubt_id(lesson: Lesson) -> str:
    """An approval holds for these very words, and lapses when they change."""
    return digest(lesson.text, lesson.when, length=16)


def doubted(book: Book, entry: Entry) -> list[Lesson]:
    approved = entry.decision.approved
    return [
        lesson
        for lesson in book.lessons_of(entry)
        if lesson.doubt and not lesson.refused and doubt_id(lesson) not in approved
    ]


def sound(book: Book, entry: Entry) -> list[Lesson]:
    """The lessons that count as evidence, and whose words may be delivered."""
    return [
        lesson
        for lesson in book.lessons_of(entry)
        if not (lesson.refused or (lesson.rule and entry.withdrawn))
        and (not lesson.doubt or doubt_id(lesson) in entry.decision.approved)
    ]


def spokesman(lessons: Sequence[Lesson]) -> Lesson:
    """A rule, which is kept up to date; else a person's words; else the one that says most."""
    return max(lessons, key=lambda x: (bool(x.rule), x.verbatim, len(plain_key(x.text))))


def wording_of(book: Book, entry: Entry) -> Wording:
    if entry.decision.edit:
        return entry.decision.edit
    lessons = sound(book, entry) or doubted(book, entry) or book.lessons_of(entry)
    if not lessons:
        return entry.wording or Wording("")
    chosen = lessons[0] if len(lessons) == 1 else spokesman(lessons)
    own = Wording(chosen.text, chosen.when)
    judged = None if chosen.rule or chosen.verbatim else entry.wording
    if all((lesson.text, lesson.when) == (own.text, own.when) for lesson in lessons):
        return judged or own
    others = sorted({lesson.text for lesson in lessons}, key=lambda text: (-len(text), text))
    if judged:
        return Wording(completed(judged.text, judged.when, others), judged.when)
    when = _situations(chosen, lessons)
    # A rule says only what the log proves, so a teacher's like advice is seldom just a rewording.
    return Wording(pooled(own.text, when, tuple(others), not chosen.rule), when)


def _situations(chosen: Lesson, lessons: Sequence[Lesson]) -> str:
    """Advice that was learned in several situations applies in each: the commonest three."""
    always = not chosen.when and chosen.rule
    if always or any(lesson.verbatim and not lesson.when for lesson in lessons):
        return ""
    stated = Counter(lesson.when for lesson in lessons)
    if len(stated) == 1:
        return chosen.when
    first = [chosen.when] if chosen.rule else []
    return situations(first + [when for when, _ in stated.most_common()])


def tools_of(book: Book, entry: Entry) -> tuple[str, ...]:
    lessons = sound(book, entry) or book.lessons_of(entry)
    return tuple(dict.fromkeys(tool for lesson in lessons for tool in lesson.tools))


def read_lesson(lesson: Lesson) -> Reading:
    return read(lesson.text, lesson.when, lesson.tools)


def read_entry(book: Book, entry: Entry) -> Reading:
    """A reading of the words that would be delivered."""
    wording = wording_of(book, entry)
    return read(wording.text, wording.when, tools_of(book, entry))
