"""Lets a model merge the rewordings that code cannot be sure of. Code checks every proposal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, starmap

from memdose_distill.lesson import Lesson
from memdose_distill.merge.book import Book
from memdose_distill.merge.compare import (
    about_different_things,
    mergeable,
    opposition,
    overlap,
    unknown_names,
)
from memdose_distill.merge.entry import Decision, Entry, Wording
from memdose_distill.merge.judge import Advice, Judge, Merge, Ruling
from memdose_distill.merge.meaning import EmbedderSource, vectors
from memdose_distill.merge.placing import link, unlink
from memdose_distill.merge.reading import Reading, read
from memdose_distill.merge.wording import read_entry, read_lesson, sound, spokesman, wording_of

_GROUP = 12
_LONGEST = 900
"""Characters. Lessons that take more to say together stay apart."""
_ROUNDS = 3  # thirty wordings of one rule fill three groups, whose results must meet


def judge_new(book: Book, judge: Judge, embedder: EmbedderSource) -> list[tuple[str, str]]:
    """Has each unjudged guideline compared with its neighbours. Returns what failed, and why."""
    new = {entry.id for entry in book.entries.values() if not entry.judged}
    waiting = {id for id in new if sound(book, book.entries[id])}
    met: set[tuple[str, str]] = set()
    failures: list[tuple[str, str]] = []
    for _ in range(_ROUNDS):
        groups = list(_groups(book, waiting, met, embedder)) if waiting else []
        if not groups:
            break
        rulings = judge.judge([[_advice(book, id) for id in group] for group in groups])
        for group, ruling in zip(groups, rulings, strict=True):
            if ruling.failed:
                failures.append((f"merging guidelines like {group[0]}", ruling.failed))
            else:
                met.update(product(group, group))
                _apply(book, group, ruling, new)
        if failures:
            return failures
        waiting = {id for id in waiting if id in book.entries and book.entries[id].lessons}
    for id in new & book.entries.keys():
        book.entries[id] = replace(book.entries[id], judged=True)
    return []


def _advice(book: Book, id: str) -> Advice:
    """A lesson's own words: rewriting a rewrite decays it."""
    lesson = spokesman(sound(book, book.entries[id]))
    return Advice(lesson.text, lesson.when, tuple(sorted({c.run for c in lesson.citations})))


def _groups(
    book: Book, waiting: set[str], met: set[tuple[str, str]], embedder: EmbedderSource
) -> Iterator[list[str]]:
    """Disjoint groups, each of a leader and those near the leader itself."""
    from sklearn.neighbors import NearestNeighbors

    ids = sorted(id for id, entry in book.entries.items() if sound(book, entry))
    if len(ids) < 2:
        return
    advice = [_advice(book, id) for id in ids]
    rows, alike = vectors([Wording(each.text, each.when) for each in advice], embedder)
    leaders = [position for position, id in enumerate(ids) if id in waiting]
    search = NearestNeighbors(n_neighbors=min(4 * _GROUP, len(ids)), algorithm="brute").fit(rows)
    taken: set[str] = set()
    for leader, nearest in zip(leaders, search.kneighbors(rows[leaders])[1], strict=True):
        group = [ids[leader]]
        if group[0] in taken:
            continue
        reading = read_lesson(spokesman(sound(book, book.entries[group[0]])))
        for position in nearest:
            id = ids[position]
            if len(group) == _GROUP or rows[leader] @ rows[position] < alike:
                break
            if id in taken or id == group[0] or (group[0], id) in met:
                continue
            other = read_lesson(spokesman(sound(book, book.entries[id])))
            if mergeable(reading, other) or not about_different_things(reading, other):
                group.append(id)
        if len(group) > 1:
            taken.update(group)
            yield group


def _apply(book: Book, group: Sequence[str], ruling: Ruling, new: set[str]) -> None:
    free = dict(enumerate(group))
    for a, b in ruling.conflicts:
        if a != b and a in free and b in free and _may_conflict(book, free[a], free[b]):
            link(book, free[a], free[b])
    for merge in ruling.merges:
        members = [book.entries[free.pop(at)] for at in merge.members if at in free]
        members.sort(key=lambda entry: (_movable(entry, new), not entry.decision.retired, entry.id))
        homes: list[str] = []  # those that the first cannot take may still merge with each other
        for entry in members:
            if not (_movable(entry, new) and any(_absorb(book, id, entry.id) for id in homes)):
                homes.append(entry.id)
        if len(homes) == 1 < len(members):
            _reword(book, homes[0], merge)


def _movable(entry: Entry, new: set[str]) -> bool:
    """A guideline that has been judged, or that anyone has decided on, keeps its id."""
    return entry.id in new and not entry.rule and entry.decision == Decision()


def _may_conflict(book: Book, a: str, b: str) -> bool:
    first, second = book.entries[a], book.entries[b]
    x, y = read_entry(book, first), read_entry(book, second)
    if (first.rule and second.rule) or about_different_things(x, y):
        return False
    return bool(opposition(x, y)) or overlap(set(x.terms), set(y.terms)) >= 0.5


def _readings(book: Book, entry: Entry) -> list[Reading]:
    distinct = {(lesson.text, lesson.when): lesson for lesson in sound(book, entry)}
    return [read_lesson(lesson) for lesson in distinct.values()]


def _audience(book: Book, entry: Entry) -> set[object]:
    """A merge must not narrow or widen where either side's advice is given."""
    lessons = sound(book, entry)
    return {(bool(x.projects), x.by_request, x.verbatim, bool(x.superseded)) for x in lessons}


def _absorb(book: Book, into: str, id: str) -> bool:
    home, entry = book.entries[into], book.entries[id]
    pairs = product(_readings(book, home), _readings(book, entry))
    if id in home.rivals or _audience(book, home) != _audience(book, entry):
        return False
    merged = replace(home, lessons=home.lessons + entry.lessons)
    longest = max(_LONGEST, len(wording_of(book, home).text))
    if not all(starmap(mergeable, pairs)) or len(wording_of(book, merged).text) > longest:
        return False
    book.entries[into] = merged
    unlink(book, id, entry.rivals)
    for rival in entry.rivals:
        link(book, into, rival)
    if entry.guideline:  # its id is known to people, so it stays as a pointer
        last_words = Wording(entry.guideline.text, entry.guideline.when)
        book.entries[id] = Entry(
            id=id, judged=True, merged_into=into, wording=last_words, guideline=entry.guideline
        )
    else:
        del book.entries[id]
    return True


def _reword(book: Book, id: str, merge: Merge) -> None:
    """Takes the model's wording only if it says what the lessons say, and adds no fact."""
    from memdose_distill.grounding.checks import screen

    entry = book.entries[id]
    if entry.rule or entry.decision != Decision() or not merge.text.strip():
        return
    screened = screen(Lesson(text=merge.text.strip(), when=merge.when.strip(), origin="judge"))
    proposed, readings = read(screened.text, screened.when), _readings(book, entry)
    terms = {term for reading in readings for term in reading.terms}
    faithful = (
        not (screened.doubt or screened.refused)
        and not set.intersection(*(unknown_names(proposed, reading) for reading in readings))
        and set(proposed.advice.numbers + proposed.advice.units) <= terms
        and 2 * len(terms.intersection(proposed.terms)) >= len(set(proposed.terms)) > 0
        and not any(opposition(proposed, reading) for reading in readings)
    )
    if faithful:
        when = screened.when or spokesman(sound(book, entry)).when
        book.entries[id] = replace(entry, wording=Wording(screened.text, when))
