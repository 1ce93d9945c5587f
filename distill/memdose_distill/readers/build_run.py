"""Turn a reader's draft into a run: pair calls, say who spoke, and report what was lost."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from memdose_distill.readers import limits
from memdose_distill.readers.identity import run_id
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcomes import as_number, read_outcome
from memdose_distill.readers.protocol import RunDraft
from memdose_distill.readers.text_calls import is_observation, pair_results
from memdose_distill.records import NO_RESULT, Run, Step, is_held_out
from memdose_dosing.checks import is_warning
from memdose_dosing.dialects.blocks import Unparsed, canonical_json, find_unparsed, text_of
from memdose_dosing.dialects.fields import (
    BadRecord,
    clean_text,
    dicts_in,
    dig,
    first,
    has,
    parse_json,
    total,
    utc,
)
from memdose_dosing.dialects.messages import command_result
from memdose_dosing.dialects.speakers import (
    refusal_reason,
    split_user_turn,
    was_cancelled,
    was_refused,
    without_hook_advice,
)
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem, arguments_of
from memdose_dosing.messages import looks_failed, task_within
from memdose_dosing.render import without_dose
from memdose_dosing.storage import digest


def build_run(draft: RunDraft, source: str, options: ReadOptions, report: ReadReport) -> Run:
    """Build a run, not yet redacted, and give it its id and its outcome.

    Args:
        draft: What a reader found.
        source: The file and the place in it, for messages.
        options: The user's options.
        report: Gets the notes on what the run lacks.

    Raises:
        BadRecord: The run is empty, over a limit, or mostly in an unknown form.
    """
    transcript = draft.transcript
    _check_size(transcript)
    turns = pair_results(transcript)
    steps = tuple(_step(turn, transcript.session) for turn in turns)
    report_losses(draft, turns, source, report, options.strict)
    if not steps and not draft.task and not draft.verdict:
        raise BadRecord("it has no messages from a user or an agent")
    asked = next((step.text for step in steps if step.kind == "user"), "")
    task = without_dose(clean_text(draft.task)) or task_within(asked)
    try:
        success, score = read_outcome(draft, options, report)
    except BadRecord as failure:
        if options.strict:
            raise
        success, score = None, None
        report.note(f"{source}: {failure}, so the run's outcome is unknown.")
    id = run_id(draft, task, steps, as_number(draft.scores.get(draft.verdict)))
    # The id rests on the steps as logged, so that it holds when we learn to read them better.
    steps = tuple(_mark_warning(_unwrapped(step, transcript.session)) for step in steps)
    ran = [
        replace(step, text=NO_RESULT) if transcript.session and _is_silent(turn) else step
        for step, turn in zip(steps, turns, strict=True)
        if not _never_ran(step, turn.cancelled)
    ]
    for step, turn in zip(steps, turns, strict=True):
        if turn.unknown_flag and step.kind == "call" and not step.error:
            what = f"Results taken to have worked, whose field {turn.unknown_flag!r} is not known"
            report.doubt(f"{what} (if it marks an error, set is_error)", 1, source)
    briefs = {step.text for step, turn in zip(steps, turns, strict=True) if turn.sets_task}
    report.doubt("Calls that were cancelled, and so left out", len(steps) - len(ran), source)
    report.doubt("Requests that the user took back, and so left out", transcript.undone, source)
    steps = tuple(_mark_speakers(ran))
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
        instructions=clean_text("\n\n".join(dict.fromkeys(map(without_dose, transcript.system)))),
        success=success,
        score=score,
        split=split,
        model=options.model or draft.model or transcript.model,
        agent=options.agent or draft.agent,
        environment=options.environment or draft.environment,
        tokens=total(transcript.tokens) if draft.tokens is None else draft.tokens,
        source=clean_text(source),
        expected=None if is_held_out(split) else draft.expected,
        feedback="" if is_held_out(split) else clean_text(draft.feedback),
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


def _step(turn: TranscriptItem, by_harness: bool) -> Step:
    text = clean_text(turn.text)
    if turn.kind == "agent":
        return Step("agent", text)
    # An agent that uses a pack logs its dose too, which is no part of what it was asked or told.
    text = without_dose(text)
    if turn.kind == "user" or not turn.tool:  # or the environment spoke, and nothing shows a call
        return Step("user", text, harness=turn.harness or turn.kind == "result")
    error = turn.error
    if error is None:
        error = looks_failed(text) or (by_harness and looks_failed(_result_text(text, by_harness)))
    return Step(
        "call", text, clean_text(turn.tool), arguments_of(turn.arguments), error, turn.rejected
    )


def _mark_warning(step: Step) -> Step:
    """Turn one of memdose's own warnings into a harness's message, however the log flagged it.

    The call that it held never ran, so it is no step. Its name and arguments stay in `arguments`.
    """
    if step.kind == "agent" or not is_warning(step.text):
        return step
    held = {"name": step.tool, "arguments": step.arguments} if step.kind == "call" else {}
    return Step("user", step.text, arguments=held, harness=True)


def _unwrapped(step: Step, by_harness: bool) -> Step:
    if step.kind == "call" and (step.error or by_harness):
        return replace(step, text=clean_text(_result_text(step.text, by_harness)))
    return step


# A reader's account of what it was given. Half of a log, read in silence, teaches false rules.

ADVICE = "write the log as plain runs"


def report_losses(
    draft: RunDraft, turns: Sequence[TranscriptItem], where: str, report: ReadReport, strict: bool
) -> None:
    """Report what could not be read, and refuse the run if that is half of its calls."""
    transcript = draft.transcript
    calls = [turn for turn in turns if turn.kind == "call"]
    unparsed = transcript.unparsed
    if not (calls or unparsed):  # a reader that knows none of a log's calls set none aside
        unparsed = list(dict.fromkeys(find_unparsed(draft.logged, "the record")))
    if lost := _lost(unparsed, calls):
        under = ", ".join(dict.fromkeys(entry.under[:40] for entry in lost[:3]))
        if strict or 2 * len(lost) >= len(calls):
            raise BadRecord(
                f"{len(lost):,} of its calls or results are in a form that memdose does not know "
                f"(look at {under}); {ADVICE}"
            )
        what = "Calls or results in a form that memdose does not know, which were left out"
        report.doubt(what, len(lost), f"{where}; look at {under}")
    # A log may end while its last calls are running.
    last = {id(turn) for turn in turns[max(len(turns) - transcript.last_message, 0) :]}
    unanswered = [call for call in calls if _is_silent(call) and id(call) not in last]
    taken = "whose outcome is unknown" if transcript.session else "taken to have worked"
    report.doubt(f"Calls with no result in the log, {taken}", len(unanswered), where)
    orphans = sum(turn.kind == "result" for turn in turns)
    if not calls:
        orphans += sum(turn.kind == "user" and is_observation(turn.text) for turn in turns[2:])
    report.doubt("Results whose call was not found in the log", orphans, where)
    report_unread(transcript, where, report)


def _is_silent(turn: TranscriptItem) -> bool:
    """Whether it is a call that should have a result, and has none."""
    ended = turn.answered or turn.result_optional or turn.error or turn.rejected
    return turn.kind == "call" and not ended


def report_unread(transcript: Transcript, where: str, report: ReadReport) -> None:
    """Report the items of unknown types that were left out."""
    for what, _ in sorted(transcript.unread):
        report.doubt(f"Items {what}, which memdose does not know and left out", 1, where)


def _lost(unparsed: list[Unparsed], calls: list[TranscriptItem]) -> list[Unparsed]:
    """Those that are not echoes: logs repeat a call in hooks, approvals and raw replies."""
    if not unparsed:
        return []
    by_id = {call.id: call for call in calls if call.id}
    made = {(call.tool, canonical_json(call.arguments)) for call in calls}
    tools, answered = {call.tool for call in calls}, all(call.answered for call in calls)

    def echoes(entry: Unparsed) -> bool:
        if call := by_id.get(entry.id):
            return entry.kind == "call" or call.answered
        if entry.kind == "result":
            return not entry.id and entry.tool in tools and answered
        return (entry.tool, entry.arguments) in made

    return [entry for entry in unparsed if not echoes(entry)]


def _never_ran(step: Step, cancelled: bool) -> bool:
    """Whether the harness cancelled a call, as it does the siblings of one that fails."""
    if step.kind != "call" or step.rejected or was_refused(step.text):
        return False
    return cancelled or was_cancelled(step.text)


def _mark_speakers(steps: Iterable[Step]) -> Iterator[Step]:
    """Mark refused calls, and set the harness's words apart from the person's."""
    acted = False
    for step in steps:
        if step.kind == "call" and (step.rejected or was_refused(step.text)):
            yield replace(step, text=refusal_reason(step.text), error=True, rejected=True)
        elif step.kind != "user" or step.harness:
            yield step
        elif acted and is_observation(step.text):
            yield replace(step, harness=True)
        else:
            typed, added = split_user_turn(step.text)
            if typed:
                yield replace(step, text=typed)
            if added:
                yield Step("user", added, harness=True)
        acted = acted or step.kind != "user"


# A result out of the JSON that a protocol or a harness wrapped it in.

_TRANSPORT = re.compile(r"""[\[\s]*\{\s*"(?:type|text|name|tool_call_id|content|query)":""")
_CODEX_SHELL = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:) (-?\d{1,9})\n"
    r"(?:(?:Wall time|Original token count|Total output lines): .*\n)*Output:\n?"
)
_COPILOT_SHELL = re.compile(
    r"\n?<(?:shellId: \S{1,99} )?(?:exited|completed) with exit code (-?\d{1,9})>\Z"
)
_PAYLOAD = ("error", "content", "output", "result", "llmContent")
_ENVELOPE_KEYS = {
    *_PAYLOAD,
    *("name", "tool_call_id", "isError", "is_error", "structuredContent", "structured_content"),
    *("detailedContent", "display", "message", "extras", "_meta", "meta"),
}


def _result_text(text: str, by_harness: bool) -> str:
    """A result without its wrappers. A failed command opens with `Exit code N` in every harness."""
    text = unwrap_result(text, by_harness)
    if not by_harness:
        return text
    text = without_hook_advice(text)
    if shell := _CODEX_SHELL.match(text) or _COPILOT_SHELL.search(text):
        output = text[: shell.start()] + text[shell.end() :]
        return output if shell[1] == "0" else f"Exit code {shell[1]}\n{output}"
    return text


def unwrap_result(text: str, by_harness: bool) -> str:
    """Give what the tool said, without the JSON of a protocol around it.

    `by_harness` says that the log wraps every result, so that `{"output": ...}` is a wrapper too.
    """
    if not (_TRANSPORT.match(text) or (by_harness and text.startswith("{"))):
        return text
    value = parse_json(text)
    if by_harness and (command := command_result(value)):
        return "\n".join(filter(None, (text_of(command.get(k)) for k in ("stdout", "stderr"))))
    items = value if isinstance(value, list) else [value]
    if all(dig(item, "type") == "text" and has(item, "text") for item in items):  # MCP
        return unwrap_result(text_of(items), by_harness=False)
    if all(has(item, "query", "success") for item in items):  # Cline's SDK
        failed = [item for item in items if item["success"] is False]
        return "\n".join(_payload(item) for item in failed) or text
    if isinstance(value, dict) and _ENVELOPE_KEYS.issuperset(value):
        hermes, mcp = (
            has(value, "name", "content"),
            has(value, "isError") and dicts_in(value.get("content")),
        )
        if (hermes or mcp or by_harness) and first(value, *_PAYLOAD, "message") is not None:
            return unwrap_result(_payload(value), by_harness=False)
    return text


def _payload(envelope: dict[str, Any]) -> str:
    parts = (envelope.get(key) for key in (*_PAYLOAD, "message"))
    return "\n".join(text_of(part) for part in parts if part and part is not True)
