"""Confirm a calibration: measure the chosen dose against `none` on the test split, once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memdose_dosing.calibration.comparison import compare_arms, summarise
from memdose_dosing.calibration.results import Comparison, Metric, Summary
from memdose_dosing.errors import MemdoseError
from memdose_dosing.records import Task
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.plan import DoseJobs


class ConfirmationFailed(MemdoseError):
    """Episodes of the confirmation ended in errors."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Confirmation:
    """The result of one dose against `none`, on tasks that played no part in choosing it."""

    split: str
    dose: str
    uses: int
    """How many doses and library versions this model has been tried with on these tasks."""
    episodes: int
    doses: Mapping[str, Summary]
    versus: Comparison
    episode_keys: Mapping[str, Sequence[str]]


def confirm(
    runner: Runner, dose_jobs: DoseJobs, tasks: Sequence[Task], dose: str, metric: Metric
) -> Confirmation:
    """Run `dose` and `none` on every task, and compare them.

    Raises:
        ConfirmationFailed: Some episodes ended in errors.
    """
    names = ("none", dose)
    label = f"{runner.model}, confirming {dose}"
    episodes = runner.run(dose_jobs.jobs(tasks, names), any_dose=dose_jobs.share, label=label)
    if errors := [episode for episode in episodes if episode.error]:
        raise ConfirmationFailed(
            f"{len(errors)} episodes of the confirmation ended in errors, such as "
            f"{errors[0].task_id}: {errors[0].error} Run the same command again to finish it."
        )
    by_dose = dict(zip(names, (episodes[: len(tasks)], episodes[len(tasks) :]), strict=True))
    arms = {name: {e.task_id: [e.outcome()] for e in each} for name, each in by_dose.items()}
    return Confirmation(
        split=split_of(tasks),
        dose=dose,
        uses=_uses(runner, tasks),
        episodes=len({episode.key for episode in episodes}),
        doses={name: summarise(tasks, arm) for name, arm in arms.items()},
        versus=compare_arms(tasks, arms["none"], arms[dose], metric=metric),
        episode_keys={name: [e.key for e in each] for name, each in by_dose.items()},
    )


def split_of(tasks: Sequence[Task]) -> str:
    """Return the name of the tasks' split, or a list of names if they have several."""
    return ", ".join(sorted({task.split for task in tasks} - {""}))


def _uses(runner: Runner, tasks: Sequence[Task]) -> int:
    """Count from the episodes, so that `memdose run` counts and a resumed command does not."""
    ids, where = {task.id for task in tasks}, (runner.environment.name, runner.model)
    tried = {
        (episode.dose, episode.library_version)
        for episode in runner.store.episodes()
        if episode.delivered and episode.task_id in ids
        if (episode.environment, episode.model) == where
    }
    return max(len(tried), 1)
