"""Which lessons count for a guideline, and the one text that keeps all of their advice."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from memdose_distill.merge import settings
from memdose_distill.merge.compare import repeats
from memdose_distill.merge.parse import ParsedAdvice, normalize, parse_advice
from memdose_distill.merge.records import (
    GuidelineRecord,
    LibrarySnapshot,
    Wording,
    doubt_id,
    is_from_teacher,
)
from memdose_distill.records import Lesson
from memdose_dosing.text import content_words, identifiers, split_sentences

_CLAUSE_END = re.compile(r"[.!?,;:](?:\s+|$)")
_QUOTED_WORD = re.compile(r"(?<!\w)[`'\"]([\w-]+)[`'\"](?!\w)")


def usable_lessons(snapshot: LibrarySnapshot, record: GuidelineRecord) -> list[Lesson]:
    """List the lessons that count as evidence, and whose words may be delivered."""
    return [
        lesson
        for lesson in snapshot.lessons_of(record)
        if not (lesson.refused or (lesson.rule and record.withdrawn))
        and (not lesson.doubt or doubt_id(lesson) in record.decision.approved)
    ]


def doubted_lessons(snapshot: LibrarySnapshot, record: GuidelineRecord) -> list[Lesson]:
    """List the lessons that may be unsafe in a prompt, and that nobody has approved yet."""
    approved = record.decision.approved
    return [
        lesson
        for lesson in snapshot.lessons_of(record)
        if lesson.doubt and not lesson.refused and doubt_id(lesson) not in approved
    ]


def lessons_to_approve(snapshot: LibrarySnapshot, record: GuidelineRecord) -> list[Lesson]:
    """List the lessons that a person's approval accepts: the doubted ones, and a teacher's."""
    lessons = snapshot.lessons_of(record)
    return [x for x in lessons if not x.refused and (x.doubt or is_from_teacher(x))]


def main_lesson(lessons: Sequence[Lesson]) -> Lesson:
    """Choose whose words come first: a rule's, or else a person's, or else the longest."""
    return max(lessons, key=lambda x: (bool(x.rule), x.verbatim, len(normalize(x.text))))


def wording_of(snapshot: LibrarySnapshot, record: GuidelineRecord) -> Wording:
    """Work out a guideline's words: a person's edit, or else one text for its lessons."""
    if record.decision.edit:
        return record.decision.edit
    lessons = (
        usable_lessons(snapshot, record)
        or doubted_lessons(snapshot, record)
        or snapshot.lessons_of(record)
    )
    if not lessons:
        return record.wording or Wording("")
    merged, lessons = lessons, _without_unproven(snapshot, record, lessons)
    main = lessons[0] if len(lessons) == 1 else main_lesson(lessons)
    from_judge = None if main.rule or main.verbatim or lessons != merged else record.wording
    if all((lesson.text, lesson.when) == (main.text, main.when) for lesson in lessons):
        return from_judge or Wording(main.text, main.when)
    texts = sorted({lesson.text for lesson in lessons}, key=lambda text: (-len(text), text))
    # The text of a guideline with a check is a warning, which must be short.
    limit = settings.MAX_WARNING_LENGTH if all(x.check for x in lessons) else math.inf
    if from_judge:
        return Wording(_complete(from_judge, texts, limit), from_judge.when)
    when = _join_situations(main, lessons)
    # A rule says only what the log proves, so a teacher's similar advice usually adds to it.
    return Wording(_join_texts(main.text, when, texts, limit, are_rewordings=not main.rule), when)


def _without_unproven(
    snapshot: LibrarySnapshot, record: GuidelineRecord, lessons: list[Lesson]
) -> list[Lesson]:
    """A teacher's lesson that could not be delivered alone adds no words to one that can."""
    if len(lessons) < 2:
        return lessons
    verdicts = {result.check: result.verdict for result in record.replays}
    by_verdict: defaultdict[str, list[Lesson]] = defaultdict(list)
    for lesson in lessons:
        if is_from_teacher(lesson) and doubt_id(lesson) not in record.decision.approved:
            verdict = verdicts.get(lesson.check, "untested") if lesson.check else "untested"
            by_verdict[verdict].append(lesson)
    runs = {citation.run for lesson in by_verdict["untested"] for citation in lesson.citations}
    scenarios = {snapshot.sources[run].scenario_key for run in runs if run in snapshot.sources}
    too_few = len(scenarios) < settings.MIN_UNTESTED_SCENARIOS
    unproven = by_verdict["contradicted"] + (by_verdict["untested"] if too_few else [])
    return [lesson for lesson in lessons if lesson not in unproven] or lessons


