"""`--env bfcl` and `--env bfcl-turns`: the tool-calling agent on BFCL's multi-turn tasks."""

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from memdose_distill.llm.conversation import Conversation
from memdose_distill.llm.errors import ContextExceeded
from memdose_distill.records import Step, Usage, is_held_out
from memdose_dosing.errors import InputError
from memdose_dosing.records import Task
from memdose_dosing.storage import digest
from memdose_dosing.text import estimate_tokens
from memdose_eval.agents.tool_agent import (
    SYSTEM_PROMPT,
    GrammarTools,
    Message,
    NativeTools,
    ToolAgent,
    ToolFormat,
)
from memdose_eval.environments.bfcl import engine
from memdose_eval.environments.bfcl.dataset import Case, read_cases
from memdose_eval.environments.llm_environment import LLMEnvironment
from memdose_eval.episodes import limits
from memdose_eval.episodes.jobs import OFFERED_TOOLS, Job
from memdose_eval.episodes.protocol import Attempt, EnvironmentSession, Request

_SERVICE_ERROR = re.compile(r"""\AError during execution|["']error["']: """)
"""The two ways in which BFCL's simulated services report a failed call."""


class BfclEnvironment(LLMEnvironment):
    """Scores each conversation as a whole.

    A task's `data` holds its `case`, and the range of `turns` that the model has to answer.
    """

    label = (
        "BFCL's own checker on whole tasks, but with memdose's agent and a part of "
        "multi_turn_base: not a leaderboard entry."
    )

    def tasks(self, split: str) -> Iterator[Task]:
        for case in read_cases(split):
            offered = [tool.name for tool in case.tools]
            for task_id, turns in self._scored_parts(case):
                used = (case.step(call).tool for turn in turns for call in case.reference[turn])
                yield Task(
                    task_id,
                    case.entry["id"],
                    case.requests[0],
                    split=split,
                    tools=tuple(dict.fromkeys(used)),
                    data={"case": case, "turns": turns, OFFERED_TOOLS: offered},
                )

    def open_session(self, session: EnvironmentSession) -> None:
        if self.options.ray:
            raise InputError(f"--env {self.name} is light enough for one machine. Leave out --ray.")
        super().open_session(session)
        local = session.settings.is_local
        self._format: type[GrammarTools | NativeTools] = GrammarTools if local else NativeTools
        default_steps = limits.LOCAL_STEPS_PER_TURN if local else limits.STEPS_PER_TURN
        self._max_steps = self.options.max_steps or default_steps
        self.agent = self._format.name

    def run_agent(self, request: Request, conversation: Conversation) -> Attempt:
        job = request.job
        case, turns = job.task.data["case"], job.task.data["turns"]
        tool_format, names = self._format(case.tools), [tool.name for tool in case.tools]
        delivered: set[str] = set()

        def ask(messages: Sequence[Message]) -> Message:
            messages, ids = job.add_guidelines(messages, self.settings.name)
            delivered.update(ids)
            return tool_format.ask(conversation, messages, self.options.temperature)

        with engine.start_worker(case.entry, names) as worker:
            executor = CallExecutor(worker, names)
            system = self._system_prompt(case)
            agent = ToolAgent(system, ask, executor.execute, self._max_steps, job.checks)
            try:
                success, reason = run_turns(agent, executor, case, turns)
            except ContextExceeded as error:
                raise self.too_large_error(job) from error
            held_out = is_held_out(job.task.split)
            expected = None if held_out else _reference_steps(worker, case, turns)
        return Attempt(
            success=success,
            usage=conversation.usage,
            steps=tuple(agent.steps),
            instructions=agent.system,
            tools={t.name: {**t.parameters, "description": t.description} for t in case.tools},
            expected=expected,
            feedback="" if held_out else reason,
            delivered=tuple(sorted(delivered | agent.warned_of)),
        )

    def fingerprint(self, task: Task) -> str:
        system, settings = self._system_prompt(task.data["case"]), self.settings
        agent = self.agent, system, self._max_steps, self._format.reply_tokens
        model = self.options.temperature, settings.api_base, settings.context, *settings.key_parts
        return digest(engine.VERSION, task.id, agent, model)

    def in_order(self, jobs: Sequence[Job]) -> Sequence[Job]:
        """Put like prompts together. A local model rereads all that differs from its last one."""

        def prompt(job: Job) -> tuple[str, str, str, bool, int]:
            system, advised = self._system_prompt(job.task.data["case"]), job.adviser is not None
            turn = job.task.data["turns"].start
            return system, job.selection.core_text, job.task.scenario, advised, turn

        return sorted(jobs, key=prompt) if self.settings.is_local else jobs

    def check(self, job: Job) -> None:
        room = self.llm.max_prompt_tokens(self._format.reply_tokens)
        if room and self.opening_tokens(job) > room:
            raise self.too_large_error(job)

    def estimate(self, job: Job) -> Usage:
        turns, (per_turn, reply, result) = job.task.data["turns"], limits.TURN_GUESS
        replies = range(per_turn * turns.start, per_turn * turns.stop)
        # Reply number n reads the opening, and the n replies and results before it.
        read = len(replies) * self.opening_tokens(job) + sum(replies) * (reply + result)
        return self.llm.estimate_cost(read, len(replies) * reply) + Usage(calls=len(replies))

    def opening_tokens(self, job: Job) -> int:
        case = job.task.data["case"]
        schemas = str([asdict(tool) for tool in case.tools]) if self._format is NativeTools else ""
        opening = self._system_prompt(case) + schemas + job.task.instruction
        return estimate_tokens(opening) + job.selection.tokens

    def _system_prompt(self, case: Case) -> str:
        tool_format: ToolFormat = self._format(case.tools)
        return "\n\n".join([SYSTEM_PROMPT, tool_format.instructions, *case.services])

    def _scored_parts(self, case: Case) -> Iterator[tuple[str, range]]:
        """Yield the id and the turns of each task that a case gives."""
        yield case.entry["id"], range(len(case.requests))


