"""SWE-agent and mini-swe-agent trajectories. `submitted` is not a pass: they hold no outcome."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers import plain
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import as_map, count, dig, has, label, maps, parsed, total
from memdose_distill.readers.messages import transcript_of
from memdose_distill.readers.shapes import text_of
from memdose_distill.readers.transcript import Transcript


def _read_swe(record: Any, log: Log) -> Iterator[Draft]:
    history = [m for m in maps(dig(record, "history")) if not m.get("is_demo")]
    steps = maps(dig(record, "trajectory")) or list(_steps_in(history))
    opening = next((at for at, m in enumerate(history) if m.get("role") == "assistant"), None)
    transcript = transcript_of(history[:opening])
    transcript.literal = True
    for step in steps:
        transcript.say("agent", text_of(step.get("thought")))
        if command := text_of(step.get("action")).strip():
            transcript.did("bash", {"command": command}, text_of(step.get("observation")))
            if "observation" not in step:
                transcript.miss("result", "a step with an action and no observation")
        elif step.get("observation") and "action" not in step:
            transcript.miss("call", "a step with an observation and no action")
    config = parsed(dig(record, "replay_config"))
    used = as_map(dig(record, "info", "model_stats"))
    draft = Draft(
        transcript=transcript,
        task=text_of(dig(config, "problem_statement", "text")),
        task_id=label(dig(config, "problem_statement", "id")),
        filed_as=log.stem,
        model=label(dig(config, "agent", "model", "name")),
        agent="swe-agent",
        tokens=total([count(used.get("tokens_sent")), count(used.get("tokens_received"))]) or None,
    )
    # Its `environment` is the name of a container, not of a domain.
    yield plain.describe(as_map(record) | {"environment": None}, draft)


def _steps_in(history: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for message, after in zip(history, [*history[1:], {}], strict=False):
        if message.get("role") == "assistant":
            answered = after.get("role") != "assistant"
            yield message | {"observation": after.get("content") if answered else ""}


def _read_mini(record: Any, log: Log) -> Iterator[Draft]:
    draft = plain.draft_of(record)
    config = dig(record, "info", "config")
    draft.transcript.runs_shell = True
    draft.task = _filled_in(text_of(dig(config, "agent", "instance_template")), draft.transcript)
    draft.model = label(dig(config, "model", "model_name")) or draft.model
    draft.agent, draft.filed_as = "mini-swe-agent", log.stem
    yield draft


def _filled_in(template: str, transcript: Transcript) -> str:
    """What took the place of `{{task}}`, in a template that the user may have written."""
    before, found, after = template.replace("{{ task }}", "{{task}}").partition("{{task}}")
    prompt = transcript.first_words()
    following = after.split("{")[0].rstrip()[:200]
    if not found or not prompt.startswith(before) or following not in prompt:
        return ""
    return prompt[len(before) : prompt.rfind(following)].strip()


def _is_swe(record: Any) -> bool:
    steps = maps(dig(record, "trajectory")) or maps(dig(record, "history"))
    acted = any(has(step, "action", "thought") for step in steps[:6])
    return has(record, "history") and (acted or has(record, "trajectory", "info"))


def _is_mini(record: Any) -> bool:
    named = label(dig(record, "trajectory_format")).startswith("mini-swe-agent")
    return named or (has(record, "messages") and has(record.get("info"), "exit_status"))


SWE_AGENT = Format("swe-agent", _is_swe, _read_swe)
MINI_SWE_AGENT = Format("mini-swe-agent", _is_mini, _read_mini)
