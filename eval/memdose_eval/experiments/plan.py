"""What a calibration compares, and the jobs that this comes to."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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

EXAMPLE_DOSES = ("none:examples=2", "curated:examples=2")
"""Worked examples alone, and with prose. Where checks run, the second has them too."""

Form = str
"""How guidelines reach a model: `nothing`, or any of `prose`, `examples` and `checks`, joined as
in `prose and checks`."""


def _form(**used: bool) -> Form:
    parts = [name for name, is_used in used.items() if is_used]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "nothing"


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
    try_forms: bool = False
    """Add `CHECK_DOSES` and `EXAMPLE_DOSES`, where the pack and the agent allow them."""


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
            shown = {id for job in jobs for id in (*job.selection.core, *job.selection.retrieved)}
            resolved = pack.resolve(model, dose)
            self.forms[dose] = _form(
                prose=bool(shown - resolved.examples) or (by_turn and resolved.dose.kind != "none"),
                examples=bool(resolved.examples if by_turn else shown & resolved.examples),
                checks=checked,
            )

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


def with_examples(plan: Plan, pack: Pack, model: str, tasks: Sequence[Task]) -> Plan:
    """Add `EXAMPLE_DOSES`, if the plan tries all forms and some task would get an example."""
    jobs = (make_job(pack, model, EXAMPLE_DOSES[0], task) for task in tasks)
    if not (plan.try_forms and pack.examples and any(job.selection.retrieved for job in jobs)):
        return plan
    doses = tuple(dict.fromkeys([*plan.rule.doses, *EXAMPLE_DOSES]))
    return replace(plan, rule=replace(plan.rule, doses=doses))


def with_checks(plan: Plan) -> Plan:
    """Add `CHECK_DOSES`, and turn checks on in the dose that mixes prose and examples."""
    mixture = {EXAMPLE_DOSES[1]: replace(Dose.parse(EXAMPLE_DOSES[1]), checks=True).name}
    doses = dict.fromkeys([*(mixture.get(dose, dose) for dose in plan.rule.doses), *CHECK_DOSES])
    return replace(plan, rule=replace(plan.rule, doses=tuple(doses)))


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
