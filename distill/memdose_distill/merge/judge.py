"""An LLM merges the rewordings that code cannot be sure of. Code checks each of its proposals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product, starmap
from typing import TYPE_CHECKING, Any, Protocol

from memdose_distill.grounding.injection import suspicion
from memdose_distill.llm.attempts import is_given_up, record_failure
from memdose_distill.llm.concurrency import map_unordered
from memdose_distill.llm.errors import JobStopped, ModelError
from memdose_distill.merge import settings
from memdose_distill.merge.assign import (
    EmbedderLoader,
    add_conflict,
    embed_wordings,
    remove_conflicts,
)
from memdose_distill.merge.compare import (
    about_different_things,
    mergeable,
    opposition,
    overlap,
    unknown_names,
)
from memdose_distill.merge.merge_text import (
    facts,
    main_lesson,
    parse_guideline,
    parse_lesson,
    usable_lessons,
    wording_of,
)
from memdose_distill.merge.parse import ParsedAdvice, parse_advice
from memdose_distill.merge.records import Decision, GuidelineRecord, LibrarySnapshot, Wording
from memdose_distill.merge.support import is_contradicted
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import PaidWork
from memdose_dosing.storage import digest
from memdose_dosing.text import content_words

if TYPE_CHECKING:
    from memdose_distill.llm.client import LLMClient

PROMPT_VERSION = 1
"""Part of the key of each saved reply. Raising it makes users pay for those replies again."""


@dataclass(frozen=True, slots=True)
class Advice:
    """One text that the judge is shown."""

    text: str
    when: str = ""
    runs: tuple[str, ...] = ()
    """The runs behind it. They are not shown, but forgetting one deletes the saved reply."""


@dataclass(frozen=True, slots=True)
class Merge:
    """Texts that give the same advice."""

    members: tuple[int, ...]
    """Their positions in the group, from 0."""
    text: str = ""
    """One wording for them all. If it is empty, their own words are joined."""
    when: str = ""


@dataclass(frozen=True, slots=True)
class Ruling:
    """What the judge proposes for one group of texts."""

    merges: tuple[Merge, ...] = ()
    conflicts: tuple[tuple[int, int], ...] = ()
    """Pairs of positions that cannot both be followed in the same situation."""
    failed: str = ""
    """Why the group could not be judged. It is sent again at the next mining."""


class Judge(Protocol):
    def judge(self, groups: Sequence[Sequence[Advice]]) -> list[Ruling]:
        """Give one ruling for each group of similar texts, in order.

        The caller ignores positions that do not exist or are used twice, and merges of opposed
        advice. A failed call or a stopped job gives rulings with `failed` set, and does not raise.
        """
        ...


# Applying the rulings


def judge_new(
    snapshot: LibrarySnapshot, judge: Judge, load_embedder: EmbedderLoader
) -> list[tuple[str, str]]:
    """Have each new guideline compared with its neighbours. Return what failed, and why."""
    records = snapshot.entries
    new = {
        record.id
        for record in records.values()
        if not (record.judged or is_contradicted(snapshot, record))
    }
    waiting = {id for id in new if usable_lessons(snapshot, records[id])}
    compared: set[tuple[str, str]] = set()
    failures: list[tuple[str, str]] = []
    for _ in range(settings.MAX_JUDGE_ROUNDS):
        groups = list(_groups(snapshot, waiting, compared, load_embedder)) if waiting else []
        if not groups:
            break
        rulings = judge.judge([[_advice(snapshot, id) for id in group] for group in groups])
        for group, ruling in zip(groups, rulings, strict=True):
            if ruling.failed:
                failures.append((f"merging guidelines like {group[0]}", ruling.failed))
            else:
                compared.update(product(group, group))
                _apply(snapshot, group, ruling, new)
        if failures:
            return failures
        waiting = {id for id in waiting if id in records and records[id].lessons}
    for id in new & records.keys():
        records[id] = replace(records[id], judged=True)
    return []


def _advice(snapshot: LibrarySnapshot, id: str) -> Advice:
    """The judge sees a lesson's own words, because rewriting a rewrite loses more each time."""
    lesson = main_lesson(usable_lessons(snapshot, snapshot.entries[id]))
    return Advice(lesson.text, lesson.when, tuple(sorted({c.run for c in lesson.citations})))


