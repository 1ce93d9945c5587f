"""The jobs that give one model one dose on some tasks."""

from collections.abc import Sequence
from dataclasses import replace

from dosing.dose import Dose
from dosing.errors import InputError
from dosing.packs.pack import Pack
from dosing.task import Task
from memdose_eval.episodes.advice import Recall, as_control_text
from memdose_eval.episodes.environment import Job

OFFERED = "memdose.offered_tools"
"""In a task's `data`: the names of its agent's tools, where the environment knows them."""


def dosed_jobs(
    pack: Pack, model: str, dose: str, tasks: Sequence[Task], trials: int = 1
) -> list[Job]:
    if Dose.parse(dose).kind != "none" and not pack.guidelines:
        raise InputError(
            f"There are no guidelines to make the dose {dose} of. Run `memdose mine` first, or "
            "widen --from-agent, --from-env and --from-model."
        )
    jobs = [dosed_job(pack, model, dose, task) for task in tasks]
    return [replace(job, trial=trial) for trial in range(trials) for job in jobs]


def dosed_job(pack: Pack, model: str, dose: str, task: Task) -> Job:
    tools = task.data.get(OFFERED)
    adviser = Recall(pack, model, dose, tools) if Dose.parse(dose).by_turn else None
    return Job(task, pack.select(task.instruction, model, dose, tools=tools), adviser=adviser)


def as_control(job: Job) -> Job:
    """The same job, with a bare "try again" wherever its advice would be."""
    adviser = replace(job.adviser, control=True) if job.adviser else None
    return replace(job, selection=as_control_text(job.selection), adviser=adviser)
