"""Compare policies for choosing the guidelines of a task.

All policies have the same limits, and none has a core. The results keep two questions apart: was a
relevant guideline delivered, and did the task pass?
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from memdose_distill.records import Episode
from memdose_dosing.calibration.comparison import compare_arms, tail_for
from memdose_dosing.calibration.results import Interval
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack
from memdose_dosing.records import Guideline, Selection, Task
from memdose_dosing.render import render
from memdose_dosing.text import estimate_tokens
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.metrics import known_mean, percent, score
from memdose_eval.episodes.runner import raise_for_errors


def relevant(task: Task, guidelines: Iterable[Guideline]) -> list[Guideline]:
    """Return the guidelines that the task names by id, or that are about a tool which it names."""
    return [
        guideline
        for guideline in guidelines
        if any(prefix and guideline.id.startswith(prefix) for prefix in task.guidelines)
        or not set(task.tools).isdisjoint(guideline.tools)
    ]


def is_labelled(task: Task) -> bool:
    """Return whether the task says which guidelines are relevant to it."""
    return bool(task.tools or task.guidelines)


@dataclass(frozen=True, slots=True)
class _Rankings:
    """The guidelines in each order that a policy may draw on."""

    task: Task
    by_similarity: Sequence[Guideline]
    ranked: Sequence[Guideline]
    """What the curated dose retrieves."""
    shuffled: Sequence[Guideline]


def _wrong(rankings: _Rankings) -> Sequence[Guideline]:
    if not is_labelled(rankings.task):
        return rankings.by_similarity[::-1]
    right = relevant(rankings.task, rankings.shuffled)
    return [guideline for guideline in rankings.shuffled if guideline not in right]


POLICIES: dict[str, Callable[[_Rankings], Sequence[Guideline]]] = {
    "nothing": lambda c: (),
    "similarity": lambda c: c.by_similarity,
    "ranked": lambda c: c.ranked,
    "gate": lambda c: c.by_similarity if c.ranked else (),
    "oracle": lambda c: relevant(c.task, c.by_similarity),
    "random": lambda c: c.shuffled,
    "wrong": _wrong,
    "recent": lambda c: sorted(c.shuffled, key=lambda g: (-g.since, g.id)),
}


def select_by_policy(
    pack: Pack, model: str, dose: Dose, task: Task, seed: int
) -> dict[str, Selection]:
    """Return what each policy would show for the task."""
    retriever, allowed = (
        pack.retriever(),
        pack.resolve(model, dose.name).allowed,
    )
    scores = retriever.scores(task.instruction)
    similarity = scores.words if retriever.words_only else scores.meaning
    by_similarity = [pack.guidelines[i] for i in (-similarity).argsort(kind="stable") if allowed[i]]
    shuffled = sorted(by_similarity, key=lambda guideline: guideline.id)
    random.Random(f"{seed}/{task.id}").shuffle(shuffled)
    rankings = _Rankings(task, by_similarity, retriever.retrieve(scores, dose, allowed), shuffled)
    return {
        name: render((), _take_within_limits(dose, policy(rankings)), f"recall:{name}")
        for name, policy in POLICIES.items()
    }


def _take_within_limits(dose: Dose, candidates: Sequence[Guideline]) -> list[Guideline]:
    chosen: list[Guideline] = []
    for candidate in candidates:
        if len(chosen) == dose.top:
            break
        if estimate_tokens(render((), [*chosen, candidate], "").retrieved_text) <= dose.budget:
            chosen.append(candidate)
    return chosen


# Running and comparing the policies


BASELINE = "nothing"


@dataclass(frozen=True, slots=True)
class TaskResult:
    """The result of one task under one policy."""

    task_id: str
    scenario: str
    success: bool
    tokens: int | None
    right_delivered: bool | None
    """`None` where no guideline is known to be relevant."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyResult:
    """The scores of one policy, and the causes of its failures."""

    tgc: float | None
    sgc: float | None
    gain: float
    interval: Interval | None
    """Against recalling nothing, paired, and widened for the number of policies."""
    fixed: int
    broken: int
    right_delivered: float | None
    """Percent of the tasks that have a relevant guideline which were shown one."""
    passed_when_right: float | None
    off_target: float | None
    """Percent of the labelled tasks that were shown a guideline which is not relevant."""
    steps: float | None
    tokens_per_task: float | None
    failures: Mapping[str, int]
    """Failed labelled tasks by cause: `mining` (no guideline is relevant), `retrieval` (none that
    is was shown) or `use` (one was shown, and the model ignored it or it was not enough)."""
    tasks: Sequence[TaskResult]