def _groups(
    snapshot: LibrarySnapshot,
    waiting: set[str],
    compared: set[tuple[str, str]],
    load_embedder: EmbedderLoader,
) -> Iterator[list[str]]:
    """Yield disjoint groups, each of one waiting guideline and those that are nearest to it."""
    from sklearn.neighbors import NearestNeighbors

    # A contradicted lesson is left out, so that its words cannot join a guideline that holds.
    usable = {
        id: usable_lessons(snapshot, record)
        for id, record in snapshot.entries.items()
        if not (is_contradicted(snapshot, record) or snapshot.is_example(record))
    }
    ids = sorted(id for id, lessons in usable.items() if lessons)
    if len(ids) < 2:
        return
    lessons = [main_lesson(usable[id]) for id in ids]
    rows, min_cosine = embed_wordings([Wording(x.text, x.when) for x in lessons], load_embedder)
    leaders = [position for position, id in enumerate(ids) if id in waiting]
    count = min(settings.GROUP_CANDIDATES, len(ids))
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(rows)
    taken: set[str] = set()
    for leader, nearest in zip(leaders, search.kneighbors(rows[leaders])[1], strict=True):
        group = [ids[leader]]
        if group[0] in taken:
            continue
        parsed = parse_lesson(lessons[leader])
        for position in nearest:
            id = ids[position]
            if len(group) == settings.MAX_GROUP_SIZE or rows[leader] @ rows[position] < min_cosine:
                break
            if id in taken or id == group[0] or (group[0], id) in compared:
                continue
            other = parse_lesson(lessons[position])
            if (
                parsed.tools & other.tools
                or mergeable(parsed, other)
                or not about_different_things(parsed, other)
            ):
                group.append(id)
        if len(group) > 1:
            taken.update(group)
            yield group


def _apply(snapshot: LibrarySnapshot, group: Sequence[str], ruling: Ruling, new: set[str]) -> None:
    ids = dict(enumerate(group))
    for a, b in ruling.conflicts:
        if a != b and a in ids and b in ids and _may_conflict(snapshot, ids[a], ids[b]):
            add_conflict(snapshot, ids[a], ids[b])
    for merge in ruling.merges:
        members = [snapshot.entries[ids.pop(at)] for at in merge.members if at in ids]
        members.sort(key=lambda r: (_is_movable(r, new), not r.decision.retired, r.id))
        kept: list[str] = []  # Those that the first cannot take may still merge with each other.
        for record in members:
            movable = _is_movable(record, new)
            if not (movable and any(_try_merge(snapshot, id, record.id) for id in kept)):
                kept.append(record.id)
        if len(kept) == 1 < len(members):
            _take_wording(snapshot, kept[0], merge)


def _is_movable(record: GuidelineRecord, new: set[str]) -> bool:
    """A guideline that was judged before, or that anyone has decided on, keeps its id."""
    return record.id in new and not record.rule and record.decision == Decision()


def _may_conflict(snapshot: LibrarySnapshot, a: str, b: str) -> bool:
    first, second = snapshot.entries[a], snapshot.entries[b]
    x, y = parse_guideline(snapshot, first), parse_guideline(snapshot, second)
    if first.rule and second.rule:
        return False
    if x.tools & y.tools:  # Two ways to use one tool can conflict with no word in common.
        return True
    if about_different_things(x, y):
        return False
    shared = overlap(set(x.terms), set(y.terms))
    return bool(opposition(x, y)) or shared >= settings.MIN_CONFLICT_OVERLAP


def _parsed_lessons(snapshot: LibrarySnapshot, record: GuidelineRecord) -> list[ParsedAdvice]:
    distinct = {(x.text, x.when): x for x in usable_lessons(snapshot, record)}
    return [parse_lesson(lesson) for lesson in distinct.values()]


def _audience(snapshot: LibrarySnapshot, record: GuidelineRecord) -> set[object]:
    """Where the advice is given. A merge must not narrow or widen that for either side."""
    lessons = usable_lessons(snapshot, record)
    return {(bool(x.projects), x.by_request, x.verbatim, bool(x.superseded)) for x in lessons}


def _catch_same_mistake(a: GuidelineRecord, b: GuidelineRecord) -> bool | None:
    """Whether two guidelines' checks fire in a common failed run. `None` unless both have one.

    If they do, the log confirms the judge. If not, a merge would lose one of the two checks.
    """
    ours, theirs = (
        {c.run for result in record.replays if result.verdict == "holds" for c in result.confirming}
        for record in (a, b)
    )
    return not ours.isdisjoint(theirs) if ours and theirs else None


def _try_merge(snapshot: LibrarySnapshot, into: str, id: str) -> bool:
    """Move the lessons of guideline `id` to another, unless code finds a reason against it."""
    target, record = snapshot.entries[into], snapshot.entries[id]
    if id in target.rivals or _audience(snapshot, target) != _audience(snapshot, record):
        return False
    pairs = product(_parsed_lessons(snapshot, target), _parsed_lessons(snapshot, record))
    same_mistake = _catch_same_mistake(target, record)
    if same_mistake is False or not (same_mistake or all(starmap(mergeable, pairs))):
        return False
    replays = tuple({result.check: result for result in target.replays + record.replays}.values())
    merged = replace(target, lessons=target.lessons + record.lessons, replays=replays)
    limit = max(settings.MAX_MERGED_LENGTH, len(wording_of(snapshot, target).text))
    if len(wording_of(snapshot, merged).text) > limit:
        return False
    snapshot.entries[into] = merged
    remove_conflicts(snapshot, id)
    for rival in record.rivals:
        add_conflict(snapshot, into, rival)
    if old := record.guideline:  # People may know its id, so it stays as a pointer.
        snapshot.entries[id] = GuidelineRecord(
            id=id, judged=True, merged_into=into, wording=Wording(old.text, old.when), guideline=old
        )
    else:
        del snapshot.entries[id]
    return True


