"""The mining job: the teacher reads each task once, and each result is saved as it arrives."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from memdose_distill.grounding.toolbox import (
    Toolbox,
    Toolboxes,
    note_tools,
    place_of,
    toolbox_of,
    toolboxes,
)
from memdose_distill.llm.attempts import is_given_up, record_failure
from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.concurrency import map_unordered
from memdose_distill.llm.errors import JobStopped, ModelError
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.miners.llm import settings
from memdose_distill.miners.llm.lessons import Diagnosis, SavedAnswer, lessons_from
from memdose_distill.miners.llm.prompt import KnownGuideline
from memdose_distill.miners.protocol import Corpus, Findings
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Lesson, PaidWork, Run, Step, Usage
from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest
from memdose_dosing.text import clip

PROMPT_VERSION = 1
"""Part of every key of paid work. Raising it makes users pay for their mined tasks again."""

_TOOL_NOTES = "tools 1"

SavedProgram = dict[str, Any]
"""The `instructions` and `demos` of a teacher's program that a DSPy optimiser has changed."""


def load_program(teacher: str | None, path: str | os.PathLike[str] | None) -> SavedProgram | None:
    """Read the program that the user named, if any. It is an error to name one and no teacher."""
    if path and not teacher:
        raise InputError("A program is what the teacher runs, so it needs a model (--model).")
    return read_program(Path(path)) if path else None


def read_program(path: Path) -> SavedProgram:
    """Read a program that DSPy saved as JSON. A model that the file names is ignored."""
    try:
        state = json.loads(path.read_bytes())["draw"]
        instructions, demos = state["signature"]["instructions"], state["demos"]
        if isinstance(instructions, str) and all(
            isinstance(demo, dict) and isinstance(demo.get("runs"), str) for demo in demos
        ):
            return {"instructions": instructions, "demos": demos}
    except OSError as error:
        raise InputError(f"Cannot read the program {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(
        f"{path} is not a saved teacher's program. Write one with "
        'memdose.teacher.LessonMiner().save("program.json").'
    )


@dataclass(frozen=True, slots=True)
class TeacherContext:
    """What the teacher needs beside a task's runs: the agent's tools, a program, and guidelines."""

    toolboxes: Toolboxes = field(default_factory=dict)
    program: SavedProgram | None = None
    known: Sequence[KnownGuideline] = ()

    def toolbox(self, runs: Sequence[Run]) -> Toolbox:
        return self.toolboxes.get(place_of(runs[0])) or toolbox_of(list(map(note_tools, runs)))


def teacher_context(
    corpus: Corpus, program: SavedProgram | None = None, known: Sequence[KnownGuideline] = ()
) -> TeacherContext:
    """Collect the tools that all of the corpus's runs show, beside the other two arguments."""
    new = corpus.runs_without_notes(_TOOL_NOTES)
    corpus.save_notes(_TOOL_NOTES, ((run.id, note_tools(run)) for run in new))
    notes = (note for _, note in corpus.saved_notes(_TOOL_NOTES))
    return TeacherContext(toolboxes(notes), program, known)


@dataclass(frozen=True, slots=True)
class TeacherResult:
    lessons_by_key: dict[str, list[Lesson]] = field(default_factory=dict)
    """For every task mined now or before, in the order given. Refused lessons are included."""
    failed: list[tuple[str, str]] = field(default_factory=list)
    """Each failed task's name, and the reason."""
    stopped: str = ""
    """Why the job ended early. The tasks that it did not reach are one entry of `failed`."""
    diagnoses: list[Diagnosis] = field(default_factory=list)
    """For every task mined now or before."""

    def findings(self) -> Findings:
        lessons = [lesson for found in self.lessons_by_key.values() for lesson in found]
        return Findings(lessons, self.failed, bool(self.stopped))


def mine_with_model(
    tasks: Iterable[Sequence[Run]],
    llm: LLMClient,
    paid: PaidWork,
    progress: Progress = SILENT,
    total: int | None = None,
    context: TeacherContext | None = None,
) -> TeacherResult:
    """Have the teacher propose lessons for each task, and check them against the runs.

    Args:
        tasks: Each item is the runs of one task.
        llm: The client of the teacher's model.
        paid: Holds the results. A task that is saved there is not sent again. Nor is one
            that the model has failed to answer in two jobs.
        progress: Advances once for each task.
        total: The number of tasks, if `tasks` has no length.
        context: By default, the built-in program and only the tools that each task shows.
    """
    progress.start("Mining with the model", len(tasks) if isinstance(tasks, Sized) else total)
    job = _MiningJob(llm, paid, progress, context or TeacherContext())
    finished = map_unordered(job.mine_task, enumerate(_with_steps(tasks)), llm.concurrency)
    outcomes = sorted(finished, key=lambda outcome: outcome.number)
    mined = {o.key: o.lessons for o in outcomes if o.lessons is not None}
    failed = [o.failure for o in outcomes if o.failure]
    if given_up := [o.given_up for o in outcomes if o.given_up]:
        progress.note(
            f"Not sent again, since {llm.settings.name} could not answer twice: "
            f"{clip(', '.join(given_up), settings.MAX_NOTE_LENGTH)}. To try again, "
            "change --model, --reply-tokens or --context."
        )
    not_reached = sum(o.lessons is None and not (o.failure or o.given_up) for o in outcomes)
    if not_reached:
        failed.append((f"{not_reached} task{'s' * (not_reached > 1)} not mined", job.stopped))
    diagnoses = [diagnosis for outcome in outcomes for diagnosis in outcome.diagnoses]
    return TeacherResult(mined, failed, job.stopped if not_reached else "", diagnoses)


