"""A provider's response as a reply and a meter reading."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from distill.gateway.records import Metered, Reply, ToolCall
from distill.usage import Usage

# Some chat templates open the tag in the prompt, so that the reply holds only its end.
_THINKING = re.compile(
    r"\A\s*<think>.*?(?:</think>|\Z)\s*|\A.*?</think>(?=[ \t]*(?:\r?\n|```|\Z))\s*", re.DOTALL
)


def clean_copy(value: Any, without: frozenset[str] = frozenset()) -> Any:
    """A deep copy, since litellm edits what it is given, with lone surrogates replaced."""
    if isinstance(value, Mapping):
        return {k: clean_copy(v, without) for k, v in value.items() if k not in without}
    if isinstance(value, list | tuple):
        return [clean_copy(item, without) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def reply_in(response: Mapping[str, Any], stop: Sequence[str]) -> Reply | None:
    """From litellm's form of a response. The bill fills in the usage."""
    choice: Mapping[str, Any] = next(iter(response.get("choices") or ()), {})
    given = clean_copy(choice.get("message"))
    if given is None or not isinstance(given.get("content") or "", str):
        return None
    text = _THINKING.sub("", given.get("content") or "")
    finish_reason = choice.get("finish_reason") or "stop"
    if given.get("refusal") or given.get("provider_specific_fields", {}).get("refusal"):
        finish_reason = "content_filter"
    for marker in stop:  # for the models that refuse or ignore the parameter
        if marker in text:
            text, finish_reason = text.partition(marker)[0], "stop"
    calls = [call for call in given.get("tool_calls", ()) if "function" in call]
    read = tuple(map(_tool_call, calls))
    message = {"role": "assistant", "content": text} | _thinking(given)
    if calls:
        message["tool_calls"] = list(map(_replayable, calls, read))
    return Reply(text, finish_reason, Usage(), read, message)


def _tool_call(call: Mapping[str, Any]) -> ToolCall:
    raw = call["function"].get("arguments") or "{}"
    try:
        arguments = json.loads(raw)
    except (ValueError, RecursionError):
        arguments = None
    name = call["function"].get("name") or ""
    return ToolCall(call["id"], name, arguments if isinstance(arguments, dict) else None, raw)


def _replayable(call: Mapping[str, Any], read: ToolCall) -> dict[str, Any]:
    """Servers refuse a history with broken arguments. Gemini's signature rides on the call."""
    function = {"name": read.name, "arguments": "{}" if read.arguments is None else read.raw}
    signed = {k: call[k] for k in ("provider_specific_fields", "extra_content") if call.get(k)}
    return {"id": read.id, "type": "function", "function": function} | signed


def _thinking(message: Mapping[str, Any]) -> dict[str, Any]:
    """Claude's blocks, OpenAI's items, OpenRouter's details and Gemini's signatures."""
    own = message.get("provider_specific_fields", {})
    kept = {
        "thinking_blocks": message.get("thinking_blocks"),
        "reasoning_items": message.get("reasoning_items"),
        "reasoning_details": message.get("reasoning_details") or own.get("reasoning_details"),
    }
    if message.get("tool_calls") and not any(kept.values()):  # DeepSeek wants the plain text
        kept["reasoning_content"] = message.get("reasoning_content")
    if own.get("thought_signatures") and not message.get("tool_calls"):
        kept["provider_specific_fields"] = {"thought_signatures": own["thought_signatures"]}
    return {name: value for name, value in kept.items() if value}


def meter_in(body: Any, listed_cost: Any = None) -> Metered:
    """From a response in OpenAI's form, or the body of one that litellm could not read."""
    usage = _part(body, "usage")
    details = _part(usage, "prompt_tokens_details")
    cached = _count(details, "cached_tokens") or _count(usage, "cache_read_input_tokens")
    stored = _count(details, "cache_write_tokens") or _count(usage, "cache_creation_input_tokens")
    given = _count(usage, "prompt_tokens")
    if not given and (uncached := _count(usage, "input_tokens")):  # Anthropic's own form
        given = uncached + cached + stored
    cost = _dollars(usage.get("cost"))
    if cost is not None and usage.get("is_byok"):  # OpenRouter's fee, then the maker's bill
        cost += _dollars(_part(usage, "cost_details").get("upstream_inference_cost")) or 0.0
    return Metered(
        input=given,
        output=_count(usage, "completion_tokens") or _count(usage, "output_tokens"),
        cached=cached,
        stored=stored,
        reported_cost=cost,
        listed_cost=_dollars(listed_cost) or None,  # it also gives zero where it does not know
    )


def _part(whole: Any, name: str) -> Mapping[str, Any]:
    part = whole.get(name) if isinstance(whole, Mapping) else None
    return part if isinstance(part, Mapping) else {}


def _count(usage: Mapping[str, Any], name: str) -> int:
    value = usage.get(name)
    return max(0, value) if isinstance(value, int) else 0


def _dollars(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None
