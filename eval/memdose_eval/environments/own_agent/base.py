"""The part of `Harness` that does not depend on how the agent is called."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

from distill.gateway.budget import Budget
from distill.gateway.settings import ModelSettings
from distill.library.store import Store
from distill.usage import Usage
from dosing.digest import digest
from dosing.errors import InputError
from dosing.task import Task
from dosing.tokens import estimate_tokens
from memdose_eval.environments.own_agent.model_facts import context_exceeded, priced
from memdose_eval.environments.own_agent.protocol import quoted, read_result, request, task_line
from memdose_eval.environments.own_agent.recall import Asking
from memdose_eval.environments.own_agent.spending import Spending
from memdose_eval.environments.own_agent.versions import AgentVersion
from memdose_eval.episodes.environment import Attempt, EpisodeError, Job

DEFAULT_TIMEOUT = 600.0


class OwnAgent(ABC):
    name: str
    agent: str
    _code: str
    """A hash of the agent's code."""
    _version: AgentVersion | None = None
    """Follows its other files, once `track_versions` has given it a library."""

    def __init__(
        self, settings: ModelSettings, budget: Budget | None, timeout: float | None
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise InputError(f"An episode's time limit must be above 0 seconds, not {timeout}.")
        self._settings = settings
        self.timeout = None if timeout == math.inf else timeout
        self._spending = Spending(budget)
        self.concurrency = settings.concurrency

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027
        """End whatever is still running."""

    @abstractmethod
    def track_versions(self, store: Store) -> None:
        """Follow the agent's files in this library. Call it before the first fingerprint."""

    def fingerprint(self, task: Task) -> str:
        settings = self._settings
        agent = self.name, self._code, settings.name, settings.api_base
        limit = [settings.reply_tokens] if settings.reply_tokens else []
        version = [self._version.id] if self._version and self._version.id else []
        return digest(*agent, task_line(task), *settings.key_parts, *limit, *version)

    def check(self, job: Job) -> None:
        # The agent's own prompt is unknown, so this refuses only what certainly cannot fit.
        tokens = job.selection.tokens + estimate_tokens(job.task.instruction)
        if window := context_exceeded(self._settings, tokens):
            raise InputError(
                f"The dose {job.selection.dose} and the task {job.task.id} take about {tokens:,} "
                f"tokens, and the context of {self._settings.name} is {window:,}. Choose a "
                "smaller dose, or correct --context."
            )

    def estimate(self, job: Job) -> Usage | None:
        return None

    def attempt(self, job: Job) -> Attempt:
        return self._spending.run(job.selection.dose, partial(self._attempt, job))

    @abstractmethod
    def _ask(self, asked: dict[str, Any]) -> tuple[object, str]:
        """The agent's result, and its standard error."""

    def _attempt(self, job: Job) -> Attempt:
        asked, asking = request(job, self._settings.name), Asking(job, self._settings.name)
        given = {
            "model_args": dict(self._settings.args),
            "reply_tokens": self._settings.reply_tokens,
        }
        asked |= {name: value for name, value in given.items() if value}
        result, stderr = self._ask((asked | {"recall": asking}) if job.adviser else asked)
        try:
            attempt = read_result(result, job, partial(priced, self._settings))
        except EpisodeError as failure:
            raise self._broken(f"gave a result that cannot be used: {failure}", stderr) from failure
        if job.adviser and asking.delivered is None:
            raise InputError(
                f"{self.agent} never asked for advice, so it did not get the dose "
                f"{job.selection.dose}. Have it pass its messages through the request's `recall` "
                "before each model call (docs/own-agent.md), or leave out recall=turn."
            )
        return (
            replace(attempt, delivered=tuple(sorted(asking.delivered or ())))
            if job.adviser
            else attempt
        )

    def _broken(
        self, problem: str, stderr: str = "", kind: type[EpisodeError] = EpisodeError
    ) -> EpisodeError:
        note = f" Its standard error ends: {quoted(stderr)}" if stderr else ""
        return kind(f"{self.agent} {problem}.{note}")
