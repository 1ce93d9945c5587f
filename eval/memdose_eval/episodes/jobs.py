"""Jobs: one task, with the guidelines and checks that its episode will get."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memdose_distill.records import Run, Step
from memdose_distill.replay import moments
from memdose_dosing.checks import Call, History, format_warning
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.inject import inject
from memdose_dosing.pack import Pack
from memdose_dosing.records import Guideline, Selection, Task
from memdose_dosing.selector import Advice, ResolvedDose, Selector
from memdose_dosing.storage import digest

OFFERED_TOOLS = "memdose.offered_tools"
"""A key of `Task.data`: the names of the agent's tools, if the environment knows them."""
CONTROL_TEXT = "Try again."
"""Replaces the advice in a control job, to separate what advice says from the fact that it came."""


@dataclass(frozen=True, slots=True)
class _DoseInPack:
    """A dose that has to be consulted while the episode runs."""

    pack: Pack
    model: str
    dose: str
    tools: Sequence[str] | None = None
    control: bool = False

    def _resolve(self) -> ResolvedDose:
        return self.pack.resolve(self.model, self.dose, tools=self.tools)


class TurnAdvice(_DoseInPack):
    """The source of advice during an episode, for a dose with `recall=turn`."""

    @property
    def key(self) -> tuple[object, ...]:
        """A value that two jobs of a task share only if they would give the same advice."""
        prose = replace(Dose.parse(self.dose), checks=None)
        examples = [self.pack.examples_hash] if prose.examples else []
        return self.pack.content_hash, prose.name, self.control, *examples

    def start(self) -> Selector:
        """Make the selector for one conversation."""
        selector = self.pack.selector(self._resolve())
        return _ControlSelector(selector) if self.control else selector

    def replay(self, run: Run) -> list[Advice]:
        """Return the advice for each request and tool result of a recorded run."""
        selector = self.start()
        has_request = any(step.kind == "user" for step in run.steps)
        advice = [] if has_request else [selector.for_request(run.task)]
        for step in run.steps:
            if step.kind == "user":
                advice.append(selector.for_request(step.text))
            elif step.kind == "call":
                advice.append(
                    selector.after_result(step.text, step.tool, step.arguments, step.error)
                )
        return advice


class JobChecks(_DoseInPack):
    """The checks of a dose. Each test returns the warning, whose text is empty if all is well."""

    @property
    def guidelines(self) -> tuple[Guideline, ...]:
        """The guidelines whose checks run."""
        return self._resolve().checked

    @property
    def key(self) -> str:
        """A value that two jobs share only if they would give the same warnings."""
        return digest([(g.text, g.check and g.check.source) for g in self.guidelines], self.control)

    @property
    def required(self) -> bool:
        """Whether the dose says `checks=on`. An agent may ignore the checks of any other dose."""
        return Dose.parse(self.dose).checks is True

    def test(self, messages: Sequence[Any], call: Any) -> Advice:
        """Test a call, or the final reply if it is `None`, exactly as `Pack.check` does."""
        return _warning(self._resolve().checker.broken(messages, call), reply=call is None)

    def test_after(self, history: History, call: Call | None) -> Advice:
        """The same, for an agent whose calls are not kept as messages."""
        return _warning(self._resolve().checker.broken_in(history, call), reply=call is None)

    def as_shown(self, warning: str, reply: bool = False) -> str:
        """Return a warning as the model sees it. A control job hides what it says."""
        return format_warning([CONTROL_TEXT], reply=reply) if self.control else warning

    def replay(self, run: Run) -> Iterator[tuple[int, Advice]]:
        """Yield each warning that a recorded run would have got, with the position of its step."""
        for position, history, call in moments(run):
            if (warning := self.test_after(history, call)).text:
                yield position, warning


def warning_step(text: str, call: Call | None = None) -> Step:
    """Record a warning as the readers of logs do. A held call never ran, so it is no call step."""
    held = {"name": call.name, "arguments": call.arguments} if call else {}
    return Step("user", text, arguments=held, harness=True)


def _warning(broken: Sequence[Guideline], reply: bool) -> Advice:
    if not broken:
        return Advice()
    text = format_warning(dict.fromkeys(g.text for g in broken), reply=reply)
    return Advice(tuple(g.id for g in broken), text)


