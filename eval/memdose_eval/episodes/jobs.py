"""Jobs: one task, with the guidelines that its episode will be shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from memdose_distill.run import Run
from memdose_dosing.delivery.advisor import Advice, Advisor
from memdose_dosing.delivery.messages import deliver
from memdose_dosing.delivery.turns import deliver_turns
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.packs.pack import Pack, contents
from memdose_dosing.selection import Selection
from memdose_dosing.task import Task

OFFERED_TOOLS = "memdose.offered_tools"
"""A key of `Task.data`: the names of the agent's tools, if the environment knows them."""
CONTROL_TEXT = "Try again."
"""Replaces the advice in a control job, to separate what advice says from the fact that it came."""


@dataclass(frozen=True, slots=True)
class TurnAdvice:
    """The source of advice during an episode, for a dose with `recall=turn`."""

    pack: Pack
    model: str
    dose: str
    tools: Sequence[str] | None = None
    control: bool = False

    @property
    def key(self) -> tuple[str, str, bool]:
        """A value that two jobs of a task share only if they would give the same advice."""
        return self.pack.fingerprint, self.dose, self.control

    def start(self) -> Advisor:
        """Make the advisor for one conversation."""
        advisor = contents(self.pack).advisor(self.model, self.dose, self.tools)
        return _ControlAdvisor(advisor) if self.control else advisor

    def replay(self, run: Run) -> list[Advice]:
        """Return the advice for each request and tool result of a recorded run."""
        advisor = self.start()
        has_request = any(step.kind == "user" for step in run.steps)
        advice = [] if has_request else [advisor.for_request(run.task)]
        for step in run.steps:
            if step.kind == "user":
                advice.append(advisor.for_request(step.text))
            elif step.kind == "call":
                advice.append(
                    advisor.after_result(step.text, step.tool, step.arguments, step.error)
                )
        return advice


@dataclass(frozen=True, slots=True)
class Job:
    """One episode to run. The dose's name is `selection.dose`."""

    task: Task
    selection: Selection
    trial: int = 0
    adviser: TurnAdvice | None = None
    """With `recall=turn`, it is asked before every step. `selection` is then only the opening."""

    @property
    def shown(self) -> tuple[object, ...]:
        """A value that two jobs of a task share only if the model would see the same text."""
        texts = self.selection.core_text, self.selection.retrieved_text
        return (*texts, self.adviser.key) if self.adviser else texts

    def add_guidelines(self, messages: Sequence[Any], model: str) -> tuple[list[Any], set[str]]:
        """Return the conversation with this job's guidelines in it, and their ids."""
        if self.adviser is None:
            ids = {*self.selection.core, *self.selection.retrieved}
            return deliver(messages, self.selection, model), ids
        advisor = self.adviser.start()
        return deliver_turns(messages, advisor, model), {*advisor.core.core, *advisor.shown}


def make_job(pack: Pack, model: str, dose: str, task: Task) -> Job:
    """Make the job that gives a model one dose of a pack on one task."""
    tools = task.data.get(OFFERED_TOOLS)
    adviser = TurnAdvice(pack, model, dose, tools) if Dose.parse(dose).by_turn else None
    return Job(task, pack.select(task.instruction, model, dose, tools=tools), adviser=adviser)


def make_jobs(
    pack: Pack, model: str, dose: str, tasks: Sequence[Task], trials: int = 1, control: bool = False
) -> list[Job]:
    """Make a job for each task and trial, with all tasks of the first trial first.

    With `control`, each job shows `CONTROL_TEXT` wherever the dose would show advice.

    Raises:
        InputError: The dose needs guidelines, and the pack has none.
    """
    if Dose.parse(dose).kind != "none" and not pack.guidelines:
        raise InputError(
            f"There are no guidelines for the dose {dose}. Run `memdose mine` first, or widen "
            "--from-agent, --from-env and --from-model."
        )
    jobs = [make_job(pack, model, dose, task) for task in tasks]
    if control:
        jobs = list(map(control_job, jobs))
    return [replace(job, trial=trial) for trial in range(trials) for job in jobs]


def control_job(job: Job) -> Job:
    """Return the same job with `CONTROL_TEXT` wherever its advice would be."""
    adviser = replace(job.adviser, control=True) if job.adviser else None
    return replace(job, selection=_control_selection(job.selection), adviser=adviser)


def _control_selection(real: Selection) -> Selection:
    core, retrieved = (text and CONTROL_TEXT for text in (real.core_text, real.retrieved_text))
    return Selection(dose=f"control:{real.dose}", core_text=core, retrieved_text=retrieved)


class _ControlAdvisor(Advisor):
    """Gives `CONTROL_TEXT` whenever the real advisor would give a guideline."""

    def __init__(self, real: Advisor) -> None:
        self._real, self.core, self.shown = real, _control_selection(real.core), set()

    def notice(self, text: str) -> None:
        self._real.notice(text)

    def for_request(self, text: str) -> Advice:
        return Advice(text=self._real.for_request(text).text and CONTROL_TEXT)

    def after_result(
        self, text: str, tool: str = "", arguments: Any = None, failed: bool = False
    ) -> Advice:
        real = self._real.after_result(text, tool, arguments, failed)
        return Advice(text=real.text and CONTROL_TEXT)