def tools_of(snapshot: LibrarySnapshot, record: GuidelineRecord) -> tuple[str, ...]:
    """List the tools that a guideline is about."""
    lessons = usable_lessons(snapshot, record) or snapshot.lessons_of(record)
    return tuple(dict.fromkeys(tool for lesson in lessons for tool in lesson.tools))


def parse_lesson(lesson: Lesson) -> ParsedAdvice:
    """Parse one lesson's words for comparison."""
    return parse_advice(lesson.text, lesson.when, lesson.tools)


def parse_guideline(snapshot: LibrarySnapshot, record: GuidelineRecord) -> ParsedAdvice:
    """Parse the words that would be delivered."""
    wording = wording_of(snapshot, record)
    return parse_advice(wording.text, wording.when, tools_of(snapshot, record))


def facts(text: str) -> set[str]:
    """Collect the identifiers, numbers and quoted words, which no rewording may add or drop."""
    quoted = {word for word in _QUOTED_WORD.findall(text) if word.isalpha()}
    return identifiers(text) | set(re.findall(r"\d+", text)) | quoted


def _join_texts(
    text: str, when: str, others: Sequence[str], limit: float, are_rewordings: bool
) -> str:
    """Add to `text` each sentence of the `others` that says something more.

    If they are rewordings, each one's clause that is most like `text` counts only for its facts.
    """
    first = parse_advice(text)
    for other in others:
        if len(text) + len(other) > limit:
            continue
        if repeats(first, parse_advice(other)) and (are_rewordings or len(other) <= len(text)):
            continue
        said = f"{text} {when}"
        words = content_words(said)
        closest = max(_CLAUSE_END.split(other), key=lambda c: len(content_words(c) & words))
        for sentence in split_sentences(other):
            clauses = (c for c in _CLAUSE_END.split(sentence) if not are_rewordings or c != closest)
            adds_words = any(_covered(c, said) <= settings.MIN_COVERED_SHARE for c in clauses)
            if adds_words or facts(sentence) - facts(said):
                text = _append(text, sentence)
    return text


def _complete(wording: Wording, lessons: Sequence[str], limit: float) -> str:
    """Add to the judge's wording each sentence of the lessons that it left out."""
    text = wording.text
    for lesson in lessons:
        for sentence in split_sentences(lesson) if len(text) + len(lesson) <= limit else ():
            said = f"{text} {wording.when}"
            adds_words = _covered(sentence, said) < settings.MIN_COVERED_SHARE
            if adds_words or facts(sentence) - facts(said):
                text = _append(text, sentence)
    return text


def _join_situations(main: Lesson, lessons: Sequence[Lesson]) -> str:
    """Advice that was learned in several situations applies in each. List the most common."""
    if (main.rule and not main.when) or any(x.verbatim and not x.when for x in lessons):
        return ""
    counts = Counter(lesson.when for lesson in lessons)
    if len(counts) == 1:
        return main.when
    kept: list[str] = []
    for when in [main.when if main.rule else "", *(when for when, _ in counts.most_common())]:
        if when and (not kept or _covered(when, " ".join(kept)) < 1):
            kept.append(when.rstrip("."))
    return "; or ".join(kept[: settings.MAX_SITUATIONS])


def _append(text: str, sentence: str) -> str:
    return f"{text} {sentence}" if text.endswith((".", "!", "?")) else f"{text}. {sentence}"


def _covered(sentence: str, text: str) -> float:
    """The share of the sentence's words that the text has."""
    words = content_words(sentence)
    return len(words & content_words(text)) / len(words) if words else 1