def recall_jobs(
    pack: Pack, model: str, dose: Dose, tasks: Sequence[Task], names: Sequence[str], seed: int
) -> dict[str, list[Job]]:
    """Make the jobs of each named policy. Without `names`, use all that these tasks allow."""
    if not dose.retrieves:
        raise InputError(
            "--dose sets the limits of recall: give one like curated:top=3,budget=200."
        )
    if unknown := set(names) - POLICIES.keys():
        raise InputError(f"No policy is named {min(unknown)}. Choose from {', '.join(POLICIES)}.")
    labelled = any(map(is_labelled, tasks))
    if "oracle" in names and not labelled:
        raise InputError("The oracle needs tasks that list their `tools` or `guidelines`.")
    wanted = {BASELINE, *(names or (name for name in POLICIES if labelled or name != "oracle"))}
    shown = [select_by_policy(pack, model, dose, task, seed) for task in tasks]
    return {
        name: [Job(task, selections[name]) for task, selections in zip(tasks, shown, strict=True)]
        for name in POLICIES
        if name in wanted
    }


def compare_policies(
    pack: Pack, jobs: Mapping[str, Sequence[Job]], all_episodes: Sequence[Episode]
) -> dict[str, PolicyResult]:
    """Score each policy, and compare it with recalling nothing.

    Args:
        pack: The guidelines.
        jobs: From `recall_jobs`.
        all_episodes: An episode for each job, one policy after another.
    """
    raise_for_errors(all_episodes)
    tasks = [job.task for job in jobs[BASELINE]]
    episodes = {
        name: all_episodes[i * len(tasks) : (i + 1) * len(tasks)] for i, name in enumerate(jobs)
    }
    right = {t.id: {g.id for g in relevant(t, pack.guidelines)} for t in tasks if is_labelled(t)}
    arms = {name: {e.task_id: [e.outcome()] for e in own} for name, own in episodes.items()}
    tail = tail_for(max(len(arms) - 1, 1))
    results = {}
    for name, own in episodes.items():
        shown = {job.task.id: set(job.selection.retrieved) for job in jobs[name]}
        hit = {id: bool(ids & shown[id]) for id, ids in right.items() if ids}
        scores, versus = (
            score(own, tasks),
            compare_arms(tasks, arms[BASELINE], arms[name], tail=tail),
        )
        causes = Counter(
            "mining" if e.task_id not in hit else "use" if hit[e.task_id] else "retrieval"
            for e in own
            if e.task_id in right and not e.success
        )
        results[name] = PolicyResult(
            tgc=scores.tgc,
            sgc=scores.sgc,
            gain=versus.gain,
            interval=None if name == BASELINE else versus.interval,
            fixed=versus.fixed,
            broken=versus.broken,
            right_delivered=_share(list(hit.values())),
            passed_when_right=_share([bool(e.success) for e in own if hit.get(e.task_id)]),
            off_target=_share([bool(shown[id] - ids) for id, ids in right.items()]),
            steps=known_mean([episode.steps for episode in own]),
            tokens_per_task=scores.tokens_per_task,
            failures={cause: causes[cause] for cause in ("mining", "retrieval", "use") if right},
            tasks=[
                TaskResult(
                    e.task_id, e.scenario, bool(e.success), e.outcome().tokens, hit.get(e.task_id)
                )
                for e in own
            ],
        )
    return results


def _share(flags: Sequence[bool]) -> float | None:
    return percent(fmean(flags)) if flags else None