@dataclass(frozen=True, slots=True)
class Job:
    """One episode to run. The dose's name is `selection.dose`."""

    task: Task
    selection: Selection
    trial: int = 0
    adviser: TurnAdvice | None = None
    """With `recall=turn`, it is asked before every step. `selection` is then only the opening."""
    checks: JobChecks | None = None
    """Tested before every call and final reply. `None` if the dose has no check for this task."""

    @property
    def shown(self) -> tuple[object, ...]:
        """A value that two jobs of a task share only if the model would see the same text."""
        live = (part.key for part in (self.adviser, self.checks) if part)
        return self.selection.core_text, self.selection.retrieved_text, *live

    def add_guidelines(self, messages: Sequence[Any], model: str) -> tuple[list[Any], set[str]]:
        """Return the conversation with this job's guidelines in it, and their ids."""
        if self.adviser is None:
            ids = {*self.selection.core, *self.selection.retrieved}
            return inject(messages, self.selection, model), ids
        selector = self.adviser.start()
        return inject(messages, selector, model), {*selector.core.core, *selector.shown}


def make_job(pack: Pack, model: str, dose: str, task: Task) -> Job:
    """Make the job that gives a model one dose of a pack on one task."""
    tools = task.data.get(OFFERED_TOOLS)
    checks = JobChecks(pack, model, dose, tools)
    return Job(
        task,
        pack.select(task.instruction, model, dose, tools=tools),
        adviser=TurnAdvice(pack, model, dose, tools) if Dose.parse(dose).by_turn else None,
        checks=checks if checks.guidelines else None,
    )


def make_jobs(
    pack: Pack, model: str, dose: str, tasks: Sequence[Task], trials: int = 1, control: bool = False
) -> list[Job]:
    """Make a job for each task and trial, with all tasks of the first trial first.

    With `control`, each job shows `CONTROL_TEXT` wherever the dose would show advice.

    Raises:
        InputError: The dose needs guidelines or checks, and the pack has none.
    """
    parsed = Dose.parse(dose)
    if parsed.kind == "none" and parsed.examples and not pack.resolve(model, dose).examples:
        raise InputError(
            f"There is no worked example for {model}, so the dose {dose} cannot give any. They are "
            "mined from passing runs: `memdose list --kind example` shows them."
        )
    if parsed.kind != "none" and not pack.guidelines:
        raise InputError(
            f"There are no guidelines for the dose {dose}. Run `memdose mine` first, or widen "
            "--from-agent, --from-env and --from-model."
        )
    if parsed.kind == "none" and parsed.checks and not pack.resolve(model, dose).checked:
        raise InputError(
            f"No guideline has a check for {model}, so the dose {dose} is the same as none. "
            "`memdose list` shows which guidelines have one."
        )
    jobs = [make_job(pack, model, dose, task) for task in tasks]
    if control:
        jobs = list(map(control_job, jobs))
    return [replace(job, trial=trial) for trial in range(trials) for job in jobs]


def control_job(job: Job) -> Job:
    """Return the same job with `CONTROL_TEXT` wherever its advice would be."""
    return replace(
        job,
        selection=_control_selection(job.selection),
        adviser=job.adviser and replace(job.adviser, control=True),
        checks=job.checks and replace(job.checks, control=True),
    )


def _control_selection(real: Selection) -> Selection:
    core, retrieved = (text and CONTROL_TEXT for text in (real.core_text, real.retrieved_text))
    return Selection(dose=f"control:{real.dose}", core_text=core, retrieved_text=retrieved)


class _ControlSelector(Selector):
    """Gives `CONTROL_TEXT` whenever the real selector would give a guideline."""

    def __init__(self, real: Selector) -> None:
        self._real, self.dose = real, real.dose
        self.core, self.shown = _control_selection(real.core), set()

    def notice(self, text: str) -> None:
        self._real.notice(text)

    def for_request(self, text: str) -> Advice:
        return Advice(text=self._real.for_request(text).text and CONTROL_TEXT)

    def after_result(
        self, text: str, tool: str = "", arguments: Any = None, failed: bool = False
    ) -> Advice:
        real = self._real.after_result(text, tool, arguments, failed)
        return Advice(text=real.text and CONTROL_TEXT)
