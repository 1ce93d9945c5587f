"""Gives each new lesson a guideline: one that it repeats, or a new one linked to its conflicts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import TYPE_CHECKING

from memdose_distill.merge import settings
from memdose_distill.merge.compare import about_different_things, conflict, repeats
from memdose_distill.merge.merge_text import parse_guideline, parse_lesson, wording_of
from memdose_distill.merge.parse import ParsedAdvice, parse_advice
from memdose_distill.merge.records import (
    GuidelineRecord,
    LibrarySnapshot,
    Wording,
    is_from_teacher,
    lesson_id,
    rule_id,
)
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check
from memdose_dosing.storage import digest

if TYPE_CHECKING:
    from memdose_dosing.retrieval.embedder import Embedder, Rows

EmbedderLoader = Callable[[], "Embedder | None"]
"""Loads the embedding model. It is called only when vectors are needed, which is seldom."""


def assign_lessons(
    snapshot: LibrarySnapshot, lessons: Iterable[Lesson], progress: Progress = SILENT
) -> None:
    """Add lessons to the snapshot, each to a guideline. Those that it already has are skipped."""
    known = snapshot.placed()
    new = {id: lesson for lesson in lessons if (id := lesson_id(lesson)) not in known}
    if not new:
        return
    snapshot.lessons.update(new)
    reworded = _update_rules(snapshot, new)
    assigner = _Assigner(snapshot, _records_to_compare(snapshot, new.values(), reworded))
    for id in reworded:
        assigner.find_conflicts(id)
    progress.start("Consolidating", len(new))
    # Rules go first, so that their repeats join them. The rest keep their file's or task's order.
    for id in sorted(new, key=lambda id: (not new[id].rule, new[id].rule)):
        assigner.assign(id)
        progress.advance()


def find_conflicts(snapshot: LibrarySnapshot, id: str) -> None:
    """Find the conflicts of guideline `id` again, after its words have changed."""
    _Assigner(snapshot, snapshot.entries.values()).find_conflicts(id)


def add_conflict(snapshot: LibrarySnapshot, a: str, b: str) -> None:
    """Record on both guidelines that they conflict."""
    for one, other in ((a, b), (b, a)):
        record = snapshot.entries[one]
        snapshot.entries[one] = replace(record, rivals=tuple(sorted({*record.rivals, other})))


def remove_conflicts(snapshot: LibrarySnapshot, id: str) -> None:
    """Remove all of a guideline's conflicts, on both sides."""
    for rival in snapshot.entries[id].rivals:
        for one, other in ((id, rival), (rival, id)):
            record = snapshot.entries[one]
            rivals = tuple(each for each in record.rivals if each != other)
            snapshot.entries[one] = replace(record, rivals=rivals)


def _update_rules(snapshot: LibrarySnapshot, new: dict[str, Lesson]) -> list[str]:
    """Move each known rule's lesson from `new` to its guideline. Return the ids of the reworded."""
    by_rule = {record.rule: record for record in snapshot.entries.values() if record.rule}
    reworded = []
    for id, lesson in list(new.items()):
        if old := by_rule.get(rule_id(lesson)):
            others = tuple(other for other in old.lessons if not snapshot.lessons[other].rule)
            record = snapshot.entries[old.id] = replace(old, lessons=(id, *others), withdrawn=False)
            if wording_of(snapshot, old) != wording_of(snapshot, record):
                reworded.append(old.id)
            del new[id]
    return reworded


def _records_to_compare(
    snapshot: LibrarySnapshot, new: Iterable[Lesson], reworded: Sequence[str]
) -> Iterable[GuidelineRecord]:
    """Return the guidelines that must be parsed to assign new lessons and link reworded rules.

    Mined rules are never compared with each other, so most need no parsing when only they change.
    """

    def is_mined(record: GuidelineRecord) -> bool:
        return bool(record.rule) and not (record.decision.edit or _is_owners(snapshot, record))

    records = snapshot.entries.values()
    if any(x.verbatim or not x.rule for x in new) or not all(
        is_mined(snapshot.entries[id]) for id in reworded
    ):
        return records
    changed = set(reworded)
    return [r for r in records if r.id in changed or r.rivals or not is_mined(r)]


def _is_owners(snapshot: LibrarySnapshot, record: GuidelineRecord) -> bool:
    """Whether a guideline's rule is in the owner's own words."""
    return any(x.rule and x.verbatim for x in snapshot.lessons_of(record)[:1])


