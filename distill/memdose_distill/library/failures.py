"""Why the mined runs failed, and how much of that the guidelines address."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memdose_distill.library.caches import StoredCorpus
from memdose_distill.library.store import Store
from memdose_distill.merge.merge_text import usable_lessons
from memdose_distill.merge.records import LibrarySnapshot
from memdose_dosing.records import Guideline

if TYPE_CHECKING:
    from memdose_distill.miners.rules.causes import Cause


@dataclass(frozen=True, slots=True)
class Group:
    """Failed runs with the same cause, and the guideline that addresses it, if any."""

    summary: str
    runs: tuple[str, ...]
    """The first is the example."""
    task: str
    """What the example was asked."""
    guideline: Guideline | None


@dataclass(frozen=True, slots=True)
class Failures:
    """The failed runs of a library, grouped by cause."""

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
    """Group the failed runs that the latest version has mined."""
    snapshot = store.snapshot()
    return failures_in(snapshot, StoredCorpus(store, snapshot.sources))


def failures_in(snapshot: LibrarySnapshot, corpus: StoredCorpus) -> Failures:
    """Group the failed runs of a corpus, and match each cause to a guideline of `snapshot`."""
    from memdose_distill.miners.rules.causes import causes
    from memdose_distill.miners.rules.mine import logs_in

    citing: dict[str, list[tuple[Guideline, tuple[int, ...]]]] = defaultdict(list)
    for entry in snapshot.entries.values():
        if entry.guideline and entry.guideline.deliverable:
            for citation in (
                c for lesson in usable_lessons(snapshot, entry) for c in lesson.citations
            ):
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
            snapshot.sources[min(ids)].task,
            snapshot.entries[id].guideline if id else None,
        )
        for (summary, id), ids in runs.items()
    )
    return Failures(
        tuple(sorted(groups, key=lambda group: (-len(group.runs), group.summary, group.runs))),
        sum(trace.success is None for log in logs for trace in log.traces),
    )


def _addresses(guideline: Guideline, cited: tuple[int, ...], cause: "Cause") -> bool:
    """Say whether a guideline that cites these steps of a run is about why the run failed.

    Citing is not enough: a rule about an error also cites the runs that recovered from it.
    """
    fixes_errors = bool(guideline.errors) and not guideline.about_arguments
    if guideline.kind == "optimisation":
        return False  # wasted calls cost tokens, and fail no task
    if cause.tool is None:
        return guideline.is_procedure  # which cites a failed run only for a step that it left out
    if guideline.about_arguments and not cause.guessed:
        return False
    about = cause.error if fixes_errors else not guideline.tools or cause.tool in guideline.tools
    return about and not cause.steps.isdisjoint(cited)
