"""An input filter, hooks and a tool guardrail for the OpenAI Agents SDK's `Runner`."""

import asyncio
import inspect
import uuid
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Unpack

from memdose.integrations.adapter import Adapter, LiveRun, PackSource, Recent, Settings
from memdose.integrations.live_run import Ending, Message, error_message, result_message
from memdose.integrations.recording import as_logged
from memdose_dosing.errors import InputError, missing_extra

try:
    from agents import (
        Agent,
        FunctionTool,
        Handoff,
        ItemHelpers,
        ModelResponse,
        RunConfig,
        RunHooks,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
    )
    from agents.models import get_default_model
    from agents.run_config import CallModelData, ModelInputData, ToolErrorFormatterArgs
except ImportError as error:
    raise ImportError(missing_extra("openai-agents", "This adapter")) from error

__all__ = ["Memdose"]

_NOT_RECORDED = "a step was not recorded"


class Memdose:
    """Doses each model call, checks each call of a function or MCP tool, and records each step.

    Args:
        pack: A pack, or the path of one to follow. With None, runs are only recorded.
        settings: See `Settings`.
    """

    def __init__(self, pack: PackSource = None, **settings: Unpack[Settings]) -> None:
        self._adapter = Adapter("openai-agents", pack, **settings)
        self._errors: Recent[dict[str, Message]] = Recent()

    def options(
        self,
        run_id: object = None,
        *,
        run_config: RunConfig | dict[str, Any] | None = None,
        hooks: RunHooks[Any] | None = None,
    ) -> dict[str, Any]:
        """Make the keyword arguments for one call of `Runner.run`, `run_sync` or `run_streamed`.

        Args:
            run_id: Names the conversation. All calls with one id are recorded as one run.
            run_config: Your own settings, which keep working.
            hooks: Your own hooks, which keep working.
        """
        if self._adapter.holdout and run_id is None:
            raise InputError("A holdout needs each conversation's id: give options(run_id=...).")
        config = RunConfig(**run_config) if isinstance(run_config, dict) else run_config
        config = config or RunConfig()
        id = uuid.uuid4().hex[:16] if run_id is None else run_id
        errors = self._errors.get(id) or {}
        self._errors.put(id, errors)
        ours = _Hooks(self._adapter, id, errors, config, hooks or RunHooks())
        config = replace(
            config, call_model_input_filter=ours.filter_input, tool_error_formatter=ours.note_error
        )
        return {"run_config": config, "hooks": ours}


@dataclass
class _Run:
    """One agent's run: the main one, or that of an agent which is used as a tool."""

    live: LiveRun | None = None
    given: list[Any] = field(default_factory=list)
    """The latest input, before any filter."""
    sent: list[Any] = field(default_factory=list)
    """The latest input after the user's filter, and then the response to it."""
    early: list[Message] = field(default_factory=list)
    """The calls and results with which a resumed run begins, before its history is known."""
    inside: "dict[str, _Run]" = field(default_factory=dict)
    """For each call that is running, the run of the agent that it may start."""


_tool_call: "ContextVar[tuple[_Hooks, _Run] | None]" = ContextVar("memdose_call", default=None)
"""Inside a tool call: whose call it is, and the run of the agent that it may start."""


