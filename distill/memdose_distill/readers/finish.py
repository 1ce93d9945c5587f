"""Settle a draft into a run."""

from dataclasses import replace

from memdose_distill.readers import limits
from memdose_distill.readers.draft import Draft
from memdose_distill.readers.envelopes import unwrapped
from memdose_distill.readers.fields import BadRecord, total, utc, whole
from memdose_distill.readers.guard import account
from memdose_distill.readers.identity import run_id
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.transcript import Event, Transcript, arguments_of
from memdose_distill.readers.verdicts import as_number, judge
from memdose_distill.readers.voices import attributed, never_ran
from memdose_distill.readers.written import settled
from memdose_distill.run import Run, Step, is_held_out
from memdose_dosing.delivery.query import task_within
from memdose_dosing.digest import digest
from memdose_dosing.render import without_dose
from memdose_dosing.tool_errors import looks_failed


def finish(draft: Draft, source: str, options: ReadOptions, report: ReadReport) -> Run:
    transcript = draft.transcript
    _check_size(transcript)
    turns = settled(transcript)
    steps = tuple(_step(turn, transcript.session) for turn in turns)
    account(draft, turns, source, report, options.strict)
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
    steps = tuple(_unwrapped(step, transcript.session) for step in steps)
    ran = [
        step for step, turn in zip(steps, turns, strict=True) if not never_ran(step, turn.cancelled)
    ]
    for step, turn in zip(steps, turns, strict=True):
        if turn.unknown_flag and not step.error:
            what = f"Results taken to have worked, whose field {turn.unknown_flag!r} is not known"
            report.doubt(f"{what} (if it marks an error, set is_error)", 1, source)
    briefs = {step.text for step, turn in zip(steps, turns, strict=True) if turn.sets_task}
    report.doubt("Calls that were cancelled, and so left out", len(steps) - len(ran), source)
    report.doubt("Requests that the user took back, and so left out", transcript.undone, source)
    steps = tuple(attributed(ran))
    if not draft.task:
        requests = (s for s in steps if s.kind == "user" and (not s.harness or s.text in briefs))
        task = next((task_within(request.text) for request in requests), task)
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
        from_owner=draft.from_owner or options.trust_users,
    )


def _check_size(transcript: Transcript) -> None:
    transcript.check_length()
    most = limits.MESSAGE_CHARACTERS
    if any(len(prompt) > most for prompt in transcript.system):
        raise BadRecord(f"its system prompt is over the limit of {most:,} characters")
    for number, turn in enumerate(transcript.turns, 1):
        if max(len(turn.text), len(str(turn.arguments))) > most:
            raise BadRecord(f"step {number:,} is over the limit of {most:,} characters")


def _step(turn: Event, by_harness: bool) -> Step:
    text = whole(turn.text)
    if turn.kind == "agent":
        return Step("agent", text)
    # An agent that uses a pack logs its dose too, which is no part of what it was asked or told.
    text = without_dose(text)
    if turn.kind == "user" or not turn.tool:  # or the environment spoke, and nothing shows a call
        return Step("user", text, harness=turn.harness or turn.kind == "result")
    error = turn.error
    if error is None:
        error = looks_failed(text) or (by_harness and looks_failed(unwrapped(text, by_harness)))
    return Step("call", text, whole(turn.tool), arguments_of(turn.arguments), error, turn.rejected)


def _unwrapped(step: Step, by_harness: bool) -> Step:
    if step.kind == "call" and (step.error or by_harness):
        return replace(step, text=whole(unwrapped(step.text, by_harness)))
    return step
