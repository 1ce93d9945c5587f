"""The tool-calling agent and one model on BFCL's tasks, as a harness for the runner."""

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from distill.gateway.conversation import Conversation
from distill.gateway.errors import ContextExceeded
from distill.gateway.gateway import Gateway
from distill.paid import PaidWork
from distill.run import Step, is_held_out
from distill.usage import Usage
from dosing.digest import digest
from dosing.errors import InputError
from dosing.task import Task
from dosing.tokens import estimate_tokens
from memdose_eval.agents.tool_agent import SYSTEM, ToolAgent
from memdose_eval.agents.toolbox import Grammar, Message, Native, Toolbox
from memdose_eval.environments.bfcl import engine
from memdose_eval.environments.bfcl.dataset import Case
from memdose_eval.episodes.environment import Attempt, Job, episode_keys

_ERROR = re.compile(r"""\AError during execution|["']error["']: """)
# For an estimate before any episode has run: a turn's replies, and the tokens that each adds.
_REPLIES, _WRITTEN, _READ = 3, 40, 80


@dataclass
class BfclHarness:
    """A task's `data` has its `case`, and the range of `turns` that the model has to answer."""

    name: str
    gateway: Gateway
    journal: PaidWork
    max_steps: int
    temperature: float = 0.0

    @property
    def agent(self) -> str:
        return self._form.name

    @property
    def concurrency(self) -> int:
        return self.gateway.concurrency

    def fingerprint(self, task: Task) -> str:
        case, settings = task.data["case"], self.gateway.settings
        agent = self.agent, self._system(case), self.max_steps, self._form.reply_tokens
        model = self.temperature, settings.api_base, settings.context, *settings.key_parts
        return digest(engine.VERSION, task.id, agent, model)

    def check(self, job: Job) -> None:
        room = self.gateway.prompt_room(self._form.reply_tokens)
        if room and self._opening_tokens(job) > room:
            raise self._too_large(job)

    def estimate(self, job: Job) -> Usage:
        turns = job.task.data["turns"]
        replies = range(_REPLIES * turns.start, _REPLIES * turns.stop)
        read = len(replies) * self._opening_tokens(job) + sum(replies) * (_WRITTEN + _READ)
        return self.gateway.priced(read, len(replies) * _WRITTEN) + Usage(calls=len(replies))

    def attempt(self, job: Job) -> Attempt:
        case, turns, model = (
            job.task.data["case"],
            job.task.data["turns"],
            self.gateway.settings.name,
        )
        talk = Conversation(self.gateway, self.journal, episode_keys(self, model, job)[0])
        toolbox, names = self._form(case.tools), [tool.name for tool in case.tools]
        delivered: set[str] = set()

        def ask(messages: Sequence[Message]) -> Message:
            dosed, ids = job.dosed(messages, model)
            delivered.update(ids)
            return toolbox.ask(talk, dosed, self.temperature)

        with engine.worker(case.entry, names) as worker:
            services = Services(worker, names)
            agent = ToolAgent(self._system(case), ask, services.execute, self.max_steps)
            try:
                success, why = play(agent, services, case, turns)
            except ContextExceeded as error:
                raise self._too_large(job) from error
            minable = not is_held_out(job.task.split)
            expected = _expected(worker, case, turns) if minable else None
        return Attempt(
            success=success,
            usage=talk.usage,
            steps=tuple(agent.steps),
            instructions=agent.system,
            tools={t.name: {**t.parameters, "description": t.description} for t in case.tools},
            expected=expected,
            feedback=why if minable else "",
            delivered=tuple(sorted(delivered)),
        )

    @property
    def _form(self) -> type[Grammar | Native]:
        return Grammar if self.gateway.settings.is_local else Native

    def _system(self, case: Case) -> str:
        toolbox: Toolbox = self._form(case.tools)
        return "\n\n".join([SYSTEM, toolbox.instructions, *case.about])

    def _opening_tokens(self, job: Job) -> int:
        case = job.task.data["case"]
        schemas = str([asdict(tool) for tool in case.tools]) if self._form is Native else ""
        opening = self._system(case) + schemas + job.task.instruction
        return estimate_tokens(opening) + job.selection.tokens

    def _too_large(self, job: Job) -> InputError:
        return InputError(
            f"With the dose {job.selection.dose}, the prompt for {job.task.id} is about "
            f"{self._opening_tokens(job):,} tokens, and with a reply it does not fit the context "
            f"of {self.gateway.settings.name}. Use a smaller dose, or correct --context."
        )


class Services:
    """Runs an agent's calls, and keeps each turn's for the checker."""

    def __init__(self, worker: engine.Worker, tools: Sequence[str]) -> None:
        self.worker, self._tools = worker, tools
        self.made: list[list[str]] = []

    def execute(self, tool: str, arguments: Mapping[str, Any]) -> Step:
        if tool not in self._tools:
            return Step("call", f"Error: there is no tool named {tool}.", tool, arguments, True)
        # A name that is more than a name could spell other arguments.
        plain = all(name.isidentifier() and not keyword.iskeyword(name) for name in arguments)
        call = f"{tool}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"
        result = self.worker.execute(call, "agent") if plain else None
        if result is None:
            refusal = f"Error: {tool} takes its own parameters, with plain values."
            return Step("call", refusal, tool, arguments, True)
        self.made[-1].append(call)
        return Step("call", result, tool, arguments, bool(_ERROR.search(result)))


def play(agent: ToolAgent, services: Services, case: Case, turns: range) -> tuple[bool, str]:
    """The turns before `turns` come from the reference. Gives the verdict, and its reason."""
    for turn, request in enumerate(case.requests[: turns.stop]):
        services.made.append([])
        if turn not in turns:
            agent.replay(request, [case.step(call) for call in case.reference[turn]])
        elif not agent.answer(request):  # which fails a task on the leaderboard too
            return False, f"The agent ran out of steps or context in turn {turn}."
    return services.worker.judge(services.made, case.reference[: turns.stop])


def _expected(worker: engine.Worker, case: Case, turns: range) -> tuple[Step, ...]:
    return tuple(
        replace(case.step(call), text=worker.execute(call, "reference") or "")
        for turn in case.reference[: turns.stop]
        for call in turn
    )
