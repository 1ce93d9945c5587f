"""Compare recall policies, keeping "the right guideline was delivered" apart from "it passed"."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from memdose_distill.episode import Episode
from memdose_dosing.calibration.comparison import compare_arms, tail_for
from memdose_dosing.calibration.results import Interval
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.packs.pack import Pack
from memdose_dosing.task import Task
from memdose_eval.ablation.policies import POLICIES, is_labelled, recall, relevant
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.metrics import known_mean, percent, score
from memdose_eval.episodes.runner import raise_for_errors

BASELINE = "nothing"


@dataclass(frozen=True, slots=True)
class TaskResult:
    task_id: str
    scenario: str
    success: bool
    tokens: int | None
    right_delivered: bool | None
    """`None` where no guideline is known to be relevant."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyResult:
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
    """Each policy's jobs. Without `names`, every policy that these tasks allow."""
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
    shown = [recall(pack, model, dose, task, seed) for task in tasks]
    return {
        name: [Job(task, selections[name]) for task, selections in zip(tasks, shown, strict=True)]
        for name in POLICIES
        if name in wanted
    }


def compare_policies(
    pack: Pack, jobs: Mapping[str, Sequence[Job]], played: Sequence[Episode]
) -> dict[str, PolicyResult]:
    """`played` has an episode for each job, one policy after another."""
    raise_for_errors(played)
    tasks = [job.task for job in jobs[BASELINE]]
    episodes = {name: played[i * len(tasks) : (i + 1) * len(tasks)] for i, name in enumerate(jobs)}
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
