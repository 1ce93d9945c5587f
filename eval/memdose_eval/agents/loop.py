"""Ask, run the code, show its output, and repeat until the task is completed or a limit is met."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distill.gateway.errors import ContextExceeded
from distill.run import Step
from memdose_eval.agents.history import Exchange, conversation, size
from memdose_eval.agents.prompts import NO_CODE, Prompt

# The closing fence may be missing, since it can be a stop sequence.
_CODE = re.compile(r"```(?:python3?|py)?[ \t]*\r?\n(.*?)(?:^[ \t]*```|```\s*\Z|\Z)", re.S | re.M)
_SHRINK = 0.6


@dataclass(frozen=True, slots=True)
class Observation:
    text: str
    error: bool
    """The code raised, was refused, or ran into the engine's own timeout."""
    completed: bool
    """The agent has called `complete_task`."""


def solve(
    opening: Sequence[Any],
    prompt: Prompt,
    ask: Callable[[list[Any]], str],
    execute: Callable[[str], Observation],
    room: int | None,
) -> list[Step]:
    """The steps that the agent took. `room` is how many tokens a request may hold."""
    steps: list[Step] = []
    turns: list[Exchange] = []
    while len(turns) < prompt.max_steps:
        messages = conversation(opening, turns, room)
        try:
            reply = ask(messages)
        except ContextExceeded:
            if not turns:
                raise
            room = int(size(messages) * _SHRINK)
            if size(conversation(opening, turns, room)) < size(messages):
                continue
            break  # the agent has filled its context: the task is judged as it stands
        found = _CODE.search(reply)
        if thought := (reply[: found.start()] if found else reply).strip():
            steps.append(Step("agent", thought))
        if not found:
            turns.append(Exchange(reply.strip() or "(no reply)", NO_CODE))
            continue
        code = found[1].rstrip()
        seen = execute(code)
        steps.append(Step("call", seen.text, "python", {"code": code}, seen.error))
        if seen.completed:
            break
        # Whatever followed the block is dropped: it is often an output that the model made up.
        said = f"{thought}\n```python\n{code}\n```".lstrip()
        turns.append(Exchange(said, prompt.output(seen.text, seen.error)))
    return steps
