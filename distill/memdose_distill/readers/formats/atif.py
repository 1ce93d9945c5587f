"""Harbor's trajectories (ATIF), with the trial's result where it lies beside them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memdose_distill.readers.actions import code_actions, tagged_actions
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import (
    BadRecord,
    Json,
    as_map,
    count,
    dig,
    first,
    keyword,
    label,
    maps,
    tokens_in,
    total,
)
from memdose_distill.readers.neighbours import beside
from memdose_distill.readers.shapes import text_of
from memdose_distill.readers.tools import tools_in
from memdose_distill.readers.transcript import Transcript

_CONTINUATION = re.compile(r"\.cont-\d+(?=\.json)")
_READ = ("message", "tool_calls", "extra", "metrics")
_RESULT = {"source_call_id", "subagent_trajectory_ref", "extra"}


def trajectory_of_trial(folder: Path) -> Path | None:
    """A trial's folder also holds the agent's own logs, which would count the run twice."""
    paths = (folder / "agent" / name for name in ("trajectory.json", "trajectory.json.gz"))
    return next((path for path in paths if path.is_file()), None)


def _parts(record: Any, log: Log) -> list[Any]:
    """Every file of the run, in order, or nothing if it was read from another of them."""
    if log.path is None:
        return [record]
    start = log.path.with_name(_CONTINUATION.sub("", log.path.name))
    if start != log.path and start.is_file():
        if not log.first_visit(start):
            return []
        record = beside(start, log) or record
    parts, names = [record], {start.name}
    while name := Path(label(dig(parts[-1], "continued_trajectory_ref"))).name:
        if name in names or (part := beside(start.parent / name, log)) is None:
            log.skip(log.name, f"the run goes on in {name[:80]}, which cannot be read")
            break
        names.add(name)
        parts.append(part)
    return parts


def _read(record: Any, log: Log) -> Iterator[Draft]:
    parts = _parts(record, log)
    if not parts:
        return
    transcript = Transcript(
        literal=True, tools=tools_in(dig(parts[0], "agent", "tool_definitions"))
    )
    for number, part in enumerate(parts):
        for step in maps(dig(part, "steps")):
            if not step.get("is_copied_context") or (not number and step.get("source") != "agent"):
                _add_step(transcript, step)
    totals = as_map(dig(parts[-1], "final_metrics"))
    in_trial = (
        log.path and log.path.parent.name == "agent" and log.stem.split(".cont-")[0] == "trajectory"
    )
    result = beside(log.path.parent.parent / "result.json", log) if log.path and in_trial else None
    rewards = as_map(dig(result, "verifier_result", "rewards"))
    model = dig(parts[0], "agent", "model_name") or dig(result, "agent_info", "model_info", "name")
    yield Draft(
        transcript=transcript,
        task_id=label(dig(result, "task_name")),
        model=label(model),
        agent=label(dig(parts[0], "agent", "name")),
        environment=label(dig(result, "source")),
        tokens=total(
            [count(totals.get(f"total_{side}_tokens")) for side in ("prompt", "completion")]
        ),
        time=next((step.get("timestamp") for step in maps(dig(parts[0], "steps"))), None),
        name=label(first(parts[0], "session_id", "trajectory_id")),
        stamp=label(dig(result, "trial_name")),
        aliases=(label(dig(result, "trial_name")),),
        scores=rewards,
        verdict="reward" if "reward" in rewards else "".join(rewards) if len(rewards) == 1 else "",
    )


def _add_step(transcript: Transcript, step: Json) -> None:
    text, source = text_of(step.get("message")), keyword(step.get("source"))
    if source not in ("user", "system", "agent"):
        raise BadRecord(f"a step has the unknown source {source[:40]!r}")
    if source == "user":
        transcript.say("user", text)
    elif source == "system" and not transcript.turns:
        transcript.instruct(text)
    if source != "agent":
        return
    transcript.model = transcript.model or label(step.get("model_name"))
    transcript.tokens.append(tokens_in(step.get("metrics")))
    results = maps(dig(step, "observation", "results"))
    calls = [
        (label(call.get("function_name")), call.get("arguments"), label(call.get("tool_call_id")))
        for call in maps(step.get("tool_calls"))
    ]
    if step.get("tool_calls") and not (calls and all(tool for tool, _, _ in calls)):
        transcript.miss("call", "tool_calls")
    if not calls and results:
        words, actions = tagged_actions(text)
        text, actions = (words, actions) if actions else code_actions(words)
        calls = [(tool, arguments, "") for tool, arguments in actions]
    transcript.search(
        {k: v for k, v in step.items() if k not in _READ and (k != "observation" or not results)},
        "a step",
    )
    transcript.say("agent", text)
    for call in calls:
        # A step's one observation may answer all of its calls.
        transcript.call(*call).unshown = bool(results)
    transcript.last_message = len(calls) or 1
    for result in results:
        output = text_of(result.get("content"))
        if result.keys() - _RESULT and "content" not in result:
            transcript.miss("result", "a result's content")
        if calls:
            flagged = any(
                first(held.get("extra"), "is_error", "tool_result_is_error")
                for held in (result, step)
            )
            transcript.result(output, label(result.get("source_call_id")), error=flagged or None)
        else:
            transcript.say("user", output, harness=True)


ATIF = Format("atif", lambda r: label(dig(r, "schema_version")).startswith("ATIF"), _read)
