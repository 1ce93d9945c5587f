"""A capability for pydantic-ai's agents."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Unpack

from memdose.integrations.adapter import Adapter, PackSource, Settings
from memdose_dosing.errors import missing_extra

try:
    from pydantic_ai import AgentRunResult, RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import InstructionPart, ModelMessage
    from pydantic_ai.models import ModelRequestContext
except ImportError as error:
    raise ImportError(missing_extra("pydantic-ai", "This adapter")) from error

__all__ = ["Memdose"]

_in_a_tool = ContextVar("memdose_in_a_tool", default=False)
"""An agent that runs inside another's tool is a sub-agent, and a model wrote its prompt."""


class Memdose(AbstractCapability[Any]):
    """Doses each model call, and records each run under its `conversation_id`."""

    def __init__(self, pack: PackSource = None, **settings: Unpack[Settings]) -> None:
        self._adapter = Adapter("pydantic-ai", pack, **settings)
        self._histories: dict[str | None, list[ModelMessage]] = {}

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Here the serving model is known, and a change does not enter the agent's history."""
        self._histories[ctx.run_id] = ctx.messages  # a run that raises hands over none
        parameters = request_context.model_request_parameters
        parts = parameters.instruction_parts or []
        system = "\n\n".join(part.content for part in parts)
        dosed = await asyncio.to_thread(
            self._adapter.dosed,
            ctx.conversation_id,
            {
                "system": system,
                "messages": request_context.messages,
                "tools": [*parameters.function_tools, *parameters.output_tools],
            },
            request_context.model.model_name,
        )
        if core := dosed["system"].removeprefix(system).strip():
            # Pydantic AI puts Anthropic's cache mark where the static parts, which come first, end.
            parts = sorted([*parts, InstructionPart(core)], key=lambda part: part.dynamic)
            parameters = replace(parameters, instruction_parts=parts)
        return replace(
            request_context, messages=dosed["messages"], model_request_parameters=parameters
        )

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, args: Any, handler: Callable[[Any], Awaitable[Any]], **_: Any
    ) -> Any:
        token = _in_a_tool.set(True)
        try:
            return await handler(args)
        finally:
            _in_a_tool.reset(token)

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        self._histories.pop(ctx.run_id, None)
        await self._record(ctx, result.all_messages())
        return result

    async def on_run_error(
        self, ctx: RunContext[Any], *, error: BaseException
    ) -> AgentRunResult[Any]:
        """A run that used up its retries has the most to teach."""
        history = self._histories.pop(ctx.run_id, None)
        if history and isinstance(error, Exception):  # and not a cancellation
            await self._record(ctx, history)
        raise error

    async def _record(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> None:
        id = ctx.conversation_id
        await asyncio.to_thread(
            self._adapter.record, id, id, lambda: messages, subagent=_in_a_tool.get()
        )