class _Assigner:
    """Holds the parsed texts and their indexes while lessons are assigned."""

    def __init__(self, snapshot: LibrarySnapshot, records: Iterable[GuidelineRecord]) -> None:
        self._snapshot = snapshot
        self._all = _WordIndex()
        self._all_but_mined_rules = _WordIndex()
        self._first_lesson: dict[str, ParsedAdvice] = {}
        self._delivered: dict[str, ParsedAdvice] = {}
        self._by_check: dict[Check, str] = {}
        for record in records:
            if record.lessons or record.decision.edit:
                self._index(record, parse_guideline(snapshot, record))

    def assign(self, id: str) -> None:
        lesson = self._snapshot.lessons[id]
        parsed = parse_lesson(lesson)
        neighbors = self._neighbors(parsed, bool(lesson.rule), lesson.verbatim)
        if lesson.kind == "example":  # it is no advice, so it neither repeats nor opposes any
            neighbors = []
        repeated = (
            record
            for record in neighbors
            if not (lesson.rule and record.rule) and self._is_repeat(record, parsed)
        )
        if found := next(repeated, None) or self._with_same_check(lesson, parsed):
            self._join(found, id, parsed)
            return
        record = GuidelineRecord(
            id=_new_id(lesson, parsed, self._snapshot.entries),
            lessons=(id,),
            rule=rule_id(lesson),
            judged=bool(lesson.rule) or lesson.is_imported,
        )
        self._snapshot.entries[record.id] = record
        self._index(record, parsed)
        self._link_conflicts(record.id, neighbors)

    def find_conflicts(self, id: str) -> None:
        record = self._snapshot.entries[id]
        if self._snapshot.is_example(record):
            return
        earlier = [self._snapshot.entries[r] for r in record.rivals if r in self._delivered]
        remove_conflicts(self._snapshot, id)
        is_rule = bool(record.rule) and not record.decision.edit
        near = self._neighbors(self._delivered[id], is_rule, _is_owners(self._snapshot, record))
        self._link_conflicts(id, [other for other in earlier + near if other.id != id])

    def _neighbors(
        self, parsed: ParsedAdvice, is_rule: bool, is_owners: bool
    ) -> list[GuidelineRecord]:
        """A miner settles its own rules' conflicts. A mined rule may still oppose an owner's."""
        index = self._all_but_mined_rules if is_rule and not is_owners else self._all
        return [
            record
            for record in (self._snapshot.entries[id] for id in index.nearest(parsed))
            if not (is_rule and record.rule) or _is_owners(self._snapshot, record) != is_owners
        ]

    def _is_repeat(self, record: GuidelineRecord, parsed: ParsedAdvice) -> bool:
        first, delivered = self._first_lesson[record.id], self._delivered[record.id]
        if record.decision.edit or record.wording or record.rule:
            return repeats(first, parsed) or repeats(delivered, parsed)
        # Both, or two texts that each add something else to the first lesson would become one.
        return repeats(first, parsed) and repeats(delivered, parsed)

    def _with_same_check(self, lesson: Lesson, parsed: ParsedAdvice) -> GuidelineRecord | None:
        """A teacher's lessons with one check are about one mistake, whatever their words."""
        check = _identifying_check(lesson)
        id = self._by_check.get(check) if check else None
        if id is None or conflict(self._delivered[id], parsed):
            return None
        return self._snapshot.entries[id]

    def _join(self, record: GuidelineRecord, id: str, parsed: ParsedAdvice) -> None:
        if rule := rule_id(self._snapshot.lessons[id]):
            record = replace(record, lessons=(id, *record.lessons), rule=rule, wording=None)
        else:
            record = replace(record, lessons=(*record.lessons, id))
        self._snapshot.entries[record.id] = record
        if len(parsed.key) > len(self._delivered[record.id].key):
            self._delivered[record.id] = parse_guideline(self._snapshot, record)

    def _link_conflicts(self, id: str, others: Iterable[GuidelineRecord]) -> None:
        for other in others:
            if conflict(self._delivered[id], self._delivered[other.id]):
                add_conflict(self._snapshot, id, other.id)

    def _index(self, record: GuidelineRecord, delivered: ParsedAdvice) -> None:
        first = delivered
        if record.lessons and (len(record.lessons) > 1 or record.decision.edit):
            first = parse_lesson(self._snapshot.lessons[record.lessons[0]])
        self._first_lesson[record.id], self._delivered[record.id] = first, delivered
        if self._snapshot.is_example(record):
            return
        for check in filter(None, map(_identifying_check, self._snapshot.lessons_of(record))):
            self._by_check.setdefault(check, record.id)
        is_mined = record.rule and not _is_owners(self._snapshot, record)
        for index in [self._all] if is_mined else [self._all, self._all_but_mined_rules]:
            index.add(record.id, first)
            if delivered.key != first.key:
                index.add(record.id, delivered)


