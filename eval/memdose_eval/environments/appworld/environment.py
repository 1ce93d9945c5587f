"""`--env practice` and `--env appworld`: the code agent in AppWorld, on two sets of tasks."""

from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Protocol

from memdose_distill.llm.errors import ContextExceeded
from memdose_distill.run import Step
from memdose_distill.usage import Usage
from memdose_dosing.delivery.advisor import Advisor
from memdose_dosing.delivery.messages import deliver
from memdose_dosing.delivery.places import places
from memdose_dosing.delivery.splicing import joined
from memdose_dosing.digest import digest
from memdose_dosing.errors import InputError
from memdose_dosing.task import Task
from memdose_dosing.tokens import estimate_tokens
from memdose_eval.agents.code_agent import Observation, has_whole_code, run_code_agent
from memdose_eval.agents.prompts import Prompt, full_prompt, short_prompt
from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.practice import reference_solutions
from memdose_eval.environments.appworld.workers import Evaluation, WorldPool
from memdose_eval.environments.llm_environment import LLMEnvironment
from memdose_eval.episodes import limits
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import Attempt, EnvironmentSession, Request


class OpenWorld(Protocol):
    """One task's apps and databases, on this machine or on a Ray node."""

    def execute(self, code: str) -> Observation: ...

    def evaluate(self) -> Evaluation: ...


class WorldSource(Protocol):
    """The local pool of workers, or a Ray cluster."""

    def world(self, task: Task) -> AbstractContextManager[OpenWorld]: ...


class AppWorldEnvironment(LLMEnvironment):
    """The code agent on the data set that has the environment's name."""

    def __init__(self) -> None:
        self._fingerprints: dict[str, str] = {}
        self._solutions: dict[str, str | tuple[Step, ...]] = {}
        """For the miners, by task id. The evaluator's feedback is kept only for these tasks."""

    def tasks(self, split: str) -> list[Task]:
        return open_dataset(self.name).tasks(split)

    def open_session(self, session: EnvironmentSession) -> None:
        self._dataset = open_dataset(self.name)
        self._prompt = self._choose_prompt(session.settings.is_local)
        self.agent = self._prompt.name
        super().open_session(session)
        self._worlds: WorldSource
        if self.options.ray:
            from memdose_eval.environments.cluster import RemoteWorlds, connect

            cluster = session.cleanup.enter_context(connect(self.options.ray, self.concurrency))
            self._worlds = RemoteWorlds(cluster, self._dataset)
        else:
            self._worlds = session.cleanup.enter_context(WorldPool(self._dataset, self.concurrency))

    def attempt(self, request: Request) -> Attempt:
        job, prompt, conversation = request.job, self._prompt, self.start_conversation(request)
        ask = partial(
            conversation.reply,
            max_tokens=prompt.reply_tokens,
            temperature=self.options.temperature,
            stop=prompt.stop,
            enough=has_whole_code,
        )
        room = self.llm.max_prompt_tokens(prompt.reply_tokens)
        advisor = job.adviser.start() if job.adviser else None
        opening = self._opening(job, advisor)

        def advise(step: Step) -> str:
            if advisor is None:
                return ""
            return advisor.after_result(step.text, step.tool, step.arguments, step.error).text

        with self._worlds.world(job.task) as world:
            try:
                steps = run_code_agent(opening, prompt, ask, world.execute, room, advise)
            except ContextExceeded as error:
                raise self.too_large_error(job) from error
            result = world.evaluate()
        expected = self._solutions.get(job.task.id)
        return Attempt(
            success=result.success,
            score=result.passed / result.total if result.total else None,
            usage=conversation.usage,
            steps=tuple(steps),
            instructions=prompt.instructions,
            expected=expected,
            feedback="" if expected is None else result.failures,
            delivered=tuple(sorted({*job.selection.core, *advisor.shown})) if advisor else None,
        )

    def fingerprint(self, task: Task) -> str:
        if task.id not in self._fingerprints:  # it reads the task's files
            self._fingerprints[task.id] = digest(
                self._dataset.fingerprint(task),
                asdict(self._prompt),
                self._prompt.request(task),
                [self.options.temperature, self.settings.api_base, self.settings.context],
                *self.settings.key_parts,
            )
        return self._fingerprints[task.id]

    def check(self, job: Job) -> None:
        window = self.llm.context_window
        reply = min(self._prompt.reply_tokens, self.settings.reply_tokens or window or 0)
        if window and self.opening_tokens(job) + reply > window:
            raise self.too_large_error(job)

    def estimate(self, job: Job) -> Usage:
        short = job.task.data["signed_in"]
        steps, reply, output = limits.SHORT_EPISODE_GUESS if short else limits.LONG_EPISODE_GUESS
        steps = min(steps, self._prompt.max_steps)
        output = min(output, self._prompt.observation_chars // 4)  # four characters to a token
        # Each step reads the opening, and every step before it.
        read = steps * self.opening_tokens(job) + steps * (steps - 1) // 2 * (reply + output)
        return self.llm.estimate_cost(read, steps * reply) + Usage(calls=steps)

    def opening_tokens(self, job: Job) -> int:
        return sum(estimate_tokens(str(message["content"])) for message in self._opening(job))

    def _opening(self, job: Job, advisor: Advisor | None = None) -> list[Any]:
        """Build the first request. An advisor takes the place of the retrieved guidelines."""
        selection = replace(job.selection, retrieved_text="") if advisor else job.selection
        system = {"role": "system", "content": self._prompt.system}
        request = {"role": "user", "content": self._prompt.request(job.task)}
        first, last = deliver([system, request], selection, self.settings.name)
        opening = [first, *self._prompt.example, last]
        if advisor and (advice := advisor.for_request(job.task.instruction).text):
            return joined(opening, places(opening)[-1], advice)
        return opening

    def _choose_prompt(self, is_local: bool) -> Prompt:
        choice, signatures = self.options.prompt, self._dataset.signatures
        if choice == "short" and not signatures:
            raise InputError(f"--env {self.name} has too many APIs for --prompt short. Use full.")
        short = choice == "short" or (choice == "auto" and is_local and signatures)
        prompt = short_prompt(signatures) if short else full_prompt(self._dataset.apps)
        return replace(prompt, max_steps=self.options.max_steps or prompt.max_steps)


class PracticeEnvironment(AppWorldEnvironment):
    """memdose's own tasks. The train tasks have reference solutions, which the miners may use."""

    label = "These are memdose's practice tasks: not comparable with AppWorld's leaderboard."

    def open_session(self, session: EnvironmentSession) -> None:
        super().open_session(session)
        self._solutions = reference_solutions()


class OfficialEnvironment(AppWorldEnvironment):
    """AppWorld's official tasks."""

    test_split = "test_normal"
    sealed = ("test_normal", "test_challenge")  # as AppWorld's authors ask
