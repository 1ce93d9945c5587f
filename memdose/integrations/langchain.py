"""Middleware for LangChain's `create_agent`, and so for the LangGraph graph that it builds."""

import asyncio
import threading
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from memdose.integrations.adapter import Adapter, LiveRun, PackSource, Recent, Settings
from memdose.integrations.live_run import Ending, Message, error_message, result_message
from memdose.integrations.recording import as_logged
from memdose_dosing.errors import missing_extra

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools.tool_node import ToolCallRequest
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
    from langgraph.errors import GraphBubbleUp
except ImportError as error:
    raise ImportError(missing_extra("langchain", "This adapter")) from error

__all__ = ["Memdose"]

_NOT_RECORDED = "a step was not recorded"


class Memdose(AgentMiddleware[Any, Any, Any]):
    """Doses each model call, checks each tool call and reply, and records each step.

    A run's id is its `thread_id`, or else the id of its first message.

    Args:
        pack: A pack, or the path of one to follow. With None, runs are only recorded.
        settings: See `Settings`.
    """

    def __init__(self, pack: PackSource = None, **settings: Unpack[Settings]) -> None:
        self._adapter = Adapter("langchain", pack, **settings)
        self._runs: Recent[LiveRun] = Recent()
        """By `_key` of their latest response, which a summary keeps and no other run shares."""
        self._starting = threading.Lock()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Any:
        """Ask the model with the dose, and once more if a check holds its reply."""
        if not (run := self._run(request.state, request.runtime)):
            return handler(request)
        response = self._ask(run, request, handler)
        if not (held := self._held_reply(run, response)):
            return response
        again = self._ask(run, _continued(request, held), handler)
        return replace(again, result=[*held, *again.result])

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        """As `wrap_model_call`."""
        if not (run := await asyncio.to_thread(self._run, request.state, request.runtime)):
            return await handler(request)
        response = await self._ask_async(run, request, handler)
        if not (held := await asyncio.to_thread(self._held_reply, run, response)):
            return response
        again = await self._ask_async(run, _continued(request, held), handler)
        return replace(again, result=[*held, *again.result])

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        """Run a call unless a check holds it, and record how it ended."""
        if not (run := self._run(request.state, request.runtime)):
            return handler(request)
        try:
            result = _held_call(run, request) or handler(request)
        except BaseException as error:
            self._add_result(run, request, error)
            raise
        self._add_result(run, request, result)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        """As `wrap_tool_call`."""
        if not (run := await asyncio.to_thread(self._run, request.state, request.runtime)):
            return await handler(request)
        try:
            result = await asyncio.to_thread(_held_call, run, request) or await handler(request)
        except BaseException as error:
            self._add_result(run, request, error)  # a cancelled task cannot wait for a thread
            raise
        await asyncio.to_thread(self._add_result, run, request, result)
        return result

    def after_agent(self, state: Any, runtime: Any) -> None:
        """Record what is left, and forget the run."""
        if run := self._run(state, runtime):
            run.finish()
            self._runs.pop(_key(state["messages"], runtime))

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        """As `after_agent`."""
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _run(self, state: Any, runtime: Any) -> LiveRun | None:
        """Find or start the run that a state belongs to, and add the state's new messages."""
        with self._adapter.shield("a step went through without memdose"):
            messages = state["messages"]
            key = _key(messages, runtime)
            with self._starting:  # parallel calls that were resumed all come here at once
                if not (run := self._runs.get(key)):
                    id = _thread_id(runtime) or (messages and messages[0].id) or uuid.uuid4()
                    opening = list(map(_message, messages))
                    run = self._adapter.start(id, opening, subagent=_runs_in_a_tool(runtime))
                    if key and run.history.waiting:
                        self._runs.put(key, run)
                    return run
            run.add_input(list(map(_message, messages[_last_response(messages) + 1 :])))
            return run
        return None

    def _ask(
        self, run: LiveRun, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Any:
        try:
            response = handler(self._dosed(run, request))
        except Exception:
            run.finish()
            raise
        self._add_response(run, request, response)
        return response

    async def _ask_async(
        self,
        run: LiveRun,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[Any]],
    ) -> Any:
        try:
            response = await handler(await asyncio.to_thread(self._dosed, run, request))
        except Exception:
            await asyncio.to_thread(run.finish)
            raise
        await asyncio.to_thread(self._add_response, run, request, response)
        return response

    def _dosed(self, run: LiveRun, request: ModelRequest[Any]) -> ModelRequest[Any]:
        system = request.system_message
        names = (getattr(request.model, name, None) for name in ("model_name", "model", "model_id"))
        given = {"system": system and system.content, "messages": request.messages}
        dosed = run.dosed(
            given | {"tools": request.tools},
            next((name for name in names if isinstance(name, str)), None),
            # Other clients of Claude have their own way to mark what is cached.
            mark_cache=type(request.model).__name__ == "ChatAnthropic",
        )
        system = system and system.model_copy(update={"content": dosed["system"]})
        return request.override(messages=dosed["messages"], system_message=system)

    def _add_response(
        self, run: LiveRun, request: ModelRequest[Any], response: ModelResponse[Any]
    ) -> None:
        with self._adapter.shield(_NOT_RECORDED):
            said = [message for message in response.result if isinstance(message, AIMessage)]
            tokens = sum(m.usage_metadata["total_tokens"] for m in said if m.usage_metadata)
            run.add_response(list(map(_message, response.result)), tokens)
            self._runs.pop(_key(request.state["messages"], request.runtime))
            if key := _key(said, request.runtime):
                self._runs.put(key, run)

    def _held_reply(self, run: LiveRun, response: ModelResponse[Any]) -> list[BaseMessage]:
        """If a check holds the response as a final reply, return it with the warning after it."""
        is_final = response.structured_response is not None or not any(
            isinstance(message, AIMessage) and (message.tool_calls or message.invalid_tool_calls)
            for message in response.result
        )
        if not (is_final and (warning := run.check_reply())):
            return []
        run.add_input([{"role": "user", "content": warning}])
        return [*response.result, HumanMessage(warning)]

    def _add_result(self, run: LiveRun, request: ToolCallRequest, result: Any) -> None:
        id = request.tool_call["id"] or ""
        with self._adapter.shield(_NOT_RECORDED):
            if isinstance(result, GraphBubbleUp):  # the call waits for a person, and goes on later
                return
            if isinstance(result, Exception):
                run.add_result(error_message(id, result), raised=True)
            elif isinstance(result, BaseException):
                run.add_result(result_message(id, "", "cancelled"))
            else:
                for message in _results_in(result):
                    run.add_result(_message(message))