def _take_wording(snapshot: LibrarySnapshot, id: str, merge: Merge) -> None:
    """Use the judge's wording only if it says what the merged lessons say, and adds no fact."""
    record, text, when = snapshot.entries[id], merge.text.strip(), merge.when.strip()
    if record.rule or record.decision != Decision() or not text or suspicion(f"{text}\n{when}"):
        return
    proposed, lessons = parse_advice(text, when), _parsed_lessons(snapshot, record)
    known, terms = {term for lesson in lessons for term in lesson.terms}, set(proposed.terms)
    if (
        not set.intersection(*(unknown_names(proposed, lesson) for lesson in lessons))
        and set(proposed.advice.numbers + proposed.advice.units) <= known
        and len(known & terms) >= settings.MIN_TERMS_FROM_LESSONS * len(terms) > 0
        and not any(opposition(proposed, lesson) for lesson in lessons)
    ):
        when = when or main_lesson(usable_lessons(snapshot, record)).when
        snapshot.entries[id] = replace(record, wording=Wording(text, when))


# Asking the model


class ModelJudge:
    """A `Judge` that makes one LLM call for each group, and saves each reply as it arrives."""

    def __init__(self, llm: "LLMClient", paid: PaidWork, progress: Progress = SILENT) -> None:
        self._llm, self._paid, self._progress = llm, paid, progress
        self._stopped = ""

    def judge(self, groups: Sequence[Sequence[Advice]]) -> list[Ruling]:
        """Give one ruling for each group, in order."""
        self._progress.start("Judging merges", len(groups))
        rulings = dict(
            map_unordered(
                lambda number: (number, self._judge_group(groups[number])),
                range(len(groups)),
                self._llm.concurrency,
            )
        )
        return [rulings[number] for number in range(len(groups))]

    def _judge_group(self, group: Sequence[Advice]) -> Ruling:
        texts, model = [(advice.text, advice.when) for advice in group], self._llm.settings
        key = digest("merges", PROMPT_VERSION, model.name, texts, *model.key_parts)
        runs = sorted({run for advice in group for run in advice.runs})
        try:
            reply = self._paid.paid(key)
            if reply is None and is_given_up(self._paid, key, model):
                self._progress.note(
                    f"{len(group)} similar guidelines stay apart: the judge keeps failing on them."
                )
                return Ruling()
            if reply is None:
                reply = self._ask(group)
                self._paid.save_paid(key, reply, runs)
        except JobStopped as stop:
            self._stopped = str(stop)
            return Ruling(failed=self._stopped)
        except ModelError as error:
            record_failure(self._paid, key, model, runs, error)
            return Ruling(failed=str(error))
        finally:
            self._progress.advance()
        return Ruling(
            tuple(merge for given in reply["merges"] if (merge := _read_merge(given, group))),
            tuple((first, second) for first, second in reply["conflicts"]),
        )

    def _ask(self, group: Sequence[Advice]) -> dict[str, Any]:
        if self._stopped:
            raise JobStopped(self._stopped)
        from memdose_distill.llm.dspy_adapter import run_program
        from memdose_distill.merge.judge_program import MergeJudge, Opposed, Same

        advice = "\n".join(_numbered_line(number, item) for number, item in enumerate(group))
        reply = run_program(MergeJudge(), self._llm, settings.JUDGE_REPLY_TOKENS, advice=advice)
        merges = [item.model_dump() for item in reply["merges"] if isinstance(item, Same)]
        conflicts = [[c.first, c.second] for c in reply["conflicts"] if isinstance(c, Opposed)]
        if unreadable := sum(map(len, reply.values())) - len(merges) - len(conflicts):
            self._progress.note(f"{unreadable} of the items in a judge's reply could not be read.")
        return {"merges": merges, "conflicts": conflicts}


def _numbered_line(number: int, advice: Advice) -> str:
    when = f" (applies: {advice.when})" if advice.when else ""
    return " ".join(f"[{number}] {advice.text}{when}".split())


def _read_merge(given: Mapping[str, Any], group: Sequence[Advice]) -> Merge | None:
    members = tuple(sorted({n for n in given["members"] if 0 <= n < len(group)}))
    if len(members) < 2:
        return None
    text, when = given["text"].strip(), given["when"].strip()
    if _is_faithful(text, when, [group[number] for number in members]):
        return Merge(members, text, when)
    return Merge(members)


def _is_faithful(text: str, when: str, members: Sequence[Advice]) -> bool:
    """The members were grounded and the new wording was not, so it may add and drop no fact."""
    new, old = f"{text}\n{when}", "\n".join(f"{m.text}\n{m.when}" for m in members)
    words, shortest = content_words(text), min(len(content_words(m.text)) for m in members)
    return (
        text.endswith((".", "!", ")", "`"))
        and (text + when).isprintable()
        and not suspicion(new)
        and facts(new) == facts(old)
        and len(words & content_words(old)) >= settings.MIN_WORDS_FROM_LESSONS * len(words)
        and len(words) >= settings.MIN_WORDING_LENGTH_SHARE * shortest > 0
    )