class _Hooks(RunHooks[Any]):
    """Follows one call of the `Runner`.

    An agent that is used as a tool inherits the filter and the error formatter, but not the hooks.
    So its steps are read from its inputs, and its reply from the result of the call.
    """

    def __init__(
        self,
        adapter: Adapter,
        id: object,
        errors: dict[str, Message],
        config: RunConfig,
        theirs: RunHooks[Any],
    ) -> None:
        self._adapter, self._id, self._config, self._theirs = adapter, id, config, theirs
        self._errors = errors
        """What tools raised, by call id. The SDK shows the model one fixed sentence instead."""
        self._main = _Run()
        self._usage: object = None
        for name in dir(theirs):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(theirs, name))

    # What the RunConfig calls

    async def filter_input(self, call: CallModelData[Any]) -> ModelInputData:
        run, items = self._current(), list(call.model_data.input)
        given: Any = call.model_data
        if their_filter := self._config.call_model_input_filter:
            given = their_filter(call)
            given = await given if inspect.isawaitable(given) else given
        return await asyncio.to_thread(self._dosed, run, call.agent, items, given)

    async def note_error(self, error: ToolErrorFormatterArgs[Any]) -> str | None:
        if error.kind != "approval_rejected":
            with self._adapter.shield(_NOT_RECORDED):
                id, raised = error.call_id, error.error
                unknown = result_message(id, error.default_message, "error")
                self._errors[id] = error_message(id, raised) if raised else unknown
        theirs = self._config.tool_error_formatter
        text = theirs(error) if theirs else None
        return await text if inspect.isawaitable(text) else text

    # The hooks, which only the main run calls

    async def on_agent_start(self, context: Any, agent: Any) -> None:
        if self._main.live and context.usage is not self._usage:  # the options are used again
            self._main = _Run()
        self._usage = context.usage
        with self._adapter.shield("calls go through unchecked"):
            _add_guardrail(agent)
        await self._theirs.on_agent_start(context, agent)

    async def on_llm_start(self, context: Any, *given: Any) -> None:
        await asyncio.to_thread(self._add_results, self._main, context)
        await self._theirs.on_llm_start(context, *given)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        run = self._main
        with self._adapter.shield(_NOT_RECORDED):
            items = response.to_input_items()
            run.sent = [*run.sent, *items]
            for item in items:  # some providers use a call's id again in a later turn
                self._errors.pop(str(item.get("call_id")), None)
            if run.live:
                tokens = response.usage.total_tokens
                await asyncio.to_thread(run.live.add_response, self._messages(items), tokens)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        with self._adapter.shield(_NOT_RECORDED):
            if call := getattr(context, "tool_call", None):  # other results come with the input
                output = ItemHelpers.tool_call_output_item(call, result)
                await asyncio.to_thread(self._add_result, self._main, self._result(output), call)
        await self._theirs.on_tool_end(context, agent, tool, result)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        """Record the handoff's own result, which its filter may take out of the next input."""
        with self._adapter.shield(_NOT_RECORDED):
            names = [Handoff.default_tool_name(to_agent)]
            handoffs = (h for h in from_agent.handoffs if isinstance(h, Handoff))
            names += [h.tool_name for h in handoffs if h.agent_name == to_agent.name]
            waiting = self._main.live.history.waiting_calls() if self._main.live else {}
            if id := next((id for id, tool in waiting.items() if tool in names), None):
                result = result_message(id, {"assistant": to_agent.name})
                await asyncio.to_thread(self._add_result, self._main, result)
        await self._theirs.on_handoff(context, from_agent, to_agent)

    async def on_agent_end(self, context: Any, agent: Any, output: Any) -> None:
        run, self._main = self._main, _Run()
        with self._adapter.shield(_NOT_RECORDED):
            await asyncio.to_thread(self._finish, run)
        await self._theirs.on_agent_end(context, agent, output)

    # What the guardrail calls

    async def check(self, data: ToolInputGuardrailData) -> str | None:
        """Return the warning for a call, or None. It runs in the task that then runs the tool."""
        context, task = data.context, asyncio.current_task()
        run, id = self._current(), context.tool_call_id
        if run.live and not _ends_the_run(data.agent, context.tool_name):
            given = (id, context.tool_name, context.tool_arguments)
            if warning := await asyncio.to_thread(run.live.check_call, *given):
                await asyncio.to_thread(run.live.add_result, result_message(id, warning, "error"))
                return warning
        _tool_call.set((self, run.inside.setdefault(id, _Run())))
        if task:
            task.add_done_callback(partial(self._note_end_of_task, run, id))
        return None

    def _note_end_of_task(self, run: _Run, id: str, task: "asyncio.Task[Any]") -> None:
        """No hook is called for a tool whose exception ends the run."""
        with self._adapter.shield(_NOT_RECORDED):
            if task.cancelled():
                self._add_result(run, result_message(id, "", "cancelled"))
            elif error := task.exception():
                self._add_result(run, error_message(id, error.__cause__ or error))

    # Recording and dosing

    def _current(self) -> _Run:
        caller = _tool_call.get()
        return caller[1] if caller and caller[0] is self else self._main

    def _dosed(
        self, run: _Run, agent: Agent[Any], items: list[Any], given: ModelInputData
    ) -> ModelInputData:
        with self._adapter.shield("a step went through without memdose"):
            live = self._follow(run, agent, items)
            held = run.sent if _held_by_server(given.input) else []
            # The SDK takes an item that we dosed for one that was not sent, and offers it again.
            run.sent = [*held, *(item for item in given.input if item not in held)]
            # Advice on an error is found by the exception's text, which the model must not see.
            telling = [self._with_exception(item) for item in run.sent]
            # The names of these tools are not known until the SDK has asked for them.
            tools = None if agent.mcp_servers or agent.handoffs else agent.tools
            model = self._config.model or agent.model or get_default_model()
            name = model if isinstance(model, str) else getattr(model, "model", None)
            request = {"instructions": given.instructions, "input": telling, "tools": tools}
            dosed = live.dosed(request, name)
            shown = [
                _as_shown(*item) for item in zip(run.sent, telling, dosed["input"], strict=True)
            ]
            return ModelInputData(shown[len(held) :], dosed["instructions"])
        return given

    def _follow(self, run: _Run, agent: Agent[Any], items: list[Any]) -> LiveRun:
        """Start the run if need be, and note its input."""
        before, run.given = run.given, items
        if not run.live:
            caller = _tool_call.get()
            id = caller[0]._id if caller else self._id
            # `_add_results` adds these, once it is known which of them a person refused.
            last = max((n for n, item in enumerate(items, 1) if not _is_result(item)), default=0)
            opening = self._messages(items[:last])
            run.live = self._adapter.start(id, opening, subagent=bool(caller))
        elif run is not self._main:
            known = {item.get("call_id") for item in before}
            new = items[len(before) :]
            if items[: len(before)] != before:  # a handoff's filter has changed the history
                new = [item for item in items if item.get("call_id") not in known | {None}]
            run.live.add_response(self._messages([i for i in new if not _is_result(i)]))
        run.live.labels["agent"] = agent.name
        if run is not self._main:
            _add_guardrail(agent)
            self._add_results(run, None)
        return run.live

    def _add_results(self, run: _Run, context: Any) -> None:
        """Add the results in the latest input that no hook has reported."""
        with self._adapter.shield(_NOT_RECORDED):
            waiting = run.live.history.waiting_calls() if run.live else {}
            latest = {item["call_id"]: item for item in run.given if _is_result(item)}
            for id in waiting.keys() & latest.keys():
                refused = context and context.is_tool_approved(waiting[id], id) is False
                self._add_result(
                    run, self._result(latest[id], "rejected" if refused else "returned")
                )

    def _add_result(self, run: _Run, result: Message, call: Any = None) -> None:
        id = result["tool_call_id"]
        if (inner := run.inside.pop(id, None)) and inner.live:
            if "status" not in result:
                inner.live.add_response([{"role": "assistant", "content": result["content"]}])
            inner.live.finish()
        if run.live:
            run.live.add_result(result)
        elif call:
            run.early += [as_logged(call), result]

    def _finish(self, run: _Run) -> None:
        if not run.live and run.early:  # it was resumed, and ended without asking the model
            run.live = self._adapter.start(self._id, [])
            run.live.add_response(run.early)
        if run.live:
            run.live.finish()

    def _messages(self, items: Sequence[Any]) -> list[Message]:
        return [self._result(item) if _is_result(item) else as_logged(item) for item in items]

    def _result(self, item: Any, ending: Ending = "returned") -> Message:
        id = item["call_id"]
        return self._errors.get(id) or result_message(id, item.get("output"), ending)

    def _with_exception(self, item: Any) -> Any:
        error = self._errors.get(item["call_id"]) if _is_result(item) else None
        is_text = isinstance(item.get("output"), str)
        return {**item, "output": error["content"]} if error and is_text else item


