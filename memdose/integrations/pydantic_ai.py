"""A capability for Pydantic AI's agents."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from memdose.integrations.adapter import Adapter, LiveRun, PackSource, Recent, Settings
from memdose.integrations.live_run import Ending, Message, error_message, result_message
from memdose_dosing.errors import missing_extra

try:
    from pydantic_ai import (
        AgentRunResult,
        ApprovalRequired,
        CallDeferred,
        CallToolsNode,
        DeferredToolRequests,
        ModelRequestNode,
        ModelRetry,
        RunContext,
        ToolFailed,
    )
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        BaseToolCallPart,
        BaseToolReturnPart,
        InstructionPart,
        ModelMessage,
        ModelRequest,
        ModelResponse,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_graph import End
except ImportError as error:
    raise ImportError(missing_extra("pydantic-ai", "This adapter")) from error

__all__ = ["Memdose"]

_NOT_RECORDED = "a step was not recorded"
_ENDINGS: dict[str, Ending] = {
    "failed": "error",
    "retried": "error",
    "denied": "rejected",
    "interrupted": "cancelled",
    "skipped": "cancelled",
}

_caller: ContextVar[object] = ContextVar("memdose_caller", default=None)
"""The conversation in whose tool the code runs. An agent that is started there is a sub-agent."""


@dataclass
class _Run:
    live: LiveRun
    response: ModelResponse | None
    """The latest response that `live` has."""
    ended: dict[str, Any] = field(default_factory=dict)
    """What each call of that response returned or raised. If the run raises, its history may lack
    them. Otherwise the history is used, since other capabilities may change a result."""


class Memdose(AbstractCapability[Any]):
    """Doses each model call, checks each tool call and reply, and records each step.

    A run's id is its `conversation_id`.

    Args:
        pack: A pack, or the path of one to follow. With None, runs are only recorded.
        settings: See `Settings`.
    """

    def __init__(self, pack: PackSource = None, **settings: Unpack[Settings]) -> None:
        self._adapter = Adapter("pydantic-ai", pack, **settings)
        self._runs: Recent[_Run] = Recent()

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Record a request before anything has trimmed it, and a response before its calls."""
        if isinstance(node, ModelRequestNode):
            await asyncio.to_thread(self._follow, ctx, [*ctx.messages, node.request])
        elif isinstance(node, CallToolsNode):
            await asyncio.to_thread(self._follow, ctx, ctx.messages)
        return node

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Add the dose. Here the model is known, and a change does not enter the history."""
        return await asyncio.to_thread(self._dosed, ctx, request_context)

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, **_: Any
    ) -> Any:
        """Hold a call that breaks a check. Unlike `ModelRetry`, this uses up no retry."""
        if run := self._runs.get(ctx.run_id):
            given = (call.tool_call_id, call.tool_name, call.args)
            if warning := await asyncio.to_thread(run.live.check_call, *given):
                raise ToolFailed(warning)
        return args

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        args: Any,
        handler: Callable[[Any], Awaitable[Any]],
        **_: Any,
    ) -> Any:
        """Note how a call ended, and mark the agents that it starts as sub-agents."""
        run = self._runs.get(ctx.run_id)
        ended = run.ended if run else {}
        token = _caller.set(_caller.get() or ctx.conversation_id)
        try:
            result = ended[call.tool_call_id] = await handler(args)
        except (CallDeferred, ApprovalRequired):
            raise
        except Exception as error:
            ended[call.tool_call_id] = error
            raise
        finally:
            _caller.reset(token)
        return result

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        """Note arguments that were refused, since the last of too many ends the run."""
        if run := self._runs.get(ctx.run_id):
            run.ended[call.tool_call_id] = error
        raise error

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """Hold a final reply that breaks a check, and ask the model again."""
        is_final = isinstance(node, CallToolsNode) and isinstance(result, End)
        if is_final and not isinstance(result.data.output, DeferredToolRequests):
            run = await asyncio.to_thread(self._follow, ctx, ctx.messages)
            if run and (warning := await asyncio.to_thread(run.live.check_reply)):
                return ModelRequestNode[Any, Any](ModelRequest([UserPromptPart(warning)]))
        return result

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        """Record what is left. Calls that wait for approval are recorded when the run goes on."""
        run = await asyncio.to_thread(self._follow, ctx, result.all_messages())
        self._runs.pop(ctx.run_id)
        if run and not isinstance(result.output, DeferredToolRequests):
            await asyncio.to_thread(run.live.finish)
        return result

    async def on_run_error(
        self, ctx: RunContext[Any], *, error: BaseException
    ) -> AgentRunResult[Any]:
        """Record what is left. A run that used up its retries has the most to teach."""
        if run := self._runs.get(ctx.run_id):  # a cancelled task cannot wait for a thread
            with self._adapter.shield(_NOT_RECORDED):
                for id, ending in run.ended.items():
                    run.live.add_result(_result(id, ending))
            self._follow(ctx, ctx.messages)
            self._runs.pop(ctx.run_id)
            run.live.finish()
        raise error

    def _follow(self, ctx: RunContext[Any], history: Sequence[ModelMessage]) -> _Run | None:
        """Find or start the run, and add what is new at the end of its history."""
        with self._adapter.shield(_NOT_RECORDED):
            response, after = _split_at_last_response(history)
            if not (run := self._runs.get(ctx.run_id)):
                caller = _caller.get()
                id, opening = caller or ctx.conversation_id, _messages(history)
                run = _Run(self._adapter.start(id, opening, subagent=bool(caller)), response)
            elif response:
                if not _is_same(response, run.response):
                    run.response, run.ended = response, {}
                    run.live.add_response(_messages([response]), response.usage.total_tokens)
                run.live.add_input(_messages(after))
            self._runs.put(ctx.run_id, run)
            return run
        return None

    def _dosed(self, ctx: RunContext[Any], request: ModelRequestContext) -> ModelRequestContext:
        if not (run := self._runs.get(ctx.run_id)):
            return request
        with self._adapter.shield(_NOT_RECORDED):
            response, after = _split_at_last_response(ctx.messages)
            if _is_same(response, run.response):  # a user may have added a message meanwhile
                run.live.add_input(_messages(after))
        parameters = request.model_request_parameters
        parts = parameters.instruction_parts or []
        system = "\n\n".join(part.content for part in parts)
        tools = [*parameters.function_tools, *parameters.output_tools]
        given = {"system": system, "messages": request.messages, "tools": tools}
        dosed = run.live.dosed(given, request.model.model_name)
        if core := dosed["system"].removeprefix(system).strip():
            # Pydantic AI puts Anthropic's cache mark where the static parts, which come first, end.
            parts = sorted([*parts, InstructionPart(core)], key=lambda part: part.dynamic)
            parameters = replace(parameters, instruction_parts=parts)
        return replace(request, messages=dosed["messages"], model_request_parameters=parameters)


def _split_at_last_response(
    history: Sequence[ModelMessage],
) -> tuple[ModelResponse | None, Sequence[ModelMessage]]:
    for at in reversed(range(len(history))):
        if isinstance(response := history[at], ModelResponse):
            return response, history[at + 1 :]
    return None, history


def _is_same(response: ModelResponse | None, other: ModelResponse | None) -> bool:
    """The framework and other capabilities copy responses, so identity does not tell."""
    if not (response and other and response.timestamp == other.timestamp):
        return False
    ids, other_ids = ([call.tool_call_id for call in r.tool_calls] for r in (response, other))
    return ids == other_ids  # a clock may be coarse, or frozen


def _messages(history: Iterable[ModelMessage]) -> list[Message]:
    return [message for item in history for part in item.parts for message in _from_part(part)]


def _from_part(part: Any) -> Iterator[Message]:
    if isinstance(part, BaseToolCallPart):
        call = {"type": "tool_call", "id": part.tool_call_id, "name": part.tool_name}
        yield call | {"arguments": part.args or {}}
    elif isinstance(part, BaseToolReturnPart):
        text = part.model_response_str(wrap_if_error=False)
        yield result_message(part.tool_call_id, text, _ENDINGS.get(part.outcome, "returned"))
    elif part.part_kind == "retry-prompt" and part.tool_name:
        yield result_message(part.tool_call_id, part.content, "error")
    elif part.part_kind in ("retry-prompt", "retry-feedback"):
        yield {"role": "user", "content": part.model_response(), "harness": True}
    elif part.part_kind == "user-prompt":
        items = [part.content] if isinstance(part.content, str) else part.content
        yield {"role": "user", "content": "\n".join(filter(None, map(_words, items)))}
    elif part.part_kind in ("system-prompt", "text"):
        role = "assistant" if part.part_kind == "text" else "system"
        yield {"role": role, "content": part.content}


def _words(item: Any) -> str:
    """Return a prompt item's text. A picture or a file is only named by its kind."""
    if isinstance(text := getattr(item, "content", item), str):
        return text
    if (kind := getattr(item, "kind", "file")) == "cache-point":
        return ""
    return f"[{item.media_type if kind == 'binary' else kind}]"


def _result(id: str, ending: Any) -> Message:
    """Make the result of a call from what it returned or raised."""
    if isinstance(ending, Exception):
        cause = (
            ending.__cause__ if isinstance(ending.__cause__, ModelRetry | ToolFailed) else ending
        )
        if isinstance(cause, ModelRetry | ToolFailed):
            return result_message(id, cause.message, "error")
        return error_message(id, ending)
    value = ending.return_value if isinstance(ending, ToolReturn) else ending
    return result_message(id, ToolReturnPart("", value).model_response_str())