def _identifying_check(lesson: Lesson) -> Check | None:
    """A teacher's check, unless it fires before every call of its tool and so tells nothing."""
    check = lesson.check if is_from_teacher(lesson) and not lesson.refused else None
    return check if check and check.to_json()["if"] else None


def _new_id(lesson: Lesson, parsed: ParsedAdvice, taken: Mapping[str, GuidelineRecord]) -> str:
    """Hash the rule or the words, so that other libraries give the same advice the same id."""
    name = rule_id(lesson) or [parsed.key, sorted(parsed.tools)]
    ids = (digest(name, attempt, length=settings.ID_LENGTH) for attempt in count())
    return next(id for id in ids if id not in taken)


class _WordIndex:
    """Finds the few guidelines whose words are most like a text's, at a cost that does not grow."""

    def __init__(self) -> None:
        self._postings: defaultdict[object, list[str]] = defaultdict(list)

    def add(self, id: str, parsed: ParsedAdvice) -> None:
        for key in self._exact_keys(parsed) + self._word_keys(parsed):
            self._postings[key].append(id)

    def nearest(self, parsed: ParsedAdvice) -> list[str]:
        limit, room = settings.MAX_NEIGHBORS, settings.MAX_POSTINGS
        exact = [id for k in self._exact_keys(parsed) for id in self._postings.get(k, [])[-limit:]]
        shared: Counter[str] = Counter()
        for ids in sorted(filter(None, map(self._postings.get, self._word_keys(parsed))), key=len):
            shared.update(ids[-room:])
            room -= len(ids)
            if room <= 0:
                break
        return list(dict.fromkeys(exact + [id for id, _ in shared.most_common(limit)]))

    @staticmethod
    def _exact_keys(parsed: ParsedAdvice) -> list[object]:
        """The same text, or the same subject, is found however common its words are."""
        subject = " ".join(sorted(parsed.advice.subject | parsed.condition.subject))
        return [("text", parsed.key, parsed.tools), ("subject", subject)]

    @staticmethod
    def _word_keys(parsed: ParsedAdvice) -> list[object]:
        terms = parsed.terms
        return list(dict.fromkeys([*terms, *map(" ".join, pairwise(terms))]))


# Similar meaning


def embed_wordings(wordings: Sequence[Wording], load: EmbedderLoader) -> "tuple[Rows, float]":
    """Give a unit vector for each wording, and the cosine from which two may be the same advice."""
    if embedder := load():
        texts = [f"{wording.when}\n{wording.text}".strip() for wording in wordings]
        return embedder.embed(texts), settings.MIN_EMBEDDING_COSINE
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        analyzer=lambda wording: set(parse_advice(wording.text, wording.when).terms),
        n_features=settings.WORD_VECTOR_SIZE,
    )
    return hasher.transform(wordings).astype("float32").toarray(), settings.MIN_WORD_COSINE


def hold_lookalikes(snapshot: LibrarySnapshot, load: EmbedderLoader) -> None:
    """Hold for review each new guideline that may be a retired or private one in other words.

    Similar meaning is enough here, since a mistake costs one review and loses nothing.
    """
    records = [record for record in snapshot.entries.values() if not snapshot.is_example(record)]
    blocked = [r for r in records if (r.decision.retired or r.decision.private) and r.lessons]
    new = [r for r in records if not r.guideline and any(not _both_rules(r, b) for b in blocked)]
    if not new:
        return
    # If an edited guideline comes back, it is in the miner's words.
    blocked += [
        replace(r, decision=replace(r.decision, edit=None)) for r in blocked if r.decision.edit
    ]
    rows, min_cosine = embed_wordings([wording_of(snapshot, r) for r in blocked + new], load)
    for record, row in zip(new, rows[len(blocked) :], strict=True):
        cosines = rows[: len(blocked)] @ row
        for position in (-cosines).argsort(kind="stable")[: int((cosines >= min_cosine).sum())]:
            if _may_be_rewording(snapshot, record, blocked[position]):
                snapshot.entries[record.id] = replace(record, resembles=blocked[position].id)
                break


def _both_rules(new: GuidelineRecord, old: GuidelineRecord) -> bool:
    """Two rules that a miner still finds are distinct. A withdrawn one may be back, renamed."""
    return bool(new.rule and old.rule) and not old.withdrawn


def _may_be_rewording(
    snapshot: LibrarySnapshot, new: GuidelineRecord, old: GuidelineRecord
) -> bool:
    if _both_rules(new, old):
        return False
    a, b = parse_guideline(snapshot, new), parse_guideline(snapshot, old)
    return not about_different_things(a, b) and not conflict(a, b)
