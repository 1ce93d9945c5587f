"""The jobs that give one model one dose on some tasks."""

from collections.abc import Sequence
from dataclasses import replace

from dosing.dose import Dose
from dosing.errors import InputError
from dosing.packs.pack import Pack
from dosing.task import Task
from memdose_eval.episodes.environment import Job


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
    return Job(task, pack.select(task.instruction, model, dose))
