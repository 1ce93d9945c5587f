"""Mining: from the stored runs to the library's next version."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING

from memdose_distill.library.caches import StoredCorpus, cached_embedder
from memdose_distill.library.failures import Failures, failures_in, save_diagnoses
from memdose_distill.library.history import (
    ChangeSummary,
    clear_rolled_back,
    counted,
    retire_rolled_back,
    summarise_change,
)
from memdose_distill.library.inbox import take_in
from memdose_distill.library.runs import Added
from memdose_distill.library.store import Store, retry_on_conflict
from memdose_distill.merge.consolidate import (
    consolidate,
    drop_lessons,
    follow_runs,
    keep_only_rules,
)
from memdose_distill.merge.merge_text import main_lesson, usable_lessons
from memdose_distill.merge.records import LibrarySnapshot, Source, rule_id
from memdose_distill.merge.support import count_scenarios, sources_of
from memdose_distill.miners.llm.mine import SavedProgram
from memdose_distill.miners.llm.prompt import KnownGuideline
from memdose_distill.miners.protocol import Findings
from memdose_distill.miners.table import mine_without_model
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Lesson, Run, Usage
from memdose_distill.tool_calls.parse import tools_used

if TYPE_CHECKING:
    from memdose_distill.llm.client import LLMClient
    from memdose_distill.miners.people.moments import Moment

_TASK_CHARACTERS = 1000
"""How much of a run's task is kept for retrieval. The embedder reads no more than about this."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Mined:
    """The result of mining."""

    runs: int
    """All the runs that the guidelines now rest on."""
    new_runs: int
    held_out: int = 0
    """Stored runs of a dev or test split, which are never mined."""
    estimated: int = 0
    """Mined runs whose outcomes are estimates. `failures.unknown` counts them too."""
    stored: Added = field(default_factory=Added)
    tally: ChangeSummary
    usage: Usage = field(default_factory=Usage)
    failed: tuple[tuple[str, str], ...] = ()
    """The work that a miner or the judge could not finish: where, and why."""
    failures: Failures
    """The mined runs that failed, by cause."""
    why_nothing: str = ""
    """Why no guideline was added or changed."""

    @property
    def guidelines(self) -> int:
        return self.tally.guidelines

    @property
    def version(self) -> int:
        return self.tally.version


def mine(
    store: Store,
    runs: Iterable[Run] = (),
    teacher: "LLMClient | None" = None,
    progress: Progress = SILENT,
    *,
    redacted: bool = False,
    cause: str = "",
    program: SavedProgram | None = None,
) -> Mined:
    """Store `runs`, then learn from all stored runs that are not held out, as one version.

    What the teacher could not finish is in `Mined.failed`. The rest is kept, and mining again
    resumes.

    Args:
        teacher: The LLM that reads the runs too, and judges merges.
        redacted: The runs are redacted already.
        cause: Where the runs came from, for the log.
        program: An optimised program for the teacher, in place of the built-in one.
    """
    store.database.check()
    with _without_garbage_collection():
        store.guidelines()  # finds damaged records before anything is written
    take_in(store.database, wait=True)
    stored = store.add_runs(runs, redacted=redacted, given=True)
    spent_before = teacher.usage if teacher else Usage()
    # A teacher may take hours, which is too long to go without.
    pause = nullcontext() if teacher else _without_garbage_collection()
    with _one_miner_at_a_time(store, progress), pause:
        mined, snapshot = _make_version(store, teacher, progress, cause, program)
    mined = replace(
        mined,
        held_out=store.count_held_out(),
        stored=stored,
        usage=teacher.usage.since(spent_before) if teacher else Usage(),
    )
    if mined.tally.added or mined.tally.changed or mined.failed:
        return mined
    return replace(mined, why_nothing=_why_nothing(store, snapshot, mined, teacher is not None))


def estimate(
    store: Store,
    teacher: "LLMClient",
    progress: Progress = SILENT,
    program: SavedProgram | None = None,
) -> Usage:
    """Estimate what the teacher would spend on reading the mined runs. Judging merges is extra."""
    from memdose_distill.miners.llm.mine import estimate_mining, teacher_context
    from memdose_distill.miners.people.teacher import estimate_wording

    snapshot = store.snapshot()
    corpus = StoredCorpus(store, snapshot.sources)
    context = teacher_context(corpus, program, _known_guidelines(snapshot))
    usage = estimate_mining(corpus.tasks(), teacher, store, context)
    return usage + estimate_wording(suggest(store), teacher, store)