def _held_call(run: LiveRun, request: ToolCallRequest) -> ToolMessage | None:
    call = request.tool_call
    if request.tool and request.tool.return_direct:  # the user would get the warning, not the model
        return None
    if warning := run.check_call(call["id"] or "", call["name"], call["args"]):
        return ToolMessage(warning, tool_call_id=call["id"], name=call["name"], status="error")
    return None


def _continued(request: ModelRequest[Any], messages: list[Any]) -> ModelRequest[Any]:
    state: Any = {**request.state, "messages": [*request.state["messages"], *messages]}
    return request.override(messages=[*request.messages, *messages], state=state)


def _results_in(result: Any) -> list[ToolMessage]:
    """A tool returns a message, a `Command` that adds one, or a list of those."""
    if isinstance(result, list):
        return [message for item in result for message in _results_in(item)]
    if isinstance(update := getattr(result, "update", None), dict):
        return _results_in(update.get("messages"))
    return [result] if isinstance(result, ToolMessage) else []


def _message(message: BaseMessage) -> Message:
    if isinstance(message, ToolMessage):
        ending: Ending = "error" if message.status == "error" else "returned"
        return result_message(message.tool_call_id, message.content, ending)
    plain: Message = as_logged(message)
    is_summary = message.additional_kwargs.get("lc_source") == "summarization"
    return plain | {"harness": True} if is_summary else plain


def _last_response(messages: Sequence[BaseMessage]) -> int:
    """Return the position of the model's last message, or -1."""
    positions = reversed(range(len(messages)))
    return next((at for at in positions if isinstance(messages[at], AIMessage)), -1)


def _key(messages: Sequence[BaseMessage], runtime: Any) -> tuple[str | None, str] | None:
    at = _last_response(messages)
    id = messages[at].id if at >= 0 else None
    return (_thread_id(runtime), id) if id else None


def _thread_id(runtime: Any) -> str | None:
    return getattr(getattr(runtime, "execution_info", None), "thread_id", None)


def _runs_in_a_tool(runtime: Any) -> bool:
    """Then the agent is a sub-agent, and a model wrote its prompt."""
    namespace = getattr(getattr(runtime, "execution_info", None), "checkpoint_ns", "")
    *outer, _own = namespace.split("|")
    return any(node.startswith("tools:") for node in outer)
