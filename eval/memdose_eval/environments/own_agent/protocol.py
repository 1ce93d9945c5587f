"""What an agent is asked, and how its answer becomes an `Attempt`."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from distill.run import Step
from distill.usage import Usage
from dosing.errors import InputError
from dosing.selection import Selection
from dosing.task import Task
from memdose_eval.episodes.environment import Attempt, EpisodeError, Job

Priced = Callable[[int, int, int], Usage]
"""Input, output and cached tokens, to their usage."""

# A shorter line of the guidelines, such as a heading, could be the agent's own by chance.
_DISTINCT_LINE = 20


def task_line(task: Task) -> dict[str, Any]:
    """The task as the user wrote it. One made in Python gets the same fields as a line."""
    if "id" in task.data and "instruction" in task.data:
        return dict(task.data)
    fields = {"id": task.id, "instruction": task.instruction, "scenario": task.scenario}
    return {**fields, "split": task.split, **task.data}


def request(job: Job, model: str) -> dict[str, Any]:
    return {
        "task": task_line(job.task),
        "model": model,
        "dose": job.selection.dose,
        "guidelines": "" if job.adviser else job.selection.text,
        "trial": job.trial,
    }


def read_result(result: object, job: Job, priced: Priced) -> Attempt:
    """Raises `EpisodeError` for a result that could only be scored by guessing."""
    if not isinstance(result, Mapping):
        raise EpisodeError(f"the result is {_brief(result)}, not an object with `success`")
    success = result.get("success")
    if success not in (True, False):
        raise EpisodeError(f"`success` must be true or false, not {_brief(success)}")
    steps, instructions = _transcript(result.get("messages"), job.selection)
    return Attempt(
        success=bool(success),
        score=_number(result.get("score"), "score", most=1),
        usage=_usage(result, priced),
        steps=steps,
        instructions=instructions,
    )


def quoted(said: str, most: int = 600) -> str:
    """The end of what a broken agent said, on one line. Redacted, since errors are stored."""
    from distill.redaction.redact import Redactor

    return " ".join(Redactor().text(said[-16_000:]).split())[-most:]


def _usage(result: Mapping[str, Any], priced: Priced) -> Usage | None:
    tokens, cost = result.get("tokens"), _number(result.get("cost"), "cost")
    if not isinstance(tokens, Mapping):
        total = _number(tokens, "tokens")
        if total is None and cost is None:
            return None
        # Input and output have different prices, so a bare total has no cost of its own.
        return Usage(input=round(total or 0), cost=cost, cost_uncached=None)

    read, written, cached = (
        _number(tokens.get(part), f"tokens.{part}") for part in ("input", "output", "cached")
    )
    if read is None or written is None:
        raise EpisodeError("`tokens` must be a number, or have `input` and `output`")
    if (cached or 0) > read:
        raise EpisodeError("`tokens.cached` is part of `tokens.input`, and cannot exceed it")
    counts = round(read), round(written), round(cached or 0)
    if cost is None:
        return priced(*counts)
    return Usage(
        input=counts[0],
        output=counts[1],
        cached=counts[2],
        cost=cost,
        cost_uncached=cost if cached == 0 else None,
    )


def _number(value: object, field: str, most: float = math.inf) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float) and 0 <= value <= min(most, 1e15):
        return float(value)
    allowed = "0 or more" if most == math.inf else f"from 0 to {most:g}"
    raise EpisodeError(f"`{field}` must be a number, {allowed}, not {_brief(value)}")


def _transcript(messages: object, selection: Selection) -> tuple[tuple[Step, ...], str]:
    if messages is None or messages == []:
        return (), ""
    from distill.readers.plain import run_from_record

    try:
        run = run_from_record({"messages": messages}, "`messages`")
    except InputError as failure:
        raise EpisodeError(str(failure).rstrip(".")) from failure
    steps = (
        replace(step, text=_without(selection, step.text)) if step.kind == "user" else step
        for step in run.steps
    )
    kept = tuple(step for step in steps if step.text or step.kind != "user")
    return kept, _without(selection, run.instructions)


def _without(selection: Selection, text: str) -> str:
    """Removes the dose, which mining would otherwise take for what the agent always knows."""
    if not selection.text:
        return text
    if selection.text in text:
        return text.replace(selection.text, "").strip()
    # The agent may have split the text, or indented it.
    lines = {line.strip().removeprefix("- ") for line in selection.text.splitlines()}
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= _DISTINCT_LINE:
            text = text.replace(line, "")
    return text.strip()


def _brief(value: object) -> str:
    text = json.dumps(value, default=repr)
    return text if len(text) <= 60 else f"{text[:60]}..."