def suggest(store: Store, since: str = "") -> "list[Moment]":
    """Rank the moments of the owner's conversations that may hold a lesson, the best first.

    A moment that a guideline cites is left out, unless that guideline still waits for review.

    Args:
        since: A date such as `2026-01-31`. Runs that began before it are left out.
    """
    from memdose_distill.miners.people.moments import find_moments

    runs = (r for r in store.runs(store.minable()) if r.from_owner and (r.time or since) >= since)
    if not (first := next(runs, None)):  # the embedder is slow to load
        return []
    snapshot = store.snapshot()
    cited = {
        (citation.run, step)
        for record in snapshot.entries.values()
        if record.guideline and record.guideline.status != "candidate"
        for citation in chain(
            record.decision.citations, *(x.citations for x in snapshot.lessons_of(record))
        )
        for step in citation.steps
    }
    return find_moments(chain([first], runs), cached_embedder(store), cited)


@retry_on_conflict
def _make_version(
    store: Store,
    teacher: "LLMClient | None",
    progress: Progress,
    origin: str,
    program: SavedProgram | None,
) -> tuple[Mined, LibrarySnapshot]:
    """Run the miners, merge their lessons into the guidelines, and commit."""
    before, draft = store.begin_change()
    new_runs = _update_sources(store, draft, progress)
    corpus = StoredCorpus(store, draft.sources)
    with _without_garbage_collection():
        findings = mine_without_model(corpus, progress)
    judge = None
    if teacher:
        from memdose_distill.merge.judge import ModelJudge
        from memdose_distill.miners.people.teacher import word_moments

        known = _known_guidelines(draft, (x for found in findings for x in found.lessons))
        findings.append(_mine_with_teacher(corpus, teacher, progress, program, known))
        if not findings[-1].stopped:
            findings.append(word_moments(suggest(store), teacher, store, progress))
        # After an outage the judge would fail too. What it has not seen waits for the next time.
        if not any(found.stopped for found in findings):
            judge = ModelJudge(teacher, store, progress)
    lessons = [lesson for found in findings for lesson in found.lessons]
    failed = [failure for found in findings for failure in found.failed]

    if gone := before.sources.keys() - draft.sources.keys():
        _drop_gone_runs(store, draft, gone, lessons)
    keep_only_rules(draft, lessons)
    failed += consolidate(
        draft, lessons, lambda: cached_embedder(store), judge, progress, store.runs_to_mine
    )
    retired = retire_rolled_back(store, before, draft)

    cause = f"mine {counted(new_runs, 'new run')}"
    cause += f" from {origin}" if origin else ""
    cause += f" with {teacher.settings.name}" if teacher else ""
    store.commit(before, draft, cause)
    if retired:
        clear_rolled_back(store, [draft.entries[id] for id in retired])
        progress.note(
            f"Found again, and retired because you rolled them back: {', '.join(retired)}. "
            "To deliver one, run `memdose retire --undo ID`."
        )
    mined = Mined(
        runs=len(draft.sources),
        new_runs=new_runs,
        estimated=sum(source.estimated for source in draft.sources.values()),
        tally=summarise_change(before, draft),
        failures=failures_in(draft, corpus, {r: c for x in findings for r, c in x.causes.items()}),
        failed=tuple(failed),
    )
    return mined, draft


def _mine_with_teacher(
    corpus: StoredCorpus,
    teacher: "LLMClient",
    progress: Progress,
    program: SavedProgram | None,
    known: Sequence[KnownGuideline],
) -> Findings:
    from memdose_distill.miners.llm.mine import mine_with_model, teacher_context

    total = len({source.task_key for source in corpus.sources.values()})
    context = teacher_context(corpus, program, known)
    mined = mine_with_model(corpus.tasks(), teacher, corpus.store, progress, total, context)
    save_diagnoses(corpus, mined.diagnoses)
    return mined.findings()


