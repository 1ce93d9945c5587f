"""What AppWorld and BFCL share: an agent that calls its model through memdose's LLM client."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.conversation import Conversation
from memdose_distill.records import PaidWork, Usage
from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import Attempt, Environment, EnvironmentSession, Request


@dataclass
class _TaskReplies:
    """The replies of the finished episodes that had one task, trial and opening."""

    by_key: dict[str, Any] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class _EpisodeReplies:
    """One episode's replies. Each new one is saved in the library until the episode has ended."""

    earlier: dict[str, Any]
    library: PaidWork
    episode: str
    own: dict[str, Any] = field(default_factory=dict)

    def paid(self, key: str) -> Any | None:
        self.own[key] = self.earlier.get(key) or self.library.paid(key)
        return self.own[key]

    def save_paid(self, key: str, value: Any, runs: Sequence[str]) -> None:
        self.own[key] = value
        self.library.save_paid(key, value, [self.episode])


class LLMEnvironment(Environment):
    """The client holds the budget, retries failed calls and counts tokens."""

    repeatable = True
    runs_checks = True

    def open_session(self, session: EnvironmentSession) -> None:
        self.settings, self._store = session.settings, session.store
        client = LLMClient(session.settings, session.budget, session.progress)
        self.llm = session.cleanup.enter_context(client)
        session.cleanup.callback(self.llm.report_spending)
        self.concurrency, self.costs_only_time = self.llm.concurrency, session.settings.is_local
        self._replies: dict[str, _TaskReplies] = {}

    def reprice(self, usage: Usage) -> Usage:
        return self.llm.reprice(usage)

    def attempt(self, request: Request) -> Attempt:
        """Run one episode. Each reply is saved, so resuming pays for none again.

        Doses that open alike also share a reply for as long as their prompts are the same. A dose
        with checks then costs nothing up to its first warning. Each dose still gets a fair sample
        of the model's replies, and its usage counts the shared ones.
        """
        job = request.job
        opening = job.selection.core_text, job.selection.retrieved_text
        key = digest(self.name, self.fingerprint(job.task), self.settings.name, job.trial, opening)
        shared = self._replies.setdefault(key, _TaskReplies())
        replies = _EpisodeReplies(shared.by_key, self._store, request.key)
        with shared.lock:  # side by side, both episodes would pay
            attempt = self.run_agent(request, Conversation(self.llm, replies, key))
            shared.by_key.update(replies.own)
        return attempt

    @abstractmethod
    def run_agent(self, request: Request, conversation: Conversation) -> Attempt:
        """Run the agent, which calls its model through `conversation`, and judge the result."""

    @abstractmethod
    def opening_tokens(self, job: Job) -> int:
        """Estimate the size of the job's first request to the model."""

    def too_large_error(self, job: Job) -> InputError:
        return InputError(
            f"With the dose {job.selection.dose}, the prompt for {job.task.id} is about "
            f"{self.opening_tokens(job):,} tokens, and with a reply it does not fit the context "
            f"of {self.settings.name}. Use a smaller dose, or correct --context."
        )
