"""Why the mined runs failed, and how much of that the guidelines address."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memdose_distill.library.corpus import StoredCorpus
from memdose_distill.library.store import Store
from memdose_distill.merge.book import Book
from memdose_distill.merge.wording import sound
from memdose_dosing.guideline import Guideline

if TYPE_CHECKING:
    from memdose_distill.miners.rules.causes import Cause


@dataclass(frozen=True, slots=True)
class Group:
    summary: str
    runs: tuple[str, ...]
    """The first is the example."""
    task: str
    """What the example was asked."""
    guideline: Guideline | None


@dataclass(frozen=True, slots=True)
class Failures:
    groups: tuple[Group, ...] = ()
    """The largest first."""
    unknown: int = 0
    """Runs with no outcome."""

    @property
    def failed(self) -> int:
        return sum(len(group.runs) for group in self.groups)

    @property
    def addressed(self) -> int:
        return sum(len(group.runs) for group in self.groups if group.guideline)


def failures(store: Store) -> Failures:
    book = store.book()
    return failures_in(book, StoredCorpus(store, book.sources))


def failures_in(book: Book, corpus: StoredCorpus) -> Failures:
    from memdose_distill.miners.rules.causes import causes
    from memdose_distill.miners.rules.mine import logs_in

    citing: dict[str, list[tuple[Guideline, tuple[int, ...]]]] = defaultdict(list)
    for entry in book.entries.values():
        if entry.guideline and entry.guideline.deliverable:
            for citation in (c for lesson in sound(book, entry) for c in lesson.citations):
                citing[citation.run].append((entry.guideline, citation.steps))
    logs = logs_in(corpus).values()
    runs = defaultdict(list)
    for run, cause in (found for log in logs for found in causes(log)):
        fitting = [g for g, steps in citing.get(run, ()) if _addresses(g, steps, cause)]
        best = max(fitting, key=lambda g: (not g.by_request, g.confidence, g.id), default=None)
        runs[cause.summary, best.id if best else ""].append(run)
    groups = (
        Group(
            summary,
            tuple(sorted(ids)),
            book.sources[min(ids)].task,
            book.entries[id].guideline if id else None,
        )
        for (summary, id), ids in runs.items()
    )
    return Failures(
        tuple(sorted(groups, key=lambda group: (-len(group.runs), group.summary, group.runs))),
        sum(trace.success is None for log in logs for trace in log.traces),
    )


def _addresses(guideline: Guideline, cited: tuple[int, ...], cause: "Cause") -> bool:
    """A rule about an error that the run got past cites the run, but is not why it failed."""
    mends_errors = bool(guideline.errors) and not guideline.about_arguments
    if guideline.kind == "optimisation":
        return False  # wasted calls cost tokens, and fail no task
    if cause.tool is None:
        return guideline.is_procedure  # which cites a failed run only for a step that it left out
    if guideline.about_arguments and not cause.guessed:
        return False
    about = cause.error if mends_errors else not guideline.tools or cause.tool in guideline.tools
    return about and not cause.steps.isdisjoint(cited)