class BfclTurnsEnvironment(BfclEnvironment):
    """Scores each turn by itself, after the reference solution of the turns before it."""

    label = (
        "Scored by turn, each after the reference solution of the turns before it: this is not "
        "the BFCL leaderboard's metric, and is much easier."
    )
    has_own_tasks = False  # they are bfcl's, so what was mined under either name counts for both

    def _scored_parts(self, case: Case) -> Iterator[tuple[str, range]]:
        for turn, calls in enumerate(case.reference):
            if calls:  # the checker passes anything in a turn that needs no call
                yield f"{case.entry['id']}.{turn + 1}", range(turn, turn + 1)


class CallExecutor:
    """Runs an agent's calls in a worker, and keeps each turn's calls for the checker."""

    def __init__(self, worker: engine.Worker, tools: Sequence[str]) -> None:
        self.worker, self._tools = worker, tools
        self.calls_by_turn: list[list[str]] = []

    def execute(self, tool: str, arguments: Mapping[str, Any]) -> Step:
        if tool not in self._tools:
            return Step("call", f"Error: there is no tool named {tool}.", tool, arguments, True)
        # The call is written as Python, so a name that is no identifier could add other code.
        safe = all(name.isidentifier() and not keyword.iskeyword(name) for name in arguments)
        call = f"{tool}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"
        result = self.worker.execute(call, "agent") if safe else None
        if result is None:
            refusal = f"Error: {tool} takes its own parameters, with plain values."
            return Step("call", refusal, tool, arguments, True)
        self.calls_by_turn[-1].append(call)
        return Step("call", result, tool, arguments, bool(_SERVICE_ERROR.search(result)))


def run_turns(
    agent: ToolAgent, executor: CallExecutor, case: Case, turns: range
) -> tuple[bool, str]:
    """Have the agent answer `turns`, after the reference solution of the turns before them.

    Returns:
        Whether it passed, and if not, why.
    """
    for turn, request in enumerate(case.requests[: turns.stop]):
        executor.calls_by_turn.append([])
        if turn not in turns:
            agent.replay(request, [case.step(call) for call in case.reference[turn]])
        elif not agent.answer(request):  # this fails a task on the leaderboard too
            return False, f"The agent ran out of steps or context in turn {turn}."
    return executor.worker.judge(executor.calls_by_turn, case.reference[: turns.stop])


def _reference_steps(worker: engine.Worker, case: Case, turns: range) -> tuple[Step, ...]:
    """Run the reference solution, so that the miners see its results too."""
    return tuple(
        replace(case.step(call), text=worker.execute(call, "reference") or "")
        for turn in case.reference[: turns.stop]
        for call in turn
    )
