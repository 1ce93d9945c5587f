"""The model miner: one call for each task, saved as it finishes and grounded by code."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any

from distill.calls.parse import calls_of
from distill.gateway.errors import JobStopped, ModelError
from distill.gateway.gateway import Gateway
from distill.gateway.pool import as_finished
from distill.grounding.checks import ground
from distill.lesson import Citation, Lesson
from distill.miners.protocol import Findings
from distill.paid import PaidWork
from distill.progress import SILENT, Progress
from distill.run import Run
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


def task_key(runs: Sequence[Run], teacher: str) -> str:
    parts = [
        (run.id, run.task, run.instructions, run.success, run.score, _steps(run))
        for run in sorted(runs, key=lambda run: run.id)
    ]
    return digest("lessons", PROMPT_VERSION, teacher, parts)


def _steps(run: Run) -> list[object]:
    return [(s.kind, s.text, s.tool, dict(s.arguments), s.error) for s in run.steps]


def mine_with_model(
    tasks: Iterable[Sequence[Run]],
    gateway: Gateway,
    paid: PaidWork,
    progress: Progress = SILENT,
    total: int | None = None,
) -> ModelMined:
    """Each item of `tasks` is one task's runs. A failed task is tried again by the next mining."""
    progress.start("Mining with the model", len(tasks) if isinstance(tasks, Sized) else total)
    job = _Job(gateway, paid, progress)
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
    tasks: Iterable[Sequence[Run]], gateway: Gateway, paid: PaidWork, progress: Progress = SILENT
) -> Usage:
    """For the tasks that are not yet paid for. It leaves out retries and the judging of merges."""
    from distill.miners.model.draw import estimate_prompt

    prompts = [
        estimate_prompt(runs, gateway)
        for runs in _minable(tasks)
        if paid.paid(task_key(runs, gateway.settings.name)) is None
    ]
    if not prompts:
        return Usage()
    usage = gateway.priced(sum(prompts), USUAL_REPLY_TOKENS * len(prompts))
    return replace(usage, calls=len(prompts))


def _minable(tasks: Iterable[Sequence[Run]]) -> Iterator[Sequence[Run]]:
    return (runs for runs in tasks if any(run.steps for run in runs))


class _Job:
    def __init__(self, gateway: Gateway, paid: PaidWork, progress: Progress) -> None:
        self._gateway, self._paid, self._progress = gateway, paid, progress
        self._failures: list[str] = []
        self._any_worked = False
        self.stopped = ""

    def mine(self, task: tuple[int, Sequence[Run]]) -> tuple[int, str, list[Lesson] | str | None]:
        """The task's number, then its key and lessons, or its name and why it failed, or `None`."""
        number, runs = task
        teacher = self._gateway.settings.name
        key = task_key(runs, teacher)
        try:
            proposals = self._paid.paid(key)
            if proposals is None:
                proposals = self._buy(key, runs)
        except JobStopped as stop:
            self.stopped = self.stopped or str(stop)
            return number, key, None
        except ModelError as error:
            self._failures.append(str(error))
            self._progress.advance()
            return number, f"task {runs[0].task_id}", str(error)
        self._any_worked = True
        self._progress.advance()
        return number, key, _lessons(proposals, runs, teacher)

    def _buy(self, key: str, runs: Sequence[Run]) -> list[dict[str, Any]]:
        if self.stopped:
            raise JobStopped(self.stopped)
        if len(self._failures) >= _HOPELESS and not self._any_worked:
            raise JobStopped(f"The first {_HOPELESS} tasks all failed. {self._failures[0]}")
        # DSPy: a job that is all paid for never loads it.
        from distill.miners.model.draw import draw

        proposals = draw(runs, self._gateway, self._progress)
        self._paid.save_paid(key, proposals, [run.id for run in runs])
        return proposals


def _lessons(
    proposals: Sequence[Mapping[str, Any]], runs: Sequence[Run], teacher: str
) -> list[Lesson]:
    by_id = {run.id: run for run in runs}
    calls = {run.id: [(call.tool, call.step) for call in calls_of(run)] for run in runs}
    lessons = []
    for proposal in proposals:
        cited: dict[str, set[int]] = {}
        for run, position in proposal["steps"]:
            cited.setdefault(run, set()).add(position)
        tools = _cite_tools(f"{proposal['text']} {proposal['when']}", cited, calls)
        lesson = Lesson(
            text=proposal["text"],
            when=proposal["when"],
            kind=proposal["kind"],
            origin=f"model:{teacher}",
            tools=tools,
            citations=tuple(Citation(run, tuple(sorted(cited[run]))) for run in sorted(cited)),
            refused=proposal["refused"],
        )
        lessons.append(ground(lesson, by_id, shown=runs))
    return lessons


def _cite_tools(
    text: str, cited: dict[str, set[int]], calls: Mapping[str, Sequence[tuple[str, int]]]
) -> tuple[str, ...]:
    """The tools that a lesson names. Where a cited run called one, that call is cited too."""
    words = set(re.findall(r"\w+(?:-\w+)*", text))
    made = [(tool, run, step) for run in sorted(cited) for tool, step in calls[run]]
    tools = []
    for tool in sorted({tool for tool, _, _ in made}):
        name = tool.rpartition(".")[2]
        places = [(run, step) for called, run, step in made if called == tool]
        is_cited = any(step in cited[run] for run, step in places)
        # `find` or `think` may be just a word, unless the lesson cites a call of it.
        if name in words and (is_cited or not name.isalpha() or f"`{name}`" in text):
            tools.append(tool)
            if not is_cited:
                cited[places[0][0]].add(places[0][1])
    return tuple(tools)
