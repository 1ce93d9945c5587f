"""What AppWorld and BFCL share: an agent that calls its model through memdose's LLM client."""

import threading
from abc import abstractmethod

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.conversation import Conversation
from memdose_distill.records import Usage
from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import Attempt, Environment, EnvironmentSession, Request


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
        self._locks: dict[str, threading.Lock] = {}

    def reprice(self, usage: Usage) -> Usage:
        return self.llm.reprice(usage)

    def attempt(self, request: Request) -> Attempt:
        """Run one episode. Each reply is saved, so resuming pays for none again.

        The episodes of one scenario and trial share a reply for as long as their prompts are the
        same. A dose with checks then costs nothing up to its first warning. Each dose still gets a
        fair sample of the model's replies, and its usage counts the shared ones.
        """
        job, settings = request.job, self.settings
        model = settings.name, settings.api_base, settings.context, *settings.key_parts
        shared = digest(job.task.scenario, job.trial, model)
        opening = digest(shared, job.task.id, job.selection.text)
        with self._locks.setdefault(opening, threading.Lock()):  # side by side, both would pay
            return self.run_agent(request, Conversation(self.llm, self._store, request.key, shared))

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
