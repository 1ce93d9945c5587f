"""The model miner: one call for each task, saved as it finishes and grounded by code."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any

from distill.gateway.errors import JobStopped, ModelError
from distill.gateway.gateway import Gateway
from distill.gateway.pool import as_finished
from distill.gateway.settings import ModelSettings
from distill.grounding.toolbox import (
    Toolbox,
    Toolboxes,
    note_tools,
    place_of,
    toolbox_of,
    toolboxes,
)
from distill.lesson import Lesson
from distill.miners.model.lessons import lessons_from
from distill.miners.model.saved import Saved
from distill.miners.protocol import Findings, NotedCorpus
from distill.paid import PaidWork
from distill.progress import SILENT, Progress
from distill.run import Run, Step
from distill.usage import Usage
from dosing.digest import digest

PROMPT_VERSION = 1
"""Part of every key. Raising it makes users pay for their mined tasks again."""

USUAL_REPLY_TOKENS = 300
"""Assumed by estimates: about three lessons."""

_HOPELESS = 20
"""Tasks that may fail before any has worked. Then the rest are not paid for."""


@dataclass(frozen=True, slots=True)
class ModelMined:
    lessons_by_key: dict[str, list[Lesson]] = field(default_factory=dict)
    """Every task that is mined, now or before, in the order given. Refused lessons included."""
    failed: list[tuple[str, str]] = field(default_factory=list)
    stopped: str = ""
    """Why the job ended early. The tasks that it left are one entry of `failed`."""

    def findings(self) -> Findings:
        lessons = [lesson for found in self.lessons_by_key.values() for lesson in found]
        return Findings(lessons, self.failed, bool(self.stopped))


@dataclass(frozen=True, slots=True)
class Briefing:
    """What the teacher is given beside a task's runs."""

    toolboxes: Toolboxes = field(default_factory=dict)
    program: Saved | None = None

    def toolbox(self, runs: Sequence[Run]) -> Toolbox:
        return self.toolboxes.get(place_of(runs[0])) or toolbox_of(list(map(note_tools, runs)))


def briefing_for(corpus: NotedCorpus, program: Saved | None = None) -> Briefing:
    return Briefing(toolboxes(note for _, note in corpus.notes("tools 1", note_tools)), program)


def task_key(runs: Sequence[Run], teacher: ModelSettings, program: Saved | None) -> str:
    """Other tasks' tools are no part of it, or one new tool would have every task paid again."""
    parts = [
        (run.id, run.task, run.instructions, run.success, run.score, _steps(run.steps), *_why(run))
        for run in sorted(runs, key=lambda run: run.id)
    ]
    optional = (*teacher.key_parts, *([program] if program else []))
    return digest("lessons", PROMPT_VERSION, teacher.name, parts, *optional)


def _steps(steps: Sequence[Step]) -> list[object]:
    return [(s.kind, s.text, s.tool, dict(s.arguments), s.error) for s in steps]


def _why(run: Run) -> list[object]:
    """Nothing where the prompt tells nothing, so that what was paid for without it stays paid."""
    expected = None if run.success else run.expected
    if expected is None and not run.feedback:
        return []
    return [_steps(expected) if isinstance(expected, tuple) else expected, run.feedback]


def mine_with_model(
    tasks: Iterable[Sequence[Run]],
    gateway: Gateway,
    paid: PaidWork,
    progress: Progress = SILENT,
    total: int | None = None,
    briefing: Briefing = Briefing(),
) -> ModelMined:
    """Each item of `tasks` is one task's runs. A failed task is tried again by the next mining."""
    progress.start("Mining with the model", len(tasks) if isinstance(tasks, Sized) else total)
    job = _Job(gateway, paid, progress, briefing)
    finished = as_finished(job.mine, enumerate(_minable(tasks)), gateway.concurrency)
    mined, failed, left = {}, [], 0
    for _, name, outcome in sorted(finished, key=lambda result: result[0]):
        if isinstance(outcome, list):
            mined[name] = outcome
        elif outcome is None:
            left += 1
        else:
            failed.append((name, outcome))
    if left:
        failed.append((f"{left} task{'s' * (left > 1)} not mined", job.stopped))
    return ModelMined(mined, failed, job.stopped if left else "")


def estimate_mining(
    tasks: Iterable[Sequence[Run]],
    gateway: Gateway,
    paid: PaidWork,
    briefing: Briefing = Briefing(),
) -> Usage:
    """For the tasks that are not yet paid for. It leaves out retries and the judging of merges."""
    from distill.miners.model.draw import estimate_prompts
    from distill.miners.model.programs import program_from

    program = program_from(briefing.program)
    prompts = [
        tokens
        for runs in _minable(tasks)
        if paid.paid(task_key(runs, gateway.settings, briefing.program)) is None
        for tokens in estimate_prompts(runs, briefing.toolbox(runs), program, gateway)
    ]
    if not prompts:
        return Usage()
    usage = gateway.priced(sum(prompts), USUAL_REPLY_TOKENS * len(prompts))
    return replace(usage, calls=len(prompts))


def _minable(tasks: Iterable[Sequence[Run]]) -> Iterator[Sequence[Run]]:
    return (runs for runs in tasks if any(run.steps for run in runs))


class _Job:
    def __init__(
        self, gateway: Gateway, paid: PaidWork, progress: Progress, briefing: Briefing
    ) -> None:
        self._briefing = briefing
        self._gateway, self._paid, self._progress = gateway, paid, progress
        self._failures: list[str] = []
        self._any_worked = False
        self.stopped = ""

    def mine(self, task: tuple[int, Sequence[Run]]) -> tuple[int, str, list[Lesson] | str | None]:
        """The task's number, then its key and lessons, or its name and why it failed, or `None`."""
        number, runs = task
        teacher, toolbox = self._gateway.settings, self._briefing.toolbox(runs)
        key = task_key(runs, teacher, self._briefing.program)
        try:
            proposals = self._paid.paid(key)
            if proposals is None:
                proposals = self._buy(key, runs, toolbox)
        except JobStopped as stop:
            self.stopped = self.stopped or str(stop)
            return number, key, None
        except ModelError as error:
            self._failures.append(str(error))
            self._progress.advance()
            return number, f"task {runs[0].task_id}", str(error)
        self._any_worked = True
        self._progress.advance()
        return number, key, lessons_from(proposals, runs, toolbox, teacher.name)

    def _buy(self, key: str, runs: Sequence[Run], toolbox: Toolbox) -> list[dict[str, Any]]:
        if self.stopped:
            raise JobStopped(self.stopped)
        if len(self._failures) >= _HOPELESS and not self._any_worked:
            raise JobStopped(f"The first {_HOPELESS} tasks all failed. {self._failures[0]}")
        # DSPy: a job that is all paid for never loads it.
        from distill.miners.model.draw import draw
        from distill.miners.model.programs import program_from

        program = program_from(self._briefing.program)
        proposals = draw(runs, toolbox, program, self._gateway, self._progress)
        self._paid.save_paid(key, proposals, [run.id for run in runs])
        return proposals
