"""Importing guidelines that were written elsewhere, and following changes to their files.

`import_lessons` takes another tool's guidelines. `init` takes what a repository states.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from memdose_distill.grounding.ground import screen
from memdose_distill.importers.read import SOURCE_FILE_KEY
from memdose_distill.importers.repository import RepositoryScan, scan_repository
from memdose_distill.library.caches import cached_embedder
from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.history import ChangeSummary, counted, summarise_change
from memdose_distill.library.store import Store, retry_on_conflict
from memdose_distill.merge.assign import find_conflicts
from memdose_distill.merge.consolidate import consolidate, drop_lessons
from memdose_distill.merge.derive import derive
from memdose_distill.merge.records import LibrarySnapshot, lesson_id
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Lesson

_MAX_FILES_IN_CAUSE = 3
"""More files than this are counted in the log, not named, to keep its lines short."""


@retry_on_conflict
def import_lessons(
    store: Store, lessons: Sequence[Lesson], progress: Progress = SILENT
) -> ChangeSummary:
    """Merge imported lessons into the guidelines, as one version and without a model.

    What an earlier import of the same file brought, and the file no longer says, is withdrawn.
    """
    lessons = [screen(lesson) for lesson in lessons]
    before, draft = store.begin_change()
    consolidate(
        draft, lessons, lambda: cached_embedder(store), progress=progress, read_runs=store.runs
    )
    if outdated := _outdated(draft, lessons):
        _withdraw(draft, outdated, before)
    files = sorted({lesson.origin.removeprefix("import:") for lesson in lessons})
    named = ", ".join(files) if len(files) <= _MAX_FILES_IN_CAUSE else counted(len(files), "file")
    store.commit(before, draft, f"import {named}")
    return summarise_change(before, draft)


def _outdated(snapshot: LibrarySnapshot, lessons: Sequence[Lesson]) -> set[str]:
    """Find the lessons of earlier imports that the same files no longer hold."""
    current = {lesson_id(lesson) for lesson in lessons}
    from_files = [lesson for lesson in lessons if SOURCE_FILE_KEY in lesson.imported]
    files = {lesson.imported[SOURCE_FILE_KEY] for lesson in from_files}
    # A retired guideline keeps its lessons, by which it is recognised when it comes back.
    entries = [entry for entry in snapshot.entries.values() if not entry.decision.retired]
    others = {id: snapshot.lessons[id] for e in entries for id in e.lessons if id not in current}
    # Format 1 kept only a file's name. It is the same file if it still says something it said.
    # A lesson with a "source" came from `init`, which keeps it up to date.
    by_name_only = {
        id: lesson
        for id, lesson in others.items()
        if lesson.imported.keys().isdisjoint((SOURCE_FILE_KEY, "source"))
    }
    said = {(lesson.origin, lesson.text) for lesson in from_files}
    names = {x.origin for x in by_name_only.values() if (x.origin, x.text) in said}
    same_file = {id for id, x in others.items() if x.imported.get(SOURCE_FILE_KEY) in files}
    return same_file | {id for id, x in by_name_only.items() if x.origin in names}


def _withdraw(draft: LibrarySnapshot, lessons: set[str], before: LibrarySnapshot) -> None:
    """Drop lessons. A guideline that its file reworded passes on its pin and its privacy."""
    touched = [entry for entry in draft.entries.values() if not lessons.isdisjoint(entry.lessons)]
    new = {
        entry.guideline.text: id
        for id, entry in draft.entries.items()
        if entry.guideline and id not in before.entries
    }
    drop_lessons(draft, lessons)
    for old in touched:
        if old.id in draft.entries or not (old.decision.pinned or old.decision.private):
            continue
        for text in get_close_matches(old.guideline.text if old.guideline else "", new, n=1):
            heir = draft.entries[new[text]]
            kept = replace(heir.decision, pinned=old.decision.pinned, private=old.decision.private)
            draft.entries[heir.id] = replace(heir, decision=kept)
    for id, entry in draft.entries.items():
        if entry.resembles and entry.resembles not in draft.entries:
            draft.entries[id] = replace(entry, resembles="")
    for old in touched:
        left = draft.entries.get(old.id)
        if left and left.lessons and old.rivals:
            find_conflicts(draft, old.id)
    derive(draft)


@retry_on_conflict
def init(
    store: Store, scan: RepositoryScan, lessons: Sequence[Lesson]
) -> tuple[ChangeSummary, LibrarySnapshot]:
    """Import `lessons` from a repository, and update what was imported from it before.

    Returns:
        What changed, and the new version.
    """
    before, draft = store.begin_change()
    _update_from(draft, scan)
    consolidate(draft, lessons, lambda: cached_embedder(store))
    _update_from(draft, scan)  # a reworded rule may have joined the guideline of its old wording
    derive(draft)
    store.commit(before, draft, f"init {scan.root.name}")
    return summarise_change(before, draft), draft


@retry_on_conflict
def check_sources(store: Store) -> None:
    """Hold back what `init` imported and its files no longer say. No change makes no version.

    A repository that is not on this machine is taken to be unchanged.
    """
    before = store.snapshot()
    roots = {root for id in before.placed() if (root := _repository_of(before.lessons[id]))}
    scans = [scan_repository(Path(root)) for root in sorted(roots) if Path(root).is_dir()]
    draft = before.copy()
    if sum(_update_from(draft, scan) for scan in scans):
        store.database.check()
        derive(draft)
        store.commit(before, draft, "files that init read have changed")


def follow_repositories(store: Store) -> None:
    """Like `check_sources`, but do nothing if the library cannot be written."""
    with suppress(LibraryUnwritable):
        check_sources(store)


def taken_from(snapshot: LibrarySnapshot, root: Path) -> dict[str, Lesson]:
    """Map the id of each guideline that came from a repository to its first lesson from there."""
    return {
        id: lesson
        for id, entry in snapshot.entries.items()
        for lesson in reversed(snapshot.lessons_of(entry))
        if _repository_of(lesson) == str(root)
    }


def _repository_of(lesson: Lesson) -> str:
    source = lesson.imported.get("source")
    return str(source.get("root", "")) if isinstance(source, dict) else ""


def _update_from(draft: LibrarySnapshot, scan: RepositoryScan) -> bool:
    """Move each lesson with its line, or mark it stale if no file says it. True if any changed."""
    stated = [*scan.variants, *scan.passages, *scan.lessons]
    anywhere = {(lesson.text, lesson.when): lesson for lesson in stated}
    in_place = {(lesson.text, lesson.when, lesson.origin): lesson for lesson in stated}
    unchanged = set(map(lesson_id, stated))

    def current(old: Lesson) -> Lesson:
        if _repository_of(old) != str(scan.root) or lesson_id(old) in unchanged:
            return old
        words = old.text, old.when
        return in_place.get((*words, old.origin)) or anywhere.get(words) or _mark_stale(old)

    changed = False
    for entry in list(draft.entries.values()):
        old = draft.lessons_of(entry)
        lessons = list(map(current, old))
        lessons = [lesson for lesson in lessons if "stale" not in lesson.imported] or lessons
        if lessons != old:
            ids = {lesson_id(lesson): lesson for lesson in lessons}
            draft.lessons.update(ids)
            draft.entries[entry.id] = replace(entry, lessons=tuple(ids))
            if entry.rivals:
                find_conflicts(draft, entry.id)
            changed = True
    return changed


def _mark_stale(lesson: Lesson) -> Lesson:
    source = lesson.imported["source"]
    why = f"{source['file']} no longer says this, as it did on line {source['line']}"
    return replace(lesson, doubt=why, imported={**lesson.imported, "stale": why})
