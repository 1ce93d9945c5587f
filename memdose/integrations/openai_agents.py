"""An input filter and hooks for the OpenAI Agents SDK's `Runner`."""

import asyncio
import inspect
from dataclasses import replace
from typing import Any, Unpack

from memdose.integrations.adapter import Adapter, PackSource, Settings
from memdose_dosing.errors import InputError, missing_extra

try:
    from agents import ModelResponse, RunConfig, RunHooks
    from agents.models import get_default_model
    from agents.run_config import CallModelData, ModelInputData
except ImportError as error:
    raise ImportError(missing_extra("openai-agents", "This adapter")) from error

__all__ = ["Memdose"]


class Memdose:
    """Doses each model call, and records each finished run."""

    def __init__(self, pack: PackSource = None, **settings: Unpack[Settings]) -> None:
        self._adapter = Adapter("openai-agents", pack, **settings)

    def options(
        self,
        run_id: object = None,
        *,
        run_config: RunConfig | None = None,
        hooks: RunHooks[Any] | None = None,
    ) -> dict[str, Any]:
        """Keyword arguments for one call of `Runner.run`, `run_sync` or `run_streamed`.

        `run_id` names the conversation. Your own `run_config` and `hooks` keep working.
        """
        if self._adapter.holdout and run_id is None:
            raise InputError("A holdout needs each conversation's id: give options(run_id=...).")
        config = run_config or RunConfig()
        run = _Run(self._adapter, run_id, config, hooks or RunHooks())
        return {"run_config": replace(config, call_model_input_filter=run.dosed), "hooks": run}


class _Run(RunHooks[Any]):
    def __init__(
        self, adapter: Adapter, run_id: object, config: RunConfig, theirs: RunHooks[Any]
    ) -> None:
        self._adapter, self._id, self._config, self._theirs = adapter, run_id, config, theirs
        self._key = object() if run_id is None else run_id
        self._sent: list[Any] = []
        self._history: list[Any] = []
        for name in dir(theirs):
            if name.startswith("on_") and name not in vars(_Run):
                setattr(self, name, getattr(theirs, name))

    async def dosed(self, call: CallModelData[Any]) -> ModelInputData:
        given: Any = call.model_data
        if their_filter := self._config.call_model_input_filter:
            given = their_filter(call)
            given = await given if inspect.isawaitable(given) else given
        held = self._history if _held_by_server(given.input) else []
        # The SDK takes an item that we dosed for one that was not sent, and offers it again.
        self._sent = [*held, *(item for item in given.input if item not in held)]
        agent = call.agent
        # The names of these tools are not known until the SDK has asked for them.
        tools = None if agent.mcp_servers or agent.handoffs else agent.tools
        request = {"instructions": given.instructions, "input": self._sent, "tools": tools}
        model = self._config.model or agent.model or get_default_model()
        name = model if isinstance(model, str) else getattr(model, "model", None)
        dosed = await asyncio.to_thread(self._adapter.dosed, self._key, request, name)
        return ModelInputData(dosed["input"][len(held) :], dosed["instructions"])

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        self._history = [*self._sent, *response.to_input_items()]
        await self._theirs.on_llm_end(context, agent, response)

    async def on_agent_end(self, context: Any, agent: Any, output: Any) -> None:
        await asyncio.to_thread(
            self._adapter.record,
            self._key,
            self._id,
            lambda: self._history,
            agent=agent.name,
            tokens=context.usage.total_tokens or None,
        )
        await self._theirs.on_agent_end(context, agent, output)


def _held_by_server(items: list[Any]) -> bool:
    """Then a tool's output comes without the call that it answers."""
    ids = [(str(item.get("type")).endswith("_output"), item.get("call_id")) for item in items]
    return any(output and id and (False, id) not in ids for output, id in ids)