def _as_shown(sent: Any, telling: Any, dosed: Any) -> Any:
    """Put the SDK's own sentence back in place of an exception's text, and keep the advice."""
    if telling is sent:
        return dosed
    return {**sent, "output": sent["output"] + dosed["output"].removeprefix(telling["output"])}


async def _guard(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    config = data.context.run_config
    hooks = getattr(config and config.call_model_input_filter, "__self__", None)
    if isinstance(hooks, _Hooks) and (warning := await hooks.check(data)):
        return ToolGuardrailFunctionOutput.reject_content(warning)
    return ToolGuardrailFunctionOutput.allow()


_GUARDRAIL = ToolInputGuardrail[Any](_guard, name="memdose")


def _add_guardrail(agent: Agent[Any]) -> None:
    """Only a tool or a server can have a guardrail. In a run without `options`, it does nothing."""
    tools: list[Any] = [tool for tool in agent.tools if isinstance(tool, FunctionTool)]
    for holder in tools + agent.mcp_servers:
        theirs = getattr(holder, "tool_input_guardrails", None) or []
        if _GUARDRAIL not in theirs:
            holder.tool_input_guardrails = [*theirs, _GUARDRAIL]


def _ends_the_run(agent: Agent[Any], tool: str) -> bool:
    """Then the user may get the tool's result, and the model would never see a warning."""
    behavior = agent.tool_use_behavior
    if isinstance(behavior, dict):
        return tool in behavior["stop_at_tool_names"]
    return behavior != "run_llm_again"


def _is_result(item: Any) -> bool:
    return str(item.get("type")).endswith("_output") and bool(item.get("call_id"))


def _held_by_server(items: list[Any]) -> bool:
    """Then a tool's output comes without the call that it answers."""
    calls = {item.get("call_id") for item in items if not _is_result(item)}
    return any(_is_result(item) and item["call_id"] not in calls for item in items)
