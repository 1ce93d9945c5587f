"""Mining: from the stored runs to the library's next version."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from memdose_distill.actions.failures import Failures, failures_in
from memdose_distill.actions.tally import Tally, counted, tally
from memdose_distill.library import rolled_back
from memdose_distill.library.corpus import StoredCorpus
from memdose_distill.library.runs import Added
from memdose_distill.library.store import Store
from memdose_distill.library.vectors import cached_embedder
from memdose_distill.merge.book import Book
from memdose_distill.merge.consolidate import (
    consolidate,
    drop_lessons,
    follow_runs,
    keep_only_rules,
)
from memdose_distill.merge.entry import Source
from memdose_distill.merge.judge import Judge
from memdose_distill.miners.llm.mine import SavedProgram
from memdose_distill.miners.table import mine_without_model
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Run, Usage
from memdose_distill.tool_calls.parse import tools_used

if TYPE_CHECKING:
    from memdose_distill.llm.client import LLMClient

_TASK_CHARACTERS = 1000  # about as much as the embedder reads


@dataclass(frozen=True, slots=True, kw_only=True)
class Mined:
    runs: int
    """All that the guidelines now rest on."""
    new_runs: int
    held_out: int
    """Stored runs of a dev or test split, which are never mined."""
    stored: Added
    tally: Tally
    usage: Usage
    failed: tuple[tuple[str, str], ...] = ()
    failures: Failures
    """Of the mined runs, by cause."""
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
    gateway: "LLMClient | None" = None,
    progress: Progress = SILENT,
    *,
    redacted: bool = False,
    cause: str = "",
    program: SavedProgram | None = None,
) -> Mined:
    """Store `runs`, and learn from all stored runs that are not held out, as one version.

    What a model could not finish is in `failed`. The rest is kept, and mining again resumes.
    """
    store.database.check()
    store.guidelines()  # damage is found before anything is written
    stored = store.add_runs(runs, redacted=redacted, given=True)
    spent_before = gateway.usage if gateway else Usage()
    attempt = _NextVersion(store, gateway, progress, cause, program)
    with _one_miner_at_a_time(store, progress):
        book = store.change(attempt)
    if attempt.retired:
        rolled_back.clear(store.database, [book.entries[id] for id in attempt.retired])
        progress.note(
            f"Found again, and retired because you rolled them back: {', '.join(attempt.retired)}. "
            "To deliver one, run `memdose retire --undo ID`."
        )
    result = tally(attempt.before, book)
    held_out = store.count_held_out()
    mined = Mined(
        runs=len(book.sources),
        new_runs=attempt.new_runs,
        held_out=held_out,
        stored=stored,
        tally=result,
        failures=failures_in(book, attempt.corpus),
        usage=gateway.usage.since(spent_before) if gateway else Usage(),
        failed=tuple(attempt.failed),
    )
    if result.added or result.changed or mined.failed:
        return mined
    return replace(mined, why_nothing=_why_nothing(store, book, mined, gateway is not None))


def estimate(
    store: Store,
    gateway: "LLMClient",
    progress: Progress = SILENT,
    program: SavedProgram | None = None,
) -> Usage:
    """What the model miner would spend on the mined runs. Judging merges comes on top."""
    from memdose_distill.miners.llm.mine import estimate_mining, teacher_context

    corpus = StoredCorpus(store, store.book().sources)
    return estimate_mining(corpus.tasks(), gateway, store, teacher_context(corpus, program))


class _NextVersion:
    """One try at the next version. It is repeated if another writer makes one meanwhile."""

    def __init__(
        self,
        store: Store,
        gateway: "LLMClient | None",
        progress: Progress,
        cause: str,
        program: SavedProgram | None,
    ) -> None:
        self._store, self._progress, self._cause = store, progress, cause
        self._gateway, self._program = gateway, program
        self._judge: Judge | None = None
        self._teacher = ""
        if gateway:
            from memdose_distill.merge.model_judge import ModelJudge

            self._judge = ModelJudge(gateway, store, progress)
            self._teacher = f" with {gateway.settings.name}"

    def __call__(self, book: Book) -> str:
        self.before = book.copy()
        known = book.sources
        book.sources = _sources(self._store, known, book.version + 1, self._progress)
        self.new_runs = sum(known.get(id) is not source for id, source in book.sources.items())
        corpus = self.corpus = StoredCorpus(self._store, book.sources)
        findings = mine_without_model(corpus, self._progress)
        if self._gateway:
            from memdose_distill.miners.llm.mine import mine_with_model, teacher_context

            total = len({source.task_key for source in book.sources.values()})
            tasks, briefing = corpus.tasks(), teacher_context(corpus, self._program)
            mined = mine_with_model(
                tasks, self._gateway, self._store, self._progress, total, briefing
            )
            findings.append(mined.findings())
        lessons = [lesson for found in findings for lesson in found.lessons]
        self.failed = [failure for found in findings for failure in found.failed]
        if gone := known.keys() - book.sources.keys():  # grown, or read again as held out
            grown = self._store.successors()
            follow_runs(book, {old: new for old, new in grown.items() if new in book.sources})
            drop_lessons(book, _resting_on(book, gone, {lesson.rule for lesson in lessons}))
        keep_only_rules(book, lessons)
        # After an outage the judge would fail too. What it has not seen waits for the next time.
        judge = None if any(found.stopped for found in findings) else self._judge
        self.failed += consolidate(
            book, lessons, lambda: cached_embedder(self._store), judge, self._progress
        )
        self.retired = rolled_back.retire_returning(self._store.database, self.before, book)
        where = f" from {self._cause}" if self._cause else ""
        return f"mine {counted(self.new_runs, 'new run')}{where}{self._teacher}"


def _sources(
    store: Store, known: Mapping[str, Source], version: int, progress: Progress
) -> dict[str, Source]:
    minable = store.minable()
    sources = {id: source for id, source in known.items() if minable.get(id) == source.digest}
    progress.start("Indexing runs", len(minable) - len(sources))
    for run in store.runs([id for id in minable if id not in sources]):
        progress.advance()
        sources[run.id] = Source(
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
            since=version,
        )
    return sources


def _resting_on(book: Book, runs: set[str], rules: set[str]) -> set[str]:
    """Lessons that cite these runs, but for the rules that are about to be replaced anyway."""
    return {
        id
        for id, lesson in book.lessons.items()
        if any(citation.run in runs for citation in lesson.citations)
        and not (lesson.rule and lesson.rule in rules)
    }


@contextmanager
def _one_miner_at_a_time(store: Store, progress: Progress) -> Iterator[None]:
    """Two at once would be safe, but would pay for the same calls twice."""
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


def _why_nothing(store: Store, book: Book, mined: Mined, with_model: bool) -> str:
    if not mined.runs and mined.held_out:
        return "Every run is from a held-out split. Mine the runs of a training split."
    if not mined.runs:
        return "The library has no runs to mine. Give `memdose mine` the path of some logs."
    if not mined.new_runs and not mined.usage.calls:
        return "No run is new since the last mining."
    if book.entries:
        return "The new runs taught nothing that the guidelines do not already say."
    if with_model:
        return "Neither the evidence miner nor the model found a lesson in these runs."
    hint = "With --model, a model reads the runs too."
    if not any(source.tools for source in book.sources.values()):
        return f"The runs call no tools, and the evidence miner learns from tool calls. {hint}"
    if not any(step.error for run in store.runs(book.sources) for step in run.steps):
        return f"No call failed, and nothing sets the passing runs apart from the others. {hint}"
    return f"The tool errors in these runs show no rule: they may be passing outages. {hint}"
