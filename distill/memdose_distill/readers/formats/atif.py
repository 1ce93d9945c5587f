"""Harbor's trajectories (ATIF), with the trial's result where it lies beside them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import FileReader, RunDraft
from memdose_distill.readers.text_calls import code_actions, tagged_actions
from memdose_dosing.dialects.blocks import text_of, tools_in
from memdose_dosing.dialects.fields import (
    BadRecord,
    Json,
    as_dict,
    count,
    dicts_in,
    dig,
    first,
    keyword,
    label,
    tokens_in,
    total,
)
from memdose_dosing.dialects.transcript import Transcript

_CONTINUATION = re.compile(r"\.cont-\d+(?=\.json)")
_READ = ("message", "tool_calls", "extra", "metrics")
_RESULT = {"source_call_id", "subagent_trajectory_ref", "extra"}


class AtifReader(FileReader):
    def matches(self, record: Any) -> bool:
        return label(dig(record, "schema_version")).startswith("ATIF")

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        parts = _parts(record, log)
        if not parts:
            return
        transcript = Transcript(
            structured_calls=True, tools=tools_in(dig(parts[0], "agent", "tool_definitions"))
        )
        for number, part in enumerate(parts):
            for step in dicts_in(dig(part, "steps")):
                if not step.get("is_copied_context") or (
                    not number and step.get("source") != "agent"
                ):
                    _add_step(transcript, step)
        totals = as_dict(dig(parts[-1], "final_metrics"))
        in_trial = (
            log.path
            and log.path.parent.name == "agent"
            and log.stem.split(".cont-")[0] == "trajectory"
        )
        result = (
            log.read_beside(log.path.parent.parent / "result.json")
            if log.path and in_trial
            else None
        )
        rewards = as_dict(dig(result, "verifier_result", "rewards"))
        model = dig(parts[0], "agent", "model_name") or dig(
            result, "agent_info", "model_info", "name"
        )
        yield RunDraft(
            transcript=transcript,
            task_id=label(dig(result, "task_name")),
            model=label(model),
            agent=label(dig(parts[0], "agent", "name")),
            environment=label(dig(result, "source")),
            tokens=total(
                [count(totals.get(f"total_{side}_tokens")) for side in ("prompt", "completion")]
            ),
            time=next((step.get("timestamp") for step in dicts_in(dig(parts[0], "steps"))), None),
            name=label(first(parts[0], "session_id", "trajectory_id")),
            stamp=label(dig(result, "trial_name")),
            aliases=(label(dig(result, "trial_name")),),
            scores=rewards,
            verdict="reward"
            if "reward" in rewards
            else "".join(rewards)
            if len(rewards) == 1
            else "",
        )


def trajectory_of_trial(folder: Path) -> Path | None:
    """A trial's folder also holds the agent's own logs, which would count the run twice."""
    paths = (folder / "agent" / name for name in ("trajectory.json", "trajectory.json.gz"))
    return next((path for path in paths if path.is_file()), None)


def _parts(record: Any, log: LogFile) -> list[Any]:
    """Every file of the run, in order, or nothing if it was read from another of them."""
    if log.path is None:
        return [record]
    start = log.path.with_name(_CONTINUATION.sub("", log.path.name))
    if start != log.path and start.is_file():
        if not log.first_visit(start):
            return []
        record = log.read_beside(start) or record
    parts, names = [record], {start.name}
    while name := Path(label(dig(parts[-1], "continued_trajectory_ref"))).name:
        if name in names or (part := log.read_beside(start.parent / name)) is None:
            log.skip(log.name, f"the run goes on in {name[:80]}, which cannot be read")
            break
        names.add(name)
        parts.append(part)
    return parts


def _add_step(transcript: Transcript, step: Json) -> None:
    text, source = text_of(step.get("message")), keyword(step.get("source"))
    if source not in ("user", "system", "agent"):
        raise BadRecord(f"a step has the unknown source {source[:40]!r}")
    if source == "user":
        transcript.add_text("user", text)
    elif source == "system" and not transcript.turns:
        transcript.add_system_prompt(text)
    if source != "agent":
        return
    transcript.model = transcript.model or label(step.get("model_name"))
    transcript.tokens.append(tokens_in(step.get("metrics")))
    results = dicts_in(dig(step, "observation", "results"))
    calls = [
        (label(call.get("function_name")), call.get("arguments"), label(call.get("tool_call_id")))
        for call in dicts_in(step.get("tool_calls"))
    ]
    if step.get("tool_calls") and not (calls and all(tool for tool, _, _ in calls)):
        transcript.note_missing("call", "tool_calls")
    if not calls and results:
        words, actions = tagged_actions(text)
        text, actions = (words, actions) if actions else code_actions(words)
        calls = [(tool, arguments, "") for tool, arguments in actions]
    transcript.search_unparsed(
        {k: v for k, v in step.items() if k not in _READ and (k != "observation" or not results)},
        "a step",
    )
    transcript.add_text("agent", text)
    for call in calls:
        # A step's one observation may answer all of its calls.
        transcript.add_call(*call).result_optional = bool(results)
    transcript.last_message = len(calls) or 1
    for result in results:
        output = text_of(result.get("content"))
        if result.keys() - _RESULT and "content" not in result:
            transcript.note_missing("result", "a result's content")
        if calls:
            flagged = any(
                first(held.get("extra"), "is_error", "tool_result_is_error")
                for held in (result, step)
            )
            transcript.add_result(
                output, label(result.get("source_call_id")), error=flagged or None
            )
        else:
            transcript.add_text("user", output, harness=True)
