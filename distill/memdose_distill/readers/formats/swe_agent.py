"""SWE-agent and mini-swe-agent trajectories. `submitted` is not a pass: they hold no outcome."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.plain import fill_metadata, read_plain
from memdose_distill.readers.protocol import FileReader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import (
    as_dict,
    count,
    dicts_in,
    dig,
    has,
    label,
    parse_json,
    total,
)
from memdose_dosing.dialects.messages import transcript_of
from memdose_dosing.dialects.transcript import Transcript


class SweAgentReader(FileReader):
    def matches(self, record: Any) -> bool:
        steps = dicts_in(dig(record, "trajectory")) or dicts_in(dig(record, "history"))
        acted = any(has(step, "action", "thought") for step in steps[:6])
        return has(record, "history") and (acted or has(record, "trajectory", "info"))

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        history = [m for m in dicts_in(dig(record, "history")) if not m.get("is_demo")]
        steps = dicts_in(dig(record, "trajectory")) or list(_steps_in(history))
        opening = next((at for at, m in enumerate(history) if m.get("role") == "assistant"), None)
        transcript = transcript_of(history[:opening])
        transcript.structured_calls = True
        for step in steps:
            transcript.add_text("agent", text_of(step.get("thought")))
            if command := text_of(step.get("action")).strip():
                transcript.add_finished_call(
                    "bash", {"command": command}, text_of(step.get("observation"))
                )
                if "observation" not in step:
                    transcript.note_missing("result", "a step with an action and no observation")
            elif step.get("observation") and "action" not in step:
                transcript.note_missing("call", "a step with an observation and no action")
        config = parse_json(dig(record, "replay_config"))
        used = as_dict(dig(record, "info", "model_stats"))
        draft = RunDraft(
            transcript=transcript,
            task=text_of(dig(config, "problem_statement", "text")),
            task_id=label(dig(config, "problem_statement", "id")),
            filed_as=log.stem,
            model=label(dig(config, "agent", "model", "name")),
            agent="swe-agent",
            tokens=total([count(used.get("tokens_sent")), count(used.get("tokens_received"))])
            or None,
        )
        # Its `environment` is the name of a container, not of a domain.
        yield fill_metadata(as_dict(record) | {"environment": None}, draft)


class MiniSweAgentReader(FileReader):
    def matches(self, record: Any) -> bool:
        named = label(dig(record, "trajectory_format")).startswith("mini-swe-agent")
        return named or (has(record, "messages") and has(record.get("info"), "exit_status"))

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        draft = read_plain(record)
        config = dig(record, "info", "config")
        draft.transcript.runs_shell = True
        draft.task = _filled_in(
            text_of(dig(config, "agent", "instance_template")), draft.transcript
        )
        draft.model = label(dig(config, "model", "model_name")) or draft.model
        draft.agent, draft.filed_as = "mini-swe-agent", log.stem
        yield draft


def _steps_in(history: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for message, after in zip(history, [*history[1:], {}], strict=False):
        if message.get("role") == "assistant":
            answered = after.get("role") != "assistant"
            yield message | {"observation": after.get("content") if answered else ""}


def _filled_in(template: str, transcript: Transcript) -> str:
    """What took the place of `{{task}}`, in a template that the user may have written."""
    before, found, after = template.replace("{{ task }}", "{{task}}").partition("{{task}}")
    prompt = transcript.first_request()
    following = after.split("{")[0].rstrip()[:200]
    if not found or not prompt.startswith(before) or following not in prompt:
        return ""
    return prompt[len(before) : prompt.rfind(following)].strip()
