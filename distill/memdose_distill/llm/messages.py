"""Requests and replies, and how a provider's response is parsed into a reply."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from memdose_distill.llm.errors import BadReply
from memdose_distill.records import Usage

Messages = Sequence[Mapping[str, Any]]
"""A chat history in OpenAI's format, whatever the provider."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    messages: Messages
    max_tokens: int
    """The limit on the reply, thinking included."""
    spare_tokens: int = 0
    """How much of that limit may be given up to fit the provider's limits or the budget."""
    temperature: float | None = None
    stop: Sequence[str] = ()
    schema: Mapping[str, Any] | None = None
    seed: int | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    is_probe: bool = False
    """A probe only tests the provider, so any reply will do, even one that is cut off."""

    def prompt_text(self) -> str:
        """Everything that a provider counts as input, for estimating tokens."""
        return json.dumps([self.messages, self.schema or "", *self.tools], ensure_ascii=False)

    def limited_to(self, max_tokens: int) -> Self:
        """Lower the reply limit towards `max_tokens`, as far as the spare tokens allow."""
        cut = min(max(0, self.max_tokens - max_tokens), self.spare_tokens)
        return replace(self, max_tokens=self.max_tokens - cut, spare_tokens=self.spare_tokens - cut)

    def halved(self) -> Self:
        return self.limited_to(self.max_tokens // 2)


@dataclass(frozen=True, slots=True)
class ReplyToolCall:
    """A tool call that the model asks for."""

    id: str
    name: str
    arguments: dict[str, Any] | None
    """`None` if the model wrote anything but a JSON object."""
    raw: str
    """The arguments as the model wrote them."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply. Libraries store it under these field names, so they must not change."""

    text: str
    """The answer alone, without any thinking."""
    finish_reason: str
    """`stop`, `tool_calls`, `content_filter`, or `length` if it was cut off."""
    usage: Usage
    """Includes every billed attempt that came before this reply."""
    tool_calls: tuple[ReplyToolCall, ...] = ()
    message: dict[str, Any] = field(default_factory=dict)
    """The assistant's message for the history, with everything that the provider wants back."""
    limit: int = 0
    """The most tokens that the reply was allowed."""

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.tool_calls)

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason == "length"

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """The inverse of `asdict`. Early libraries hold only the text and the usage."""
        return cls(
            saved["text"],
            saved.get("finish_reason", "stop"),
            Usage(**saved["usage"]),
            tuple(ReplyToolCall(**call) for call in saved.get("tool_calls", ())),
            saved.get("message") or {"role": "assistant", "content": saved["text"]},
            saved.get("limit", 0),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportedUsage:
    """What a provider says that one request used. A count is 0 if the provider gave none."""

    input: int = 0
    output: int = 0
    cache_reads: int = 0
    cache_writes: int = 0
    provider_cost: float | None = None
    litellm_cost: float | None = None
    """litellm knows service tiers, regions, and the model behind an Azure deployment."""


def clean_copy(value: Any, without: Collection[str] = ()) -> Any:
    """Copy JSON data deeply, replacing lone surrogates and leaving out the keys in `without`."""
    if isinstance(value, Mapping):
        return {k: clean_copy(v, without) for k, v in value.items() if k not in without}
    if isinstance(value, list | tuple):
        return [clean_copy(item, without) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


# Some chat templates open the tag in the prompt, so that the reply holds only the closing tag.
_LEADING_THINKING = re.compile(
    r"\A\s*<think>.*?(?:</think>|\Z)\s*|\A.*?</think>(?=[ \t]*(?:\r?\n|```|\Z))\s*", re.DOTALL
)


def parse_reply(response: Mapping[str, Any], stop: Sequence[str]) -> Reply | None:
    """Read the reply in a litellm response, with no usage yet. `None` if it has no message."""
    choice: Mapping[str, Any] = next(iter(response.get("choices") or ()), {})
    received = clean_copy(choice.get("message"))
    if received is None or not isinstance(received.get("content") or "", str):
        return None
    text = _LEADING_THINKING.sub("", received.get("content") or "")
    finish_reason = choice.get("finish_reason") or "stop"
    if received.get("refusal") or received.get("provider_specific_fields", {}).get("refusal"):
        finish_reason = "content_filter"
    for marker in stop:  # Some models refuse or ignore the `stop` parameter.
        if marker in text:
            text, finish_reason = text.partition(marker)[0], "stop"
    raw_calls = [call for call in received.get("tool_calls", ()) if "function" in call]
    calls = tuple(map(_parse_tool_call, raw_calls))
    message = {"role": "assistant", "content": text} | _thinking_for_history(received)
    if calls:
        message["tool_calls"] = list(map(_tool_call_for_history, raw_calls, calls))
    return Reply(text, finish_reason, Usage(), calls, message)


def _parse_tool_call(call: Mapping[str, Any]) -> ReplyToolCall:
    raw = call["function"].get("arguments") or "{}"
    try:
        arguments = json.loads(raw)
    except (ValueError, RecursionError):
        arguments = None
    name = call["function"].get("name") or ""
    return ReplyToolCall(call["id"], name, arguments if isinstance(arguments, dict) else None, raw)


def _tool_call_for_history(raw: Mapping[str, Any], call: ReplyToolCall) -> dict[str, Any]:
    """Replace broken arguments, which servers refuse in a history, and keep Gemini's signature."""
    function = {"name": call.name, "arguments": "{}" if call.arguments is None else call.raw}
    signature = {k: raw[k] for k in ("provider_specific_fields", "extra_content") if raw.get(k)}
    return {"id": call.id, "type": "function", "function": function} | signature


def _thinking_for_history(message: Mapping[str, Any]) -> dict[str, Any]:
    """Keep Claude's blocks, OpenAI's items, OpenRouter's details and Gemini's signatures."""
    specific = message.get("provider_specific_fields", {})
    kept = {
        "thinking_blocks": message.get("thinking_blocks"),
        "reasoning_items": message.get("reasoning_items"),
        "reasoning_details": message.get("reasoning_details") or specific.get("reasoning_details"),
    }
    if message.get("tool_calls") and not any(kept.values()):  # DeepSeek wants the plain text.
        kept["reasoning_content"] = message.get("reasoning_content")
    if specific.get("thought_signatures") and not message.get("tool_calls"):
        kept["provider_specific_fields"] = {"thought_signatures": specific["thought_signatures"]}
    return {name: value for name, value in kept.items() if value}


def parse_usage(body: Any, litellm_cost: Any = None) -> ReportedUsage:
    """Read the usage in a litellm response, or in a raw body that litellm could not parse."""
    usage = _mapping(body, "usage")
    details = _mapping(usage, "prompt_tokens_details")
    reads = _count(details, "cached_tokens") or _count(usage, "cache_read_input_tokens")
    writes = _count(details, "cache_write_tokens") or _count(usage, "cache_creation_input_tokens")
    input = _count(usage, "prompt_tokens")
    if not input and (uncached := _count(usage, "input_tokens")):  # Anthropic's own format
        input = uncached + reads + writes
    cost = _dollars(usage.get("cost"))
    if cost is not None and usage.get("is_byok"):
        # With the user's own upstream key, OpenRouter's `cost` is only its fee.
        cost += _dollars(_mapping(usage, "cost_details").get("upstream_inference_cost")) or 0.0
    return ReportedUsage(
        input=input,
        output=_count(usage, "completion_tokens") or _count(usage, "output_tokens"),
        cache_reads=reads,
        cache_writes=writes,
        provider_cost=cost,
        litellm_cost=_dollars(litellm_cost) or None,  # litellm gives zero for an unknown cost.
    )


def _mapping(parent: Any, name: str) -> Mapping[str, Any]:
    value = parent.get(name) if isinstance(parent, Mapping) else None
    return value if isinstance(value, Mapping) else {}


def _count(usage: Mapping[str, Any], name: str) -> int:
    value = usage.get(name)
    return max(0, value) if isinstance(value, int) else 0


def _dollars(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None


_THINKING_TAG = "(?:think|thinking|thought|reasoning|analysis|scratchpad)"
_TAG_OR_JSON_START = re.compile(
    rf"(?P<thinking_starts><{_THINKING_TAG}>|\[THINK\]|<\|channel\|>analysis)"
    rf"|(?P<thinking_ends></{_THINKING_TAG}>|\[/THINK\]|<\|channel\|>final)"
    r"|\{\s*[\"}]|\[\s*\{",
    re.IGNORECASE,
)
_EMPTY_LIST = re.compile(r"(?:.*</\w+>)?\s*(?:```\w*)?\s*\[\s*\]\s*(?:```)?\s*", re.DOTALL)
_RETRACTION = re.compile(
    r"(?:^|[.!?]\s)\W*(?:(?:no|but|oh)\W+wait|wait[,.!:]|actually|hmm|on (?:second|reflection)"
    r"|scratch that|(?:no\W+)?that(?:'s| is| was) (?:wrong|backwards|not right|(?:only )?a draft)"
    r"|let me (?:re|try|fix|correct))",
    re.IGNORECASE | re.MULTILINE,
)


def extract_json(text: str, fields: Collection[str] = ()) -> Any:
    """Find a model's final JSON answer: the last object, or list of objects, after all thinking.

    Earlier JSON is a draft. A broken answer is never repaired, and never replaced by a draft.

    Args:
        text: The reply.
        fields: If given, an object counts as an answer only if it has one of these keys.

    Raises:
        BadReply: There is no complete answer, or the model takes its answer back.
    """
    if _EMPTY_LIST.fullmatch(text):
        return []
    answer, answer_end, position = None, 0, 0
    is_thinking = saw_broken_json = False
    while found := _TAG_OR_JSON_START.search(text, position):
        position = found.end()
        if found.lastgroup:
            is_thinking = found.lastgroup == "thinking_starts"
            if not is_thinking:
                answer, saw_broken_json = None, False
            continue
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, found.start())
        except (ValueError, RecursionError):
            if found[0].startswith("[") or text.startswith(tuple(fields) or "", position):
                answer, saw_broken_json = None, True
            continue
        # Complete JSON that follows a broken opening may be only an inner part of it.
        if isinstance(value, dict):
            is_answer = bool(value.keys() & fields) if fields else not saw_broken_json
        else:
            is_answer = not saw_broken_json and not isinstance(answer, dict)
        if is_answer:
            answer, answer_end = value, position
    if is_thinking:
        raise BadReply("the reply ends while the model is still thinking")
    if answer is None and saw_broken_json:
        raise BadReply("the reply's JSON is broken or unfinished")
    if answer is None:
        wanted = f" with '{next(iter(fields))}'" if fields else ""
        raise BadReply(f"the reply holds no JSON{wanted}")
    if _RETRACTION.search(text[answer_end:]):
        raise BadReply("the reply withdraws its answer, and gives no other")
    return answer
