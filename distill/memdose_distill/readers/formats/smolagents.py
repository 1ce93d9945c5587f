"""smolagents' memory: the steps of `get_full_steps()`, `get_succinct_steps()` or a `RunResult`."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers import plain
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import Json, as_map, dig, first, has, label, maps, tokens_in
from memdose_distill.readers.shapes import text_of
from memdose_distill.readers.transcript import Transcript


def _is_step(record: Any) -> bool:
    numbered = has(record, "step_number") or has(record, "step", "model_output")
    acted = numbered and (has(record, "observations") or has(record, "model_output"))
    return (
        acted or has(record, "task", "task_images") or has(record, "plan", "model_output_message")
    )


def _steps_in(record: Any) -> list[dict[str, Any]]:
    steps = maps(first(record, "steps", "memory", "intermediate_steps"))
    return steps if any(map(_is_step, steps[:2])) else []


def _read(steps: list[Any], log: Log) -> Iterator[Draft]:
    transcript = Transcript(literal=True)
    for step in maps(steps):
        if "task" in step:
            transcript.say("user", text_of(step["task"]))
        elif "plan" in step:
            transcript.say("agent", text_of(step["plan"]))
        else:
            _add_action(transcript, step)
        transcript.tokens.append(tokens_in(step.get("token_usage")))
    time = next(filter(None, (dig(step, "timing", "start_time") for step in steps)), None)
    yield Draft(transcript=transcript, agent="smolagents", time=time, stamp=label(time))


def _add_action(transcript: Transcript, step: Json) -> None:
    # A step whose call failed has it only in the model's message.
    calls = maps(step.get("tool_calls")) or maps(dig(step, "model_output_message", "tool_calls"))
    error = text_of(dig(step, "error", "message") or step.get("error"))
    seen = step.get("observations")
    text = "\n".join(filter(None, (error, text_of(seen))))
    said = text_of(step.get("model_output"))
    transcript.say("agent", said.split("<code>")[0].split("```")[0] if calls else said)
    for call in calls:
        function = as_map(call.get("function")) or call
        tool, given = label(function.get("name")), function.get("arguments")
        if tool == "python_interpreter" and isinstance(given, str):
            tool, given = "python", {"code": given}
        transcript.did(tool, given, text, True if error else None)
        if "observations" not in step and not error:
            transcript.miss("result", "a step with tool_calls and no observations")
    if not calls and seen:
        transcript.miss("call", "a step with observations and no tool_calls")
    elif not calls and not transcript.search({**step, "model_input_messages": None}, "a step"):
        transcript.say("user", error, harness=True)  # a reply that could not be parsed


def _read_whole(record: Any, log: Log) -> Iterator[Draft]:
    for draft in _read(_steps_in(record), log):
        yield plain.describe(record, draft)


SMOLAGENTS = Format("smolagents", lambda record: bool(_steps_in(record)), _read_whole)
SMOLAGENTS_STEPS = Format("smolagents", _is_step, _read, lambda s: [("", s)], within_array=True)
