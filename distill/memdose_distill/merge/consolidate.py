"""Adds lessons to a snapshot of the library, and removes them."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from memdose_distill.merge.assign import (
    EmbedderLoader,
    assign_lessons,
    hold_lookalikes,
    remove_conflicts,
)
from memdose_distill.merge.derive import derive
from memdose_distill.merge.judge import Judge, judge_new
from memdose_distill.merge.records import (
    GuidelineRecord,
    LibrarySnapshot,
    Wording,
    lesson_id,
    rule_id,
)
from memdose_distill.merge.replays import RunReader, replay_checks
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Citation, Lesson


def consolidate(
    snapshot: LibrarySnapshot,
    lessons: Iterable[Lesson],
    embedder: EmbedderLoader,
    judge: Judge | None = None,
    progress: Progress = SILENT,
    read_runs: RunReader | None = None,
) -> list[tuple[str, str]]:
    """Add lessons to the snapshot, merge the repeats, and derive every guideline.

    Args:
        snapshot: It is changed in place.
        lessons: Those that the snapshot already has are skipped.
        embedder: Loads the embedding model, if that is needed.
        judge: Merges rewordings. Without one, only close repeats are merged.
        progress: Advances once for each new lesson.
        read_runs: Gives the mined runs. Without it, new checks are not tested.

    Returns:
        Each group of guidelines that the judge failed on, with the reason.
    """
    assign_lessons(snapshot, lessons, progress)
    if read_runs:
        replay_checks(snapshot, read_runs)
    failures = judge_new(snapshot, judge, embedder) if judge else []
    hold_lookalikes(snapshot, embedder)
    derive(snapshot)
    return failures


def keep_only_rules(snapshot: LibrarySnapshot, lessons: Sequence[Lesson]) -> None:
    """Mark as withdrawn each rule that is not among `lessons`, which are all that miners found.

    The list of requests that need no example was never advice, so no record is kept of it.
    """
    found = {rule_id(lesson) for lesson in lessons}
    lists = {id: x for id, x in snapshot.lessons.items() if x.kind == "example" and not x.tools}
    drop_lessons(snapshot, {id for id, x in lists.items() if x.rule and rule_id(x) not in found})
    for id, record in snapshot.entries.items():
        if record.rule and record.withdrawn == (record.rule in found):
            snapshot.entries[id] = replace(record, withdrawn=record.rule not in found)


def follow_runs(snapshot: LibrarySnapshot, successors: Mapping[str, str]) -> None:
    """Move citations from runs' old ids to their new ones. A grown log keeps the cited steps."""

    def follow(citations: Iterable[Citation]) -> tuple[Citation, ...]:
        return tuple(replace(c, run=successors.get(c.run, c.run)) for c in citations)

    for record in list(snapshot.entries.values()):
        ids = []
        for id, lesson in zip(record.lessons, snapshot.lessons_of(record), strict=True):
            moved = follow(lesson.citations)
            if moved != lesson.citations and not lesson.rule:
                lesson = replace(lesson, citations=moved)
                snapshot.lessons[id := lesson_id(lesson)] = lesson
            ids.append(id)
        decision = replace(record.decision, citations=follow(record.decision.citations))
        lessons = tuple(dict.fromkeys(ids))
        snapshot.entries[record.id] = replace(record, lessons=lessons, decision=decision)


def drop_lessons(snapshot: LibrarySnapshot, ids: Set[str]) -> None:
    """Remove lessons, and the guidelines that had nothing else. Call `derive` afterwards."""
    for id in [id for id, r in snapshot.entries.items() if not ids.isdisjoint(r.lessons)]:
        record = snapshot.entries[id] = _without(snapshot, snapshot.entries[id], ids)
        if not (record.lessons or record.decision.edit or record.decision.retired):
            _remove_guideline(snapshot, id)


def _without(snapshot: LibrarySnapshot, record: GuidelineRecord, ids: Set[str]) -> GuidelineRecord:
    left = tuple(id for id in record.lessons if id not in ids)
    # The judge's wording used every lesson. A retired record stays, to keep its rule out.
    wording = None if left else Wording("(forgotten)")
    has_rule = any(snapshot.lessons[id].rule for id in left)
    checks = {record.decision.check, *(snapshot.lessons[id].check for id in left)}
    return replace(
        record,
        lessons=left,
        wording=wording,
        withdrawn=record.withdrawn and has_rule,
        replays=tuple(result for result in record.replays if result.check in checks),
    )


def _remove_guideline(snapshot: LibrarySnapshot, id: str) -> None:
    remove_conflicts(snapshot, id)
    del snapshot.entries[id]
    for other in list(snapshot.entries.values()):
        if other.decision.lost_to == id:
            decision = replace(other.decision, lost_to="")
            snapshot.entries[other.id] = replace(other, decision=decision)
        elif other.merged_into == id:
            del snapshot.entries[other.id]
