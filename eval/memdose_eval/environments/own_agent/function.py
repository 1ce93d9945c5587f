"""The environment for an agent that is a Python function. See docs/own-agent.md."""

import copy
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import asdict
from typing import Any

from distill.gateway.budget import Budget
from distill.gateway.errors import JobStopped, ModelError
from distill.gateway.settings import ModelSettings
from distill.library.store import Store
from dosing.digest import digest
from dosing.errors import InputError
from dosing.task import Outcome
from memdose_eval.environments.own_agent.base import DEFAULT_TIMEOUT, OwnAgent
from memdose_eval.environments.own_agent.identity import callable_digest, reachable_values
from memdose_eval.environments.own_agent.protocol import quoted
from memdose_eval.environments.own_agent.versions import AgentVersion, ProcessWatcher
from memdose_eval.episodes.environment import EpisodeError
from memdose_eval.episodes.runner import Outage

Agent = Callable[[dict[str, Any]], Mapping[str, Any] | Outcome]
"""Takes what a command reads, and returns what a command prints, or an `Outcome`."""


class CallableEnvironment(OwnAgent):
    """Calls the function once for each episode, in a thread of its own.

    Python cannot end a thread, so a call that passes the time limit is abandoned, not stopped.
    Change `version` to discard saved episodes after a change that memdose cannot see, such as to a
    prompt that is fetched from a server.
    """

    name = "callable"

    def __init__(
        self,
        function: Agent,
        settings: ModelSettings,
        budget: Budget | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
        version: str = "",
    ) -> None:
        if not callable(function):
            raise InputError(f"The agent must be a function, not {type(function).__name__}.")
        super().__init__(settings, budget, timeout)
        self._function = function
        self._watcher = ProcessWatcher()
        self._code = digest(callable_digest(function), version)
        self.agent = getattr(function, "__name__", type(function).__name__)

    def track_versions(self, store: Store) -> None:
        values = reachable_values(self._function)
        self._version = AgentVersion(store, self.name, self.agent, self._code, (), values)

    def close(self) -> None:
        if self._version:
            self._version.record_values(reachable_values(self._function))

    def _ask(self, asked: dict[str, Any]) -> tuple[object, str]:
        answer: Future[object] = Future()

        def call() -> None:
            try:
                answer.set_result(self._call(copy.deepcopy(asked)))
            except BaseException as failure:  # noqa: BLE001 (raised again below)
                answer.set_exception(failure)

        with self._watcher.watch() as uses:
            threading.Thread(target=call, daemon=True).start()
            finished = wait([answer], self.timeout).done
        if self._version:
            self._version.record(uses)
        if not finished:
            raise EpisodeError(f"{self.agent} passed the time limit of {self.timeout:g} s.")
        failure = answer.exception()
        if isinstance(failure, JobStopped | KeyboardInterrupt):
            raise failure
        if failure is not None:
            said = quoted(str(failure))
            kind = Outage if _is_outage(failure) else EpisodeError
            raise kind(f"{self.agent} raised {type(failure).__name__}: {said}") from failure
        result = answer.result()
        return asdict(result) if isinstance(result, Outcome) else result, ""

    def _call(self, asked: dict[str, Any]) -> object:
        import asyncio

        result: object = self._function(asked)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result


def _is_outage(failure: BaseException) -> bool:
    """Providers' clients put the HTTP status on the exception, or on its response."""
    holders = failure, getattr(failure, "response", None)
    statuses = [getattr(holder, "status_code", None) for holder in holders]
    busy = any(isinstance(status, int) and (status == 429 or status >= 500) for status in statuses)
    return busy or isinstance(failure, ConnectionError | ModelError)