def _known_guidelines(
    snapshot: LibrarySnapshot, mined_now: Iterable[Lesson] = ()
) -> list[KnownGuideline]:
    """List the delivered guidelines that are not private, and the rules that were just found.

    What only one scenario taught is left out. The teacher could copy it into another task's
    lessons, where it would count as independent support and `forget` would not find it.
    """

    def is_shared(lessons: Sequence[Lesson]) -> bool:
        sources = sources_of(snapshot, (c for lesson in lessons for c in lesson.citations))
        return count_scenarios(sources) > 1 or all(lesson.is_imported for lesson in lessons)

    known = []
    for record in snapshot.entries.values():
        guideline, lessons = record.guideline, usable_lessons(snapshot, record)
        if not guideline or not guideline.deliverable or guideline.private or guideline.is_example:
            continue
        if record.decision.edit or (lessons and is_shared(lessons)):
            words = record.decision.edit or main_lesson(lessons)
            known.append(KnownGuideline(words.text, words.when, guideline.tools, guideline.check))
    recorded = {"", *(record.rule for record in snapshot.entries.values())}
    return known + [
        KnownGuideline(x.text, x.when, x.tools, x.check)
        for x in mined_now
        if rule_id(x) not in recorded
        and x.kind != "example"
        and is_shared([x])
        and not (x.doubt or x.refused or x.superseded)
    ]


def _update_sources(store: Store, draft: LibrarySnapshot, progress: Progress) -> int:
    """Make the draft's sources the runs that can be mined now. Returns how many are new."""
    minable = store.minable()
    draft.sources = {id: s for id, s in draft.sources.items() if minable.get(id) == s.digest}
    known = len(draft.sources)
    progress.start("Indexing runs", len(minable) - known)
    for run in store.runs([id for id in minable if id not in draft.sources]):
        progress.advance()
        draft.sources[run.id] = Source(
            digest=minable[run.id],
            task_id=run.task_id,
            scenario=run.scenario,
            environment=run.environment,
            agent=run.agent,
            model=run.model,
            task=run.task[:_TASK_CHARACTERS],
            tools=tuple(sorted(tools_used(run))),
            project=run.project,
            passed=bool(run.success),
            since=draft.version + 1,
            estimated=run.estimate is not None,
            failed_calls=tuple(
                at for at, step in enumerate(run.steps) if step.error and run.estimate is not None
            ),
        )
    return len(draft.sources) - known


def _drop_gone_runs(
    store: Store, draft: LibrarySnapshot, gone: set[str], found: Sequence[Lesson]
) -> None:
    """Deal with lessons whose runs have grown under a new id, or are now held out.

    A grown run's citations move to its new id. Other lessons are dropped, unless they are rules
    that a lesson in `found` is about to replace.
    """
    grown = store.successors()
    follow_runs(draft, {old: new for old, new in grown.items() if new in draft.sources})
    rules = {lesson.rule for lesson in found if lesson.rule}
    unsupported = {
        id
        for id, lesson in draft.lessons.items()
        if lesson.rule not in rules and any(citation.run in gone for citation in lesson.citations)
    }
    drop_lessons(draft, unsupported)


@contextmanager
def _one_miner_at_a_time(store: Store, progress: Progress) -> Iterator[None]:
    """Wait for any other `mine`. Two at once would be safe, but would pay for each call twice."""
    from filelock import FileLock, Timeout

    lock = FileLock(store.folder / "mine.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        progress.note(f"Waiting for another `mine` of {store.folder} to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Mining makes many small objects that all stay alive. Collecting garbage only slows it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()  # and back: that files the objects as old, which spares a collection now
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def _why_nothing(store: Store, snapshot: LibrarySnapshot, mined: Mined, with_teacher: bool) -> str:
    if not mined.runs and mined.held_out:
        return "Every run is from a held-out split. Mine the runs of a training split."
    if not mined.runs:
        return "The library has no runs to mine. Give `memdose mine` the path of some logs."
    if not mined.new_runs and not mined.usage.calls:
        return "No run is new since the last mining."
    if not all(map(snapshot.is_example, snapshot.entries.values())):
        return "The new runs taught nothing that the guidelines do not already say."
    if with_teacher:
        return "Neither the rule miner nor the model found a lesson in these runs."
    hint = "With --model, a model reads the runs too."
    if not any(source.tools for source in snapshot.sources.values()):
        return f"The runs call no tools, and without a model only tool calls are mined. {hint}"
    if not any(step.error for run in store.runs(snapshot.sources) for step in run.steps):
        return f"No call failed, and nothing sets the passing runs apart from the others. {hint}"
    return f"The tool errors in these runs show no rule: they may be passing outages. {hint}"
