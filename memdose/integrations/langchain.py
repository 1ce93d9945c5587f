"""Middleware for LangChain's `create_agent`, and so for the LangGraph graph that it builds."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from memdose.integrations.adapter import Adapter, PackSource, Settings
from memdose_dosing.errors import missing_extra

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest
except ImportError as error:
    raise ImportError(missing_extra("langchain", "This adapter")) from error

__all__ = ["Memdose"]


class Memdose(AgentMiddleware[Any, Any, Any]):
    """Doses each model call, and records each finished run.

    A run's id is its `thread_id`, or else the id of its first message.
    """

    def __init__(self, pack: PackSource = None, **settings: Unpack[Settings]) -> None:
        self._adapter = Adapter("langchain", pack, **settings)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Any:
        return handler(self._dosed(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        return await handler(await asyncio.to_thread(self._dosed, request))

    def after_agent(self, state: Any, runtime: Any) -> None:
        run_id = _run_id(state, runtime)
        self._adapter.record(
            run_id, run_id, lambda: state["messages"], subagent=_runs_in_a_tool(runtime)
        )

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _dosed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        system = request.system_message
        names = (getattr(request.model, name, None) for name in ("model_name", "model", "model_id"))
        dosed = self._adapter.dosed(
            _run_id(request.state, request.runtime),
            {
                "system": system and system.content,
                "messages": request.messages,
                "tools": request.tools,
            },
            next((name for name in names if isinstance(name, str)), None),
            # Other clients of Claude have their own way to mark what is cached.
            mark_cache=type(request.model).__name__ == "ChatAnthropic",
        )
        system = system and system.model_copy(update={"content": dosed["system"]})
        return request.override(messages=dosed["messages"], system_message=system)


def _run_id(state: Any, runtime: Any) -> str | None:
    thread = getattr(getattr(runtime, "execution_info", None), "thread_id", None)
    return thread or next((message.id for message in state.get("messages", ())), None)


def _runs_in_a_tool(runtime: Any) -> bool:
    """Then the agent is a sub-agent, and a model wrote its prompt."""
    namespace = getattr(getattr(runtime, "execution_info", None), "checkpoint_ns", "")
    return any(node.startswith("tools:") for node in namespace.split("|"))
