"""One open task: the controller's end of the line to its worker.

Every deadline is kept here, because an open world freezes its own process's clocks.
"""

import json
import socket
import time
from dataclasses import dataclass, field
from typing import Any

from memdose_eval.agents.loop import Observation
from memdose_eval.episodes.environment import EpisodeError


@dataclass(frozen=True, slots=True)
class Evaluation:
    success: bool
    passed: int
    total: int
    failures: str = field(default="", compare=False)
    """A line for each requirement that failed. It gives the answer away, so no agent sees it."""


class World:
    """Made by `WorldPool.world`, and used by one thread."""

    def __init__(self, channel: socket.socket, opening: dict[str, Any], deadline: float) -> None:
        self._channel, self._deadline = channel, deadline
        self._task, self._keep = opening["task"], opening["keep"]
        self._lost = ""
        self.pid: int = self._ask("open", **opening)["pid"]

    def execute(self, code: str) -> Observation:
        return Observation(**self._ask("execute", code=code))

    def evaluate(self) -> Evaluation:
        """Judge the world as it is now, with AppWorld's own evaluator."""
        return Evaluation(**self._ask("evaluate", keep=self._keep))

    def _ask(self, action: str, **fields: object) -> dict[str, Any]:
        # After a loss nothing more is asked: a late reply would pass for the next one's.
        if not self._lost:
            try:
                reply = self._exchange({"do": action, **fields})
            except TimeoutError:
                self._lost = f"gave no answer to '{action}' in {self._deadline:g} s"
            except (OSError, EOFError):
                self._lost = f"died during '{action}'"
            else:
                if "failure" not in reply:
                    return reply
                self._lost = f"failed during '{action}': {' '.join(reply['failure'].split())[:300]}"
        raise EpisodeError(f"The AppWorld worker of task {self._task} {self._lost}.")

    def _exchange(self, request: dict[str, object]) -> dict[str, Any]:
        until = time.monotonic() + self._deadline
        self._channel.settimeout(self._deadline)
        self._channel.sendall(json.dumps(request).encode() + b"\n")
        line = bytearray()
        while not line.endswith(b"\n"):
            self._channel.settimeout(max(until - time.monotonic(), 0.001))
            if not (chunk := self._channel.recv(1 << 16)):
                raise EOFError
            line += chunk
        return dict(json.loads(line))
