"""The guidelines that the report lists, each with a sample of the steps behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from json import dumps

from memdose_distill.lesson import Citation
from memdose_distill.library.store import Store
from memdose_distill.run import Step
from memdose_dosing.guideline import Guideline

_RUNS_SHOWN = 3
_STEPS_SHOWN = 2
_EXCERPT = 240


@dataclass(frozen=True, slots=True)
class Excerpt:
    call: str
    answer: str
    error: bool


@dataclass(frozen=True, slots=True)
class Witness:
    task_id: str
    task: str
    steps: Sequence[Excerpt]


@dataclass(frozen=True, slots=True)
class Listed:
    guideline: Guideline
    runs: int
    """How many speak for it."""
    witnesses: Sequence[Witness]
    objectors: Sequence[Witness]


def list_guidelines(store: Store, guidelines: Sequence[Guideline]) -> list[Listed]:
    book, read = store.book(), lru_cache(256)(store.run)

    def sample(citations: Sequence[Citation], most: int) -> list[Witness]:
        """From distinct scenarios, which are the unit of support."""
        chosen: dict[object, Citation] = {}
        for citation in citations:
            if source := book.sources.get(citation.run):
                chosen.setdefault(source.scenario_key, citation)
        found = []
        for citation in list(chosen.values())[:most]:
            if (run := read(citation.run)) and not run.held_out:
                steps = [run.steps[at] for at in citation.steps if 0 <= at < len(run.steps)]
                excerpts = list(dict.fromkeys(map(_excerpt, steps)))[:_STEPS_SHOWN]
                found.append(Witness(run.task_id, shorten(run.task), excerpts))
        return found

    listed = []
    for guideline in guidelines:
        entry = book.entries.get(guideline.id)
        lessons = (
            [lesson for lesson in book.lessons_of(entry) if not lesson.refused] if entry else []
        )
        cited = [citation for lesson in lessons for citation in lesson.citations]
        against = [citation for lesson in lessons for citation in lesson.against]
        runs = len({citation.run for citation in cited})
        listed.append(Listed(guideline, runs, sample(cited, _RUNS_SHOWN), sample(against, 1)))
    return listed


def shorten(text: str) -> str:
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}…"


def _excerpt(step: Step) -> Excerpt:
    if step.kind != "call":
        return Excerpt("", shorten(f"{step.kind}: {step.text}"), False)
    arguments = ", ".join(f"{k}={dumps(v, ensure_ascii=False)}" for k, v in step.arguments.items())
    # The cause of a traceback stands at its end.
    long_error = step.error and len(step.text) > _EXCERPT and "Traceback" in step.text
    answer = f"…{step.text[-_EXCERPT:]}" if long_error else shorten(step.text)
    return Excerpt(shorten(f"{step.tool}({arguments})"), answer, step.error)
