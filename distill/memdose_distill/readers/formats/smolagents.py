"""smolagents' memory: the steps of `get_full_steps()`, `get_succinct_steps()` or a `RunResult`."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.plain import fill_metadata
from memdose_distill.readers.protocol import EventReader, Reader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import (
    Json,
    as_dict,
    dicts_in,
    dig,
    first,
    has,
    label,
    tokens_in,
)
from memdose_dosing.dialects.transcript import Transcript


class SmolagentsReader(Reader):
    """A record that lists a run's steps."""

    def matches(self, record: Any) -> bool:
        return bool(_steps_in(record))

    def read(self, record: Any) -> Iterator[RunDraft]:
        for draft in _read(_steps_in(record)):
            yield fill_metadata(record, draft)


class SmolagentsStepsReader(EventReader):
    """Steps as lines or as an array's items."""

    within_array = True

    def matches(self, record: Any) -> bool:
        return _is_step(record)

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        return _read(record)


def _is_step(record: Any) -> bool:
    numbered = has(record, "step_number") or has(record, "step", "model_output")
    acted = numbered and (has(record, "observations") or has(record, "model_output"))
    return (
        acted or has(record, "task", "task_images") or has(record, "plan", "model_output_message")
    )


def _steps_in(record: Any) -> list[dict[str, Any]]:
    steps = dicts_in(first(record, "steps", "memory", "intermediate_steps"))
    return steps if any(map(_is_step, steps[:2])) else []


def _read(steps: list[Any]) -> Iterator[RunDraft]:
    transcript = Transcript(structured_calls=True)
    for step in dicts_in(steps):
        if "task" in step:
            transcript.add_text("user", text_of(step["task"]))
        elif "plan" in step:
            transcript.add_text("agent", text_of(step["plan"]))
        else:
            _add_action(transcript, step)
        transcript.tokens.append(tokens_in(step.get("token_usage")))
    time = next(filter(None, (dig(step, "timing", "start_time") for step in steps)), None)
    yield RunDraft(transcript=transcript, agent="smolagents", time=time, stamp=label(time))


def _add_action(transcript: Transcript, step: Json) -> None:
    # A step whose call failed has it only in the model's message.
    calls = dicts_in(step.get("tool_calls")) or dicts_in(
        dig(step, "model_output_message", "tool_calls")
    )
    error = text_of(dig(step, "error", "message") or step.get("error"))
    seen = step.get("observations")
    text = "\n".join(filter(None, (error, text_of(seen))))
    said = text_of(step.get("model_output"))
    transcript.add_text("agent", said.split("<code>")[0].split("```")[0] if calls else said)
    for call in calls:
        function = as_dict(call.get("function")) or call
        tool, given = label(function.get("name")), function.get("arguments")
        if tool == "python_interpreter" and isinstance(given, str):
            tool, given = "python", {"code": given}
        transcript.add_finished_call(tool, given, text, True if error else None)
        if "observations" not in step and not error:
            transcript.note_missing("result", "a step with tool_calls and no observations")
    if not calls and seen:
        transcript.note_missing("call", "a step with observations and no tool_calls")
    elif not calls and not transcript.search_unparsed(
        {**step, "model_input_messages": None}, "a step"
    ):
        transcript.add_text("user", error, harness=True)  # a reply that could not be parsed
