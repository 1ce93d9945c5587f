"""The ReAct agent, one model and a pool of worlds, as an environment for the runner."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from distill.gateway.conversation import Conversation
from distill.gateway.errors import ContextExceeded
from distill.gateway.gateway import Gateway
from distill.paid import PaidWork
from distill.run import Step
from distill.usage import Usage
from dosing.delivery.messages import deliver
from dosing.delivery.places import places
from dosing.delivery.splicing import joined
from dosing.digest import digest
from dosing.errors import InputError
from dosing.task import Task
from dosing.tokens import estimate_tokens
from memdose_eval.agents.loop import Observation, has_whole_code, solve
from memdose_eval.agents.prompts import Prompt
from memdose_eval.environments.appworld.dataset import Dataset
from memdose_eval.environments.appworld.world import Evaluation
from memdose_eval.episodes.environment import Attempt, Job, episode_keys

# For an estimate before any episode has run: steps, and tokens of a reply and of an output. The
# long episode comes to about 110,000 tokens, the least that is published for the official tasks.
_LONG_EPISODE = 18, 120, 500
_SHORT_EPISODE = 4, 60, 200


class OpenWorld(Protocol):
    def execute(self, code: str) -> Observation: ...

    def evaluate(self) -> Evaluation: ...


class Worlds(Protocol):
    """The local pool, or a Ray cluster."""

    def world(self, task: Task) -> AbstractContextManager[OpenWorld]: ...


@dataclass
class AppWorldEnvironment:
    dataset: Dataset
    worlds: Worlds
    gateway: Gateway
    prompt: Prompt
    journal: PaidWork
    """Keeps the replies of an unfinished episode, so that resuming it pays for none again."""
    temperature: float = 0.0
    answer_keys: Mapping[str, str | tuple[Step, ...]] = field(default_factory=dict)
    """For the miners, by task. The evaluator's words are kept only for these tasks."""
    _fingerprints: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return self.dataset.name

    @property
    def agent(self) -> str:
        return self.prompt.name

    @property
    def concurrency(self) -> int:
        return self.gateway.concurrency

    def fingerprint(self, task: Task) -> str:
        if task.id not in self._fingerprints:
            settings = self.gateway.settings
            self._fingerprints[task.id] = digest(
                self.dataset.fingerprint(task),
                asdict(self.prompt),
                self.prompt.request(task),
                [self.temperature, settings.api_base, settings.context],
                *settings.key_parts,
            )
        return self._fingerprints[task.id]

    def check(self, job: Job) -> None:
        window = self.gateway.context_window
        reply = min(self.prompt.reply_tokens, self.gateway.settings.reply_tokens or window or 0)
        if window and self._opening_tokens(job) + reply > window:
            raise self._too_large(job)

    def estimate(self, job: Job) -> Usage:
        steps, reply, output = _SHORT_EPISODE if job.task.data["signed_in"] else _LONG_EPISODE
        steps = min(steps, self.prompt.max_steps)
        output = min(output, self.prompt.observation_chars // 4)
        read = steps * self._opening_tokens(job) + steps * (steps - 1) // 2 * (reply + output)
        return self.gateway.priced(read, steps * reply) + Usage(calls=steps)

    def attempt(self, job: Job) -> Attempt:
        key = episode_keys(self, self.gateway.settings.name, job)[0]
        talk = Conversation(self.gateway, self.journal, key)
        ask = partial(
            talk.reply,
            max_tokens=self.prompt.reply_tokens,
            temperature=self.temperature,
            stop=self.prompt.stop,
            enough=has_whole_code,
        )
        room = self.gateway.prompt_room(self.prompt.reply_tokens)
        advisor = job.adviser.start() if job.adviser else None
        if advisor:
            job = replace(job, selection=replace(job.selection, retrieved_text=""))
        opening = self._opening(job)
        if advisor and (advice := advisor.for_request(job.task.instruction).text):
            opening = joined(opening, places(opening)[-1], advice)

        def advise(step: Step) -> str:
            if advisor is None:
                return ""
            return advisor.after_result(step.text, step.tool, step.arguments, step.error).text

        with self.worlds.world(job.task) as world:
            try:
                steps = solve(opening, self.prompt, ask, world.execute, room, advise)
            except ContextExceeded as error:
                raise self._too_large(job) from error
            result = world.evaluate()
        expected = self.answer_keys.get(job.task.id)
        return Attempt(
            success=result.success,
            score=result.passed / result.total if result.total else None,
            usage=talk.usage,
            steps=tuple(steps),
            instructions=self.prompt.instructions,
            expected=expected,
            feedback="" if expected is None else result.failures,
            delivered=tuple(sorted({*job.selection.core, *advisor.shown})) if advisor else None,
        )

    def _opening(self, job: Job) -> list[Any]:
        system = {"role": "system", "content": self.prompt.system}
        request = {"role": "user", "content": self.prompt.request(job.task)}
        first, last = deliver([system, request], job.selection, self.gateway.settings.name)
        return [first, *self.prompt.example, last]

    def _opening_tokens(self, job: Job) -> int:
        return sum(estimate_tokens(str(message["content"])) for message in self._opening(job))

    def _too_large(self, job: Job) -> InputError:
        return InputError(
            f"With the dose {job.selection.dose}, the prompt for {job.task.id} is about "
            f"{self._opening_tokens(job):,} tokens, and with a reply it does not fit the context "
            f"of {self.gateway.settings.name}. Use a smaller dose, or correct --context."
        )