def estimate_mining(
    tasks: Iterable[Sequence[Run]],
    llm: LLMClient,
    paid: PaidWork,
    context: TeacherContext | None = None,
) -> Usage:
    """Estimate the cost of the tasks not yet paid for, without retries or the judging of merges."""
    from memdose_distill.miners.llm.program import LessonTeacher

    context, teacher = context or TeacherContext(), None
    prompts: list[int] = []
    for runs in _with_steps(tasks):
        key = task_key(runs, llm.settings, context.program)
        if paid.paid(key) is None and not is_given_up(paid, key, llm.settings):
            teacher = teacher or LessonTeacher(llm, context.program, context.known)
            prompts += teacher.estimate_prompts(runs, context.toolbox(runs))
    if not prompts:
        return Usage()
    usage = llm.estimate_cost(sum(prompts), settings.TYPICAL_REPLY_TOKENS * len(prompts))
    return replace(usage, calls=len(prompts))


def task_key(runs: Sequence[Run], teacher: ModelSettings, program: SavedProgram | None) -> str:
    """The key under which a task's proposals are saved. It must stay the same across releases.

    Other tasks' tools and the guidelines are left out, or any change in them would make every task
    be paid for again.
    """
    run_parts = [_run_key_parts(run) for run in sorted(runs, key=lambda run: run.id)]
    optional = (*teacher.key_parts, *([program] if program else []))
    return digest("lessons", PROMPT_VERSION, teacher.name, run_parts, *optional)


def _run_key_parts(run: Run) -> tuple[object, ...]:
    def steps(items: Sequence[Step]) -> list[object]:
        return [(s.kind, s.text, s.tool, dict(s.arguments), s.error) for s in items]

    parts = (run.id, run.task, run.instructions, run.success, run.score, steps(run.steps))
    expected = None if run.success else run.expected
    if expected is None and not run.feedback:  # Keys from before these two fields still match.
        return parts
    return (*parts, steps(expected) if isinstance(expected, tuple) else expected, run.feedback)


def _with_steps(tasks: Iterable[Sequence[Run]]) -> Iterator[Sequence[Run]]:
    return (runs for runs in tasks if any(run.steps for run in runs))


@dataclass(frozen=True, slots=True)
class _TaskOutcome:
    """It has only a number and a key if the job stopped before this task."""

    number: int
    key: str
    lessons: list[Lesson] | None = None
    failure: tuple[str, str] | None = None
    diagnoses: Sequence[Diagnosis] = ()
    given_up: str = ""
    """The task's name, if it was not sent because it has failed too often."""


@dataclass
class _MiningJob:
    """The state that the job's threads share."""

    llm: LLMClient
    paid: PaidWork
    progress: Progress
    context: TeacherContext
    stopped: str = ""
    errors: list[str] = field(default_factory=list)
    any_succeeded: bool = False

    def mine_task(self, task: tuple[int, Sequence[Run]]) -> _TaskOutcome:
        number, runs = task
        toolbox = self.context.toolbox(runs)
        key = task_key(runs, self.llm.settings, self.context.program)
        name, ids = f"task {runs[0].task_id}", [run.id for run in runs]
        answer = self.paid.paid(key)
        if isinstance(answer, list):  # Earlier releases saved only the lessons.
            answer = SavedAnswer(diagnoses=[], lessons=answer)
        if answer is None and is_given_up(self.paid, key, self.llm.settings):
            self.progress.advance()
            return _TaskOutcome(number, key, given_up=name)
        try:
            if answer is None:
                answer = self._ask_teacher(runs, toolbox)
                self.paid.save_paid(key, answer, ids)
        except JobStopped as stop:
            self.stopped = self.stopped or str(stop)
            return _TaskOutcome(number, key)
        except ModelError as error:
            record_failure(self.paid, key, self.llm.settings, ids, error)
            self.errors.append(str(error))
            self.progress.advance()
            return _TaskOutcome(number, key, failure=(name, str(error)))
        self.any_succeeded = True
        self.progress.advance()
        lessons = lessons_from(answer["lessons"], runs, toolbox, self.llm.settings.name)
        return _TaskOutcome(number, key, lessons, diagnoses=answer["diagnoses"])

    def _ask_teacher(self, runs: Sequence[Run], toolbox: Toolbox) -> SavedAnswer:
        if self.stopped:
            raise JobStopped(self.stopped)
        limit = settings.MAX_FAILURES_BEFORE_A_SUCCESS
        if len(self.errors) >= limit and not self.any_succeeded:
            raise JobStopped(f"The first {limit} tasks all failed. {self.errors[0]}")
        # Imported here, so that a job that is all paid for never loads DSPy.
        from memdose_distill.miners.llm.program import LessonTeacher

        teacher = LessonTeacher(self.llm, self.context.program, self.context.known)
        return teacher.propose(runs, toolbox, self.progress)
