"""`--env practice` and `--env appworld`: the code agent in AppWorld, on two sets of tasks."""

import shlex
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from memdose_distill.llm.conversation import Conversation
from memdose_distill.llm.errors import ContextExceeded
from memdose_distill.records import Step, Usage
from memdose_dosing.errors import InputError
from memdose_dosing.inject import add_text, inject
from memdose_dosing.messages import message_slots
from memdose_dosing.records import Task
from memdose_dosing.selector import Selector
from memdose_dosing.storage import digest
from memdose_dosing.text import estimate_tokens
from memdose_eval.agents.code_agent import CodeChecks, Observation, has_whole_code, run_code_agent
from memdose_eval.agents.prompts import Prompt, full_prompt, short_prompt
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.practice import reference_solutions
from memdose_eval.environments.appworld.workers import Evaluation, WorldPool
from memdose_eval.environments.llm_environment import LLMEnvironment
from memdose_eval.episodes import limits
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import Attempt, EnvironmentSession, Request, episode_keys


class OpenWorld(Protocol):
    """One task's apps and databases, on this machine or on a Ray node."""

    def execute(self, code: str) -> Observation: ...

    def evaluate(self) -> Evaluation: ...


class AppWorldEnvironment(LLMEnvironment):
    """The code agent on the data set that has the environment's name."""

    keeps_outputs = True
    protected = True  # its apps, and so their signatures and errors, as well as its tasks

    def __init__(self) -> None:
        self._fingerprints: dict[str, str] = {}

    def tasks(self, split: str) -> list[Task]:
        return open_dataset(self.name).tasks(split)

    def open_session(self, session: EnvironmentSession) -> None:
        self._dataset, self._progress = open_dataset(self.name), session.progress
        self._prompt = self._choose_prompt(session.settings.is_local)
        self.agent = self._prompt.name
        super().open_session(session)
        self._open_world: Callable[[Task], AbstractContextManager[OpenWorld]]
        if self.options.experiment is not None:
            self._announce_experiment(session)
        if self.options.ray:
            from memdose_eval.environments.cluster import RemoteWorlds, connect

            cluster = session.cleanup.enter_context(connect(self.options.ray, self.concurrency))
            self._open_world = RemoteWorlds(cluster, self._dataset).world
        else:
            pool = session.cleanup.enter_context(WorldPool(self._dataset, self.concurrency))
            self._open_world = partial(pool.world, experiment=self.options.experiment)

    def run_agent(self, request: Request, conversation: Conversation) -> Attempt:
        job, prompt = request.job, self._prompt
        is_train = job.task.split == "train"
        expected = self._reference(job.task) if is_train else None
        ask = partial(
            conversation.reply,
            max_tokens=prompt.reply_tokens,
            temperature=self.options.temperature,
            stop=prompt.stop,
            enough=has_whole_code,
        )
        room = self.llm.max_prompt_tokens(prompt.reply_tokens)
        selector = job.adviser.start() if job.adviser else None
        opening = self._opening(job, selector)
        checks = CodeChecks(job.checks, job.task.instruction) if job.checks else None

        def advise(step: Step) -> str:
            if selector is None:
                return ""
            return selector.after_result(step.text, step.tool, step.arguments, step.error).text

        with self._open_world(job.task) as world:
            try:
                steps = run_code_agent(opening, prompt, ask, world.execute, room, advise, checks)
            except ContextExceeded as error:
                raise self.too_large_error(job) from error
            result = world.evaluate()
        if record := self._episode_record(job):
            record.write_text(request.key)
        prose = selector.shown if selector else job.selection.retrieved
        delivered = {*job.selection.core, *prose, *(checks.warned_of if checks else ())}
        return Attempt(
            success=result.success,
            score=result.passed / result.total if result.total else None,
            usage=conversation.usage,
            steps=tuple(steps),
            instructions=prompt.instructions,
            expected=expected,
            feedback=result.failures if is_train else "",
            delivered=tuple(sorted(delivered)) if selector or checks else None,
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
        if record := self._episode_record(job):
            if job.trial:
                raise InputError("An experiment holds one output a task. Leave out --trials.")
            if record.parent.exists() and not self._holds_episode(record, job):
                raise InputError(
                    f"{record.parent} holds the outputs of another model, dose or agent. Give "
                    "--experiment a new name, or remove that folder."
                )

    def lacks_outputs(self, job: Job) -> bool:
        record = self._episode_record(job)
        return record is not None and not self._holds_episode(record, job)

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

    @abstractmethod
    def _reference(self, task: Task) -> str | tuple[Step, ...] | None:
        """Return a train task's solution. The miners see it, and no agent does."""

    def _episode_record(self, job: Job) -> Path | None:
        """With `--experiment`, the file that says which episode a task's outputs came from."""
        if self.options.experiment is None:
            return None
        folder = self._dataset.experiment_folder(self.options.experiment)
        return folder / "tasks" / job.task.id / "memdose-episode.txt"

    def _holds_episode(self, record: Path, job: Job) -> bool:
        key, _ = episode_keys(self, self.settings.name, job)
        return record.exists() and record.read_text() == key

    def _announce_experiment(self, session: EnvironmentSession) -> None:
        if self.options.ray:
            raise InputError("--experiment keeps outputs on this machine, so leave out --ray.")
        name, program = self.options.experiment or "", engine.virtualenv().folder / "bin/appworld"
        command = [str(program), "evaluate", name, "SPLIT", "--root", str(self._dataset.root)]
        session.progress.note(
            f"Outputs are kept in {self._dataset.experiment_folder(name)}. A saved episode that "
            f"has none there is run again. Score them with: {shlex.join(command)}"
        )

    def _opening(self, job: Job, selector: Selector | None = None) -> list[Any]:
        """Build the first request. A selector takes the place of the retrieved guidelines."""
        selection = replace(job.selection, retrieved_text="") if selector else job.selection
        system = {"role": "system", "content": self._prompt.system}
        request = {"role": "user", "content": self._prompt.request(job.task)}
        first, last = inject([system, request], selection, self.settings.name)
        opening = [first, *self._prompt.example, last]
        if selector and (advice := selector.for_request(job.task.instruction).text):
            return add_text(opening, message_slots(opening)[-1], advice)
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

    def _reference(self, task: Task) -> str | tuple[Step, ...] | None:
        return self._solutions.get(task.id)


class OfficialEnvironment(AppWorldEnvironment):
    """AppWorld's official tasks. Its authors allow learning from the solutions of train."""

    test_split = "test_normal"
    sealed = ("test_normal", "test_challenge")  # as AppWorld's authors ask

    def _reference(self, task: Task) -> tuple[Step, ...] | None:
        return self._dataset.reference_calls(task, self._progress)
