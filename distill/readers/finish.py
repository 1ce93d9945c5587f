"""Settle a draft into a run."""

from dataclasses import replace

from distill.readers.draft import Draft
from distill.readers.fields import BadRecord, total, utc, whole
from distill.readers.identity import run_id
from distill.readers.options import ReadOptions, ReadReport
from distill.readers.prompts import task_within
from distill.readers.verdicts import as_number, judge
from distill.readers.voices import attributed, never_ran
from distill.run import Run, is_held_out
from dosing.digest import digest
from dosing.render import without_dose


def finish(draft: Draft, source: str, options: ReadOptions, report: ReadReport) -> Run:
    transcript = draft.transcript
    # An agent that uses a pack logs its dose too, which is no part of the task or of its prompt.
    steps = tuple(
        replace(step, text=without_dose(step.text)) if step.kind == "user" else step
        for step in transcript.steps()
    )
    if not steps and not draft.task and not draft.verdict:
        raise BadRecord("it has no messages from a user or an agent")
    asked = next((step.text for step in steps if step.kind == "user"), "")
    task = without_dose(whole(draft.task)) or task_within(asked)
    try:
        success, score = judge(draft, options, report)
    except BadRecord as failure:
        if options.strict:
            raise
        success, score = None, None
        report.note(f"{source}: {failure}, so the run's outcome is unknown.")
    id = run_id(draft, task, steps, as_number(draft.scores.get(draft.verdict)))
    # The id rests on the steps as logged, so that it holds when we learn to read them better.
    steps = tuple(step for step in attributed(steps) if not never_ran(step))
    if not draft.task:
        task = next(
            (task_within(s.text) for s in steps if s.kind == "user" and not s.harness), task
        )
    split = draft.split if is_held_out(draft.split) else options.split or draft.split
    task_id = draft.task_id or draft.filed_as or (f"task-{digest(task, length=10)}" if task else id)
    return Run(
        id=id,
        task_id=task_id,
        scenario=draft.scenario or task_id,
        task=task,
        steps=steps,
        instructions=whole("\n\n".join(dict.fromkeys(map(without_dose, transcript.system)))),
        success=success,
        score=score,
        split=split,
        model=options.model or draft.model or transcript.model,
        agent=options.agent or draft.agent,
        environment=options.environment or draft.environment,
        tokens=total(transcript.tokens) if draft.tokens is None else draft.tokens,
        source=whole(source),
        expected=None if is_held_out(split) else draft.expected,
        feedback="" if is_held_out(split) else whole(draft.feedback),
        dose=draft.dose,
        pack=draft.pack,
        project=draft.project,
        time=utc(draft.time),
        tools=transcript.tools,
    )
