"""The history that browser-use saves. It holds neither the task nor an outcome.

The `success` of its `done` action is the agent's own opinion, and is not read.
"""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.plain import fill_metadata
from memdose_distill.readers.protocol import Reader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import Json, as_dict, count, dicts_in, dig, first, has, utc
from memdose_dosing.dialects.transcript import Transcript


class BrowserUseReader(Reader):
    def matches(self, record: Any) -> bool:
        steps = dicts_in(dig(record, "history"))
        return any(has(step, "result", "state") for step in steps[:1])

    def read(self, record: Any) -> Iterator[RunDraft]:
        transcript = Transcript(structured_calls=True)
        steps = dicts_in(record["history"])
        for step in steps:
            _add_step(transcript, as_dict(step.get("model_output")), dicts_in(step.get("result")))
            transcript.tokens.append(count(dig(step, "metadata", "input_tokens")))
        time = dig(steps[0], "metadata", "step_start_time")
        draft = RunDraft(transcript=transcript, agent="browser-use", time=time)
        yield fill_metadata({"timestamp": utc(time)} | record, draft)


def _add_step(transcript: Transcript, output: Json, results: list[dict[str, Any]]) -> None:
    goal = output.get("next_goal") or dig(output, "current_state", "next_goal")
    transcript.add_text("agent", text_of(goal))
    actions = [
        (tool, arguments)
        for action in dicts_in(output.get("action"))
        for tool, arguments in action.items()
        if arguments is not None  # an action has a field for every tool
    ]
    # A step stops at an error or a change of page, so the actions past its results never ran.
    for (tool, arguments), result in zip(actions, results, strict=False):
        text = text_of(first(result, "error", "extracted_content", "long_term_memory"))
        if tool == "done" and not result.get("error"):
            transcript.add_text("agent", text)
        else:
            transcript.add_finished_call(tool, arguments, text, bool(result.get("error")) or None)
    for tool, arguments in actions[len(results) :]:
        call = transcript.add_call(tool, arguments)
        call.cancelled = call.answered = True
    for result in results[len(actions) :]:  # a reply that could not be parsed
        transcript.add_text("user", text_of(result.get("error")), harness=True)
