"""What a calibration compares, and the jobs that this comes to."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from memdose_dosing.calibration.rounds import EpisodeRequest, Rounds
from memdose_dosing.calibration.settings import DOSES, CalibrationSettings
from memdose_dosing.dose import Dose
from memdose_dosing.pack import Pack
from memdose_dosing.records import Scope, Task
from memdose_eval.episodes.jobs import Job, make_job
from memdose_eval.episodes.runner import Runner

SIZE_LADDER = (
    "none",
    "curated:core=0,top=1",
    "curated:core=0,top=3",
    "curated",
    "curated:core=1200,top=10,budget=1200",
    "full",
)
"""The doses of `--search`, from the smallest."""
CHECK_DOSES = ("none:checks=on", "curated:checks=on")
"""Checks alone, and with prose. `full` with checks is left out: each dose takes episodes and widens
the others' intervals, and a model that heeds a long list has the least need of a warning."""

Form = Literal["nothing", "prose", "checks", "prose and checks"]
"""How guidelines reach a model: as text in its prompt, or as warnings that hold a call."""
_FORMS: dict[tuple[bool, bool], Form] = {
    (False, False): "nothing",
    (True, False): "prose",
    (False, True): "checks",
    (True, True): "prose and checks",
}


@dataclass(frozen=True, slots=True)
class Plan:
    """The options of one calibration."""

    rule: CalibrationSettings = field(default_factory=CalibrationSettings)
    scope: Scope = Scope()
    """The scope that the pack was limited to."""
    allow_overlap: bool = False
    confirm_on: Sequence[Task] = ()
    """Test tasks on which to measure the choice against `none`, once."""
    allow_empty: bool = False
    """Go on with no guidelines, as the demo must when the runs taught nothing."""
    share_episodes: bool = True
    """Where two doses show the same text for a task, run it once for both."""
    model_args: Mapping[str, Any] = field(default_factory=dict)
    """Those that the model is called with, to be recorded with its prescription."""
    try_checks: bool = False
    """Add `CHECK_DOSES`, if the pack has checks and the agent runs them."""


def dose_names(given: Iterable[str] = (), search: bool = False) -> tuple[str, ...]:
    """Return each dose once, in its standard spelling. A lone dose is compared with `none`.

    Args:
        given: The doses that the user named. Without any, the default ones are used.
        search: Add a ladder of sizes.
    """
    listed = [*([given] if isinstance(given, str) else given), *(SIZE_LADDER if search else ())]
    names = tuple(dict.fromkeys(Dose.parse(dose).name for dose in listed or DOSES))
    return ("none", *names) if len(names) == 1 and names != ("none",) else names


class DoseJobs:
    """The job of one model for each task and dose. Guidelines are selected only once."""

    def __init__(
        self, pack: Pack, model: str, tasks: Sequence[Task], plan: Plan, checks: bool = True
    ) -> None:
        """Select the guidelines. Without `checks`, no job has any, whatever its dose."""
        doses = dict.fromkeys([*plan.rule.doses, "none"])
        self.share = plan.share_episodes
        self._jobs = {
            (task.id, dose): make_job(pack, model, dose, task) for dose in doses for task in tasks
        }
        if not checks:
            self._jobs = {key: replace(job, checks=None) for key, job in self._jobs.items()}
        self._sizes: dict[str, tuple[int, bool, bool, bool]] = {}
        self.forms: dict[str, Form] = {}
        for dose in doses:
            jobs = [self._jobs[task.id, dose] for task in tasks]
            tokens, by_turn = sum(j.selection.tokens for j in jobs), any(j.adviser for j in jobs)
            checked = any(job.checks for job in jobs)
            self._sizes[dose] = tokens, by_turn, checked, dose != "none"
            self.forms[dose] = _FORMS[bool(tokens or by_turn), checked]

    def rounds(
        self, tasks: Sequence[Task], rule: CalibrationSettings, crashing: Collection[str] = ()
    ) -> Rounds:
        """Start the rounds of a calibration, with the doses ordered by their size."""
        by_size = tuple(sorted(rule.doses, key=self._sizes.__getitem__))
        return Rounds(tasks, replace(rule, doses=by_size), self.shown, crashing)

    def shown(self, task: Task, dose: str) -> Hashable:
        """Return a value that two doses share if one episode of the task serves both."""
        return self._jobs[task.id, dose].shown if self.share else dose

    def job(self, request: EpisodeRequest) -> Job:
        """Return the job that answers a request of the rounds."""
        return replace(self._jobs[request.task.id, request.dose], trial=request.trial)

    def jobs(self, tasks: Sequence[Task], doses: Sequence[str]) -> list[Job]:
        """Return the first trial of each task, dose by dose."""
        return [self.job(EpisodeRequest(task, dose, 0)) for dose in doses for task in tasks]


def agent_runs_checks(
    runner: Runner, pack: Pack, tasks: Sequence[Task], run: bool = True
) -> bool | None:
    """Return whether the agent runs checks, as `Runner.runs_checks` does, on the first task it can.

    If the pack has no check for any of the tasks, it returns `True`, since none could be missed.
    """
    jobs = (make_job(pack, runner.model, CHECK_DOSES[0], task) for task in tasks)
    if (job := next((job for job in jobs if job.checks), None)) is None:
        return True
    return runner.runs_checks(job, make_job(pack, runner.model, "none", job.task), run)
