"""The tool-calling agent: ask, run the calls, show their results, until the model ends its turn."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from distill.gateway.errors import ContextExceeded
from distill.run import Step
from memdose_eval.agents.toolbox import DONE, Message, calling

SYSTEM = """\
You carry out the user's requests by calling tools. Do all that the latest request asks, and \
nothing more. Nobody will answer a question or confirm a step. Never invent an id or any other \
value: take it from the conversation, or look it up with a tool. If a call gives an error, read \
it, mend the cause and try again."""


@dataclass
class ToolAgent:
    system: str
    ask: Callable[[Sequence[Message]], Message]
    execute: Callable[[str, Mapping[str, Any]], Step]
    max_steps: int
    """Replies in one turn."""
    steps: list[Step] = field(default_factory=list)
    _messages: list[Message] = field(default_factory=list)

    def replay(self, request: str, calls: Sequence[Step]) -> None:
        """Takes a turn that is given, as if the model had made these calls."""
        self._hear(request)
        for call in calls:
            written = json.dumps(call.arguments, ensure_ascii=False)
            self._act(calling(len(self._messages) + 1, call.tool, written))
        self._messages.append(DONE)

    def answer(self, request: str) -> bool:
        """Whether the model ended the turn before its steps or its context ran out."""
        self._hear(request)
        for _ in range(self.max_steps):
            try:
                reply = self.ask([{"role": "system", "content": self.system}, *self._messages])
            except ContextExceeded:
                if len(self._messages) == 1:  # the opening alone is too large
                    raise
                return False
            if reply.get("content") and reply is not DONE:
                self.steps.append(Step("agent", reply["content"]))
            self._act(reply)
            if not reply.get("tool_calls"):
                return True
        return False

    def _hear(self, request: str) -> None:
        self._messages.append({"role": "user", "content": request})
        self.steps.append(Step("user", request))

    def _act(self, reply: Message) -> None:
        self._messages.append(reply)
        for call in reply.get("tool_calls") or ():
            step = self._run(call["function"]["name"], call["function"]["arguments"])
            self.steps.append(step)
            self._messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": step.text}
            )

    def _run(self, name: str, written: str) -> Step:
        try:
            arguments = json.loads(written or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if isinstance(arguments, dict):
            return self.execute(name, arguments)
        return Step("call", "Error: the arguments must be one JSON object.", name, error=True)
