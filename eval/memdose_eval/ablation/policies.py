"""Ways to choose what is recalled for a task. All have the same limits, and none has a core."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from memdose_dosing.dose import Dose
from memdose_dosing.guideline import Guideline
from memdose_dosing.packs.pack import Pack, contents
from memdose_dosing.render import render
from memdose_dosing.selection import Selection
from memdose_dosing.task import Task
from memdose_dosing.tokens import estimate_tokens


def relevant(task: Task, guidelines: Iterable[Guideline]) -> list[Guideline]:
    """Those that the task names by id, or that are about a tool which it names."""
    return [
        guideline
        for guideline in guidelines
        if any(prefix and guideline.id.startswith(prefix) for prefix in task.guidelines)
        or not set(task.tools).isdisjoint(guideline.tools)
    ]


def is_labelled(task: Task) -> bool:
    return bool(task.tools or task.guidelines)


@dataclass(frozen=True, slots=True)
class _Choices:
    task: Task
    by_similarity: Sequence[Guideline]
    ranked: Sequence[Guideline]
    """What the curated dose retrieves."""
    shuffled: Sequence[Guideline]


def _wrong(choices: _Choices) -> Sequence[Guideline]:
    if not is_labelled(choices.task):
        return choices.by_similarity[::-1]
    right = relevant(choices.task, choices.shuffled)
    return [guideline for guideline in choices.shuffled if guideline not in right]


POLICIES: dict[str, Callable[[_Choices], Sequence[Guideline]]] = {
    "nothing": lambda c: (),
    "similarity": lambda c: c.by_similarity,
    "ranked": lambda c: c.ranked,
    "gate": lambda c: c.by_similarity if c.ranked else (),
    "oracle": lambda c: relevant(c.task, c.by_similarity),
    "random": lambda c: c.shuffled,
    "wrong": _wrong,
    "recent": lambda c: sorted(c.shuffled, key=lambda g: (-g.since, g.id)),
}


def recall(pack: Pack, model: str, dose: Dose, task: Task, seed: int) -> dict[str, Selection]:
    """What each policy would show for the task."""
    retriever, allowed = (
        contents(pack).retriever(),
        contents(pack).regimen(model, dose.name).allowed,
    )
    scores = retriever.scores(task.instruction)
    similarity = scores.words if retriever.words_only else scores.meaning
    by_similarity = [pack.guidelines[i] for i in (-similarity).argsort(kind="stable") if allowed[i]]
    shuffled = sorted(by_similarity, key=lambda guideline: guideline.id)
    random.Random(f"{seed}/{task.id}").shuffle(shuffled)
    choices = _Choices(task, by_similarity, retriever.retrieve(scores, dose, allowed), shuffled)
    return {
        name: render((), _within(dose, policy(choices)), f"recall:{name}")
        for name, policy in POLICIES.items()
    }


def _within(dose: Dose, candidates: Sequence[Guideline]) -> list[Guideline]:
    chosen: list[Guideline] = []
    for candidate in candidates:
        if len(chosen) == dose.top:
            break
        if estimate_tokens(render((), [*chosen, candidate], "").retrieved_text) <= dose.budget:
            chosen.append(candidate)
    return chosen
