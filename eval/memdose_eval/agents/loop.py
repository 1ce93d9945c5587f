"""Ask, run the code, show its output, and repeat until the task is completed or a limit is met."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distill.gateway.errors import ContextExceeded
from distill.gateway.records import Reply
from distill.run import Step
from memdose_eval.agents.code import code_in
from memdose_eval.agents.history import Exchange, conversation, size
from memdose_eval.agents.prompts import CUT_OFF, NO_CODE, Prompt

_SHRINK = 0.6
_PLAIN = ("role", "content", "tool_calls")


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
    ask: Callable[[list[Any]], Reply],
    execute: Callable[[str], Observation],
    room: int | None,
    advise: Callable[[Step], str] = lambda _: "",
) -> list[Step]:
    """The steps that the agent took. `room` is how many tokens a request may hold.

    What `advise` gives for a step is shown after its output.
    """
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
        block = code_in(reply.text)
        cut_off = reply.finish_reason == "length" and not (block and block.is_whole)
        if thought := (reply.text[: block.start] if block else reply.text).strip():
            steps.append(Step("agent", thought))
        thinking = {k: v for k, v in reply.message.items() if k not in _PLAIN}
        if block is None or cut_off:  # half a program may run, and do half of something
            told = CUT_OFF if block else NO_CODE
            turns.append(Exchange(reply.text.strip() or "(no reply)", told, thinking=thinking))
            continue
        seen = execute(block.code)
        steps.append(Step("call", seen.text, "python", {"code": block.code}, seen.error))
        if seen.completed:
            break
        # Whatever followed the block is dropped: it is often an output that the model made up.
        said = f"{thought}\n```python\n{block.code}\n```".lstrip()
        if thinking and block.closed:  # a signed message goes back as it was written
            said = reply.text[: block.end]
        output = prompt.output(seen.text, seen.error)
        turns.append(Exchange(said, output, advise(steps[-1]), thinking))
    return steps


def has_whole_code(text: str) -> bool:
    block = code_in(text)
    return block is not None and block.is_whole
