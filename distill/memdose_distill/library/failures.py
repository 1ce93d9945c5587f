"""Why the mined runs failed, and how much of that the guidelines address."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from memdose_distill.library.caches import StoredCorpus
from memdose_distill.library.store import Store
from memdose_distill.merge.records import LibrarySnapshot, is_from_teacher
from memdose_distill.merge.support import support_by_id
from memdose_distill.miners.llm.lessons import Diagnosis
from memdose_distill.miners.protocol import Cause
from memdose_dosing.records import Guideline
from memdose_dosing.storage import digest

_DIAGNOSIS_NOTES = "diagnosis 1"
_NO_LESSON = {
    "nothing": "the teacher found nothing to learn",
    "expected_wrong": "the teacher thinks that the expected answer is wrong",
}


@dataclass(frozen=True, slots=True)
class Group:
    """Failed runs with the same cause, and the guideline that addresses it, if any."""

    summary: str
    runs: tuple[str, ...]
    """The first is the example."""
    task: str
    """What the example was asked."""
    guideline: Guideline | None
    diagnosis: Diagnosis | None = None
    """What the teacher said about the example, if it has read it."""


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

    @property
    def unexplained(self) -> int:
        """The failed runs whose cause is unknown, and which no guideline addresses."""
        unknown = (group for group in self.groups if group.summary.startswith("Unknown:"))
        return sum(len(group.runs) for group in unknown if not group.guideline)


def save_diagnoses(corpus: StoredCorpus, diagnoses: Iterable[Diagnosis]) -> None:
    """Keep the teacher's first diagnosis of each run, for `failures` to show."""
    first: dict[str, Diagnosis] = {}
    for diagnosis in diagnoses:
        first.setdefault(diagnosis["run"], diagnosis)
    corpus.save_notes(_DIAGNOSIS_NOTES, first.items())


def failures(store: Store) -> Failures:
    """Group the failed runs that the latest version has mined."""
    from memdose_distill.miners.rules.causes import find_causes
    from memdose_distill.miners.rules.notes import load_indexes

    snapshot = store.snapshot()
    corpus = StoredCorpus(store, snapshot.sources)
    return failures_in(snapshot, corpus, find_causes(load_indexes(corpus).values()))


def failures_in(
    snapshot: LibrarySnapshot, corpus: StoredCorpus, causes: Mapping[str, Cause | None]
) -> Failures:
    """Group the failed runs of a corpus, and match each cause to a guideline of `snapshot`."""
    # An estimated failure is not reported as a failure.
    estimated = (id for id, source in snapshot.sources.items() if source.estimated)
    causes = {**causes, **dict.fromkeys(estimated)}
    if not any(causes.values()):
        return Failures((), len(causes))
    citing: dict[str, list[tuple[Guideline, tuple[int, ...]]]] = defaultdict(list)
    taught: dict[str, list[Guideline]] = defaultdict(list)
    by_words: dict[str, Guideline] = {}
    for id, found in support_by_id(snapshot).items():
        guideline = snapshot.entries[id].guideline
        if guideline and guideline.deliverable and not guideline.is_example:
            texts = [guideline.text, *(lesson.text for lesson in found.lessons)]
            by_words |= {digest(text): guideline for text in texts}
            for lesson in found.lessons:
                for citation in lesson.citations:
                    citing[citation.run].append((guideline, citation.steps))
                    if is_from_teacher(lesson) and lesson.kind != "optimisation":
                        taught[citation.run].append(guideline)
    diagnoses: dict[str, Diagnosis] = dict(corpus.saved_notes(_DIAGNOSIS_NOTES))
    runs = defaultdict(list)
    for run, cause in causes.items():
        if cause is None:
            continue
        fitting = [g for g, steps in citing.get(run, ()) if _addresses(g, steps, cause)]
        summary, said = cause.summary, diagnoses.get(run)
        if said and said["verdict"] in ("lesson", "covered"):
            covering = by_words.get(said["covered_by"])
            fitting = [covering] if covering else fitting or taught[run]
        elif said:
            summary, fitting = _NO_LESSON[said["verdict"]], []
        best = max(fitting, key=lambda g: (not g.by_request, g.confidence, g.id), default=None)
        runs[summary, best.id if best else ""].append(run)
    groups = (
        Group(
            summary,
            tuple(sorted(ids)),
            snapshot.sources[min(ids)].task,
            snapshot.entries[id].guideline if id else None,
            diagnoses.get(min(ids)),
        )
        for (summary, id), ids in runs.items()
    )
    return Failures(
        tuple(sorted(groups, key=lambda group: (-len(group.runs), group.summary, group.runs))),
        sum(cause is None for cause in causes.values()),
    )


def _addresses(guideline: Guideline, cited: tuple[int, ...], cause: Cause) -> bool:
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
