"""Gives each new lesson a guideline: one that it repeats, or its own, linked to its rivals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from memdose_distill.lesson import Lesson
from memdose_distill.merge.book import Book, lesson_id
from memdose_distill.merge.compare import conflict, repeats
from memdose_distill.merge.entry import Entry
from memdose_distill.merge.neighbours import WordIndex
from memdose_distill.merge.reading import Reading
from memdose_distill.merge.wording import read_entry, read_lesson, wording_of
from memdose_distill.progress import SILENT, Progress
from memdose_dosing.digest import digest

ID_LENGTH = 10


def rule_id(lesson: Lesson) -> str:
    return digest(lesson.origin, lesson.rule) if lesson.rule else ""


def place(book: Book, lessons: Iterable[Lesson], progress: Progress = SILENT) -> None:
    """Lessons that the book already has are passed over."""
    placed = book.placed()
    new = {id: lesson for lesson in lessons if (id := lesson_id(lesson)) not in placed}
    if not new:
        return
    book.lessons.update(new)
    refined = _refine_rules(book, new)
    placer = _Placer(book, _comparable(book, new.values(), refined))
    for id in refined:
        placer.link_again(id)
    progress.start("Consolidating", len(new))
    # Rules go first, to anchor what repeats them. The rest keep the order of their file or task.
    for id in sorted(new, key=lambda id: (not new[id].rule, new[id].rule)):
        placer.place(id)
        progress.advance()


def link_again(book: Book, id: str) -> None:
    """Find a guideline's rivals anew, after its words have changed."""
    _Placer(book, book.entries.values()).link_again(id)


def link(book: Book, a: str, b: str) -> None:
    for one, other in ((a, b), (b, a)):
        entry = book.entries[one]
        book.entries[one] = replace(entry, rivals=tuple(sorted({*entry.rivals, other})))


def unlink(book: Book, id: str, rivals: Iterable[str]) -> None:
    for rival in rivals:
        for one, other in ((id, rival), (rival, id)):
            entry = book.entries[one]
            book.entries[one] = replace(entry, rivals=tuple(r for r in entry.rivals if r != other))


def _refine_rules(book: Book, new: dict[str, Lesson]) -> list[str]:
    """Puts each known rule's new lesson in the old one's place. Returns who was reworded."""
    by_rule = {entry.rule: entry for entry in book.entries.values() if entry.rule}
    reworded = []
    for id, lesson in list(new.items()):
        if entry := by_rule.get(rule_id(lesson)):
            others = tuple(other for other in entry.lessons if not book.lessons[other].rule)
            book.entries[entry.id] = replace(entry, lessons=(id, *others), withdrawn=False)
            if wording_of(book, entry) != wording_of(book, book.entries[entry.id]):
                reworded.append(entry.id)
            del new[id]
    return reworded


def _comparable(book: Book, new: Iterable[Lesson], refined: Sequence[str]) -> Iterable[Entry]:
    """Return the guidelines that must be read to place the new lessons and link the refined ones.

    Mined rules are never compared with each other, so most need no reading when only they change.
    """

    def is_mined(entry: Entry) -> bool:
        return bool(entry.rule) and not (entry.decision.edit or _is_said(book, entry))

    if any(x.verbatim or not x.rule for x in new) or not all(
        is_mined(book.entries[id]) for id in refined
    ):
        return book.entries.values()
    changed = set(refined)
    return [e for e in book.entries.values() if e.id in changed or e.rivals or not is_mined(e)]


def _is_said(book: Book, entry: Entry) -> bool:
    """Whether a guideline's rule is an owner's words."""
    return any(x.rule and x.verbatim for x in book.lessons_of(entry)[:1])


class _Placer:
    def __init__(self, book: Book, entries: Iterable[Entry]) -> None:
        self._book = book
        self._everything = WordIndex()
        self._unruled = WordIndex()  # mined rules are distinct by construction, so not compared
        self._anchors: dict[str, Reading] = {}
        self._shown: dict[str, Reading] = {}
        for entry in entries:
            if entry.lessons or entry.decision.edit:
                self._index(entry)

    def place(self, id: str) -> None:
        lesson = self._book.lessons[id]
        reading = read_lesson(lesson)
        near = self._near(reading, bool(lesson.rule), lesson.verbatim)
        homes = (entry for entry in near if not (lesson.rule and entry.rule))
        home = next((entry for entry in homes if self._takes(entry, reading)), None)
        if home:
            self._join(home, id, reading)
            return
        entry = Entry(
            id=_new_id(lesson, reading, self._book.entries),
            lessons=(id,),
            rule=rule_id(lesson),
            judged=bool(lesson.rule) or lesson.is_imported,
        )
        self._book.entries[entry.id] = entry
        self._index(entry, reading)
        self._link(entry.id, near)

    def link_again(self, id: str) -> None:
        entry = self._book.entries[id]
        rivals = [self._book.entries[rival] for rival in entry.rivals if rival in self._shown]
        unlink(self._book, id, entry.rivals)
        ruled = bool(entry.rule) and not entry.decision.edit
        near = self._near(self._shown[id], ruled, _is_said(self._book, entry))
        self._link(id, [other for other in rivals + near if other.id != id])

    def _near(self, reading: Reading, ruled: bool, said: bool) -> list[Entry]:
        """A miner settles its own rules' conflicts. A mined rule may still oppose an owner's."""
        index = self._unruled if ruled and not said else self._everything
        entries = (self._book.entries[id] for id in index.near(reading))
        return [e for e in entries if not (ruled and e.rule) or _is_said(self._book, e) != said]

    def _takes(self, entry: Entry, reading: Reading) -> bool:
        anchor, shown = self._anchors[entry.id], self._shown[entry.id]
        if entry.decision.edit or entry.wording or entry.rule:
            return repeats(anchor, reading) or repeats(shown, reading)
        # Both, or two texts that each add something else to the anchor would become one.
        return repeats(anchor, reading) and repeats(shown, reading)

    def _join(self, entry: Entry, id: str, reading: Reading) -> None:
        if rule := rule_id(self._book.lessons[id]):
            entry = replace(entry, lessons=(id, *entry.lessons), rule=rule, wording=None)
        else:
            entry = replace(entry, lessons=(*entry.lessons, id))
        self._book.entries[entry.id] = entry
        if len(reading.key) > len(self._shown[entry.id].key):
            self._shown[entry.id] = read_entry(self._book, entry)

    def _link(self, id: str, near: Iterable[Entry]) -> None:
        for other in near:
            if conflict(self._shown[id], self._shown[other.id]):
                link(self._book, id, other.id)

    def _index(self, entry: Entry, reading: Reading | None = None) -> None:
        shown = anchor = reading or read_entry(self._book, entry)
        if entry.lessons and (len(entry.lessons) > 1 or entry.decision.edit):
            anchor = read_lesson(self._book.lessons[entry.lessons[0]])
        self._anchors[entry.id], self._shown[entry.id] = anchor, shown
        mined = entry.rule and not _is_said(self._book, entry)
        for index in [self._everything] if mined else [self._everything, self._unruled]:
            index.add(entry.id, anchor)
            if shown.key != anchor.key:
                index.add(entry.id, shown)


def _new_id(lesson: Lesson, reading: Reading, taken: Mapping[str, Entry]) -> str:
    """From the rule or the words, so that other libraries give the same advice the same id."""
    name = rule_id(lesson) or [reading.key, sorted(reading.tools)]
    ids = (digest(name, attempt, length=ID_LENGTH) for attempt in count())
    return next(id for id in ids if id not in taken)
