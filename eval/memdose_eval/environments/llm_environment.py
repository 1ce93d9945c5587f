"""What AppWorld and BFCL share: an agent that calls its model through memdose's LLM client."""

from abc import abstractmethod

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.conversation import Conversation
from memdose_distill.usage import Usage
from memdose_dosing.errors import InputError
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import Environment, EnvironmentSession, Request


class LLMEnvironment(Environment):
    """The client holds the budget, retries failed calls and counts tokens."""

    repeatable = True

    def open_session(self, session: EnvironmentSession) -> None:
        self.settings, self._store = session.settings, session.store
        client = LLMClient(session.settings, session.budget, session.progress)
        self.llm = session.cleanup.enter_context(client)
        session.cleanup.callback(self.llm.report_spending)
        self.concurrency = self.llm.concurrency

    def reprice(self, usage: Usage) -> Usage:
        return self.llm.reprice(usage)

    def start_conversation(self, request: Request) -> Conversation:
        """Start an episode's calls. Each reply is saved, so resuming pays for none again."""
        return Conversation(self.llm, self._store, request.key)

    @abstractmethod
    def opening_tokens(self, job: Job) -> int:
        """Estimate the size of the job's first request to the model."""

    def too_large_error(self, job: Job) -> InputError:
        return InputError(
            f"With the dose {job.selection.dose}, the prompt for {job.task.id} is about "
            f"{self.opening_tokens(job):,} tokens, and with a reply it does not fit the context "
            f"of {self.settings.name}. Use a smaller dose, or correct --context."
        )
