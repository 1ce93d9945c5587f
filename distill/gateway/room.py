"""How many tokens a reply may take: its answer, and the thinking that counts against it too."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

from distill.gateway.catalogue import Listing, load_litellm
from distill.gateway.faults import Fault
from distill.gateway.records import Request
from distill.gateway.settings import ModelSettings

THINKING_TOKENS = 16_000
_SMALLEST_THINKING = 1024
"""Claude refuses a budget below this."""
_CHARACTERS_A_TOKEN = 3

_ABOUT_THE_LIMIT = re.compile(r"max(imum)?[ _]?(\w+_|output)?tokens", re.IGNORECASE)
_ABOUT_THE_REPLY = re.compile(r"completion|output|max_\w*tokens|TPM")
_STATED_TOTAL = re.compile(r"(?:maximum context length is|\(TPM\): Limit) (\d+)")


class Room:
    """Learns the provider's limits from its refusals, which cost nothing."""

    def __init__(self, settings: ModelSettings, listing: Listing, window: int | None) -> None:
        self._chosen, self._window = settings.reply_tokens, window
        self._longest: int | None = listing.row.get("max_output_tokens")
        self._asked = _thinking_budget(settings, listing)
        usual = 0 if settings.is_local or listing.never_thinks else THINKING_TOKENS
        self._thinking = max(usual, self._asked)

    def usual(self, answer: int) -> int:
        """The limit for an answer of this size, before the prompt is known."""
        limit = self._chosen or answer + self._thinking
        return min(limit, self._longest or limit)

    def for_prompt(self, answer: int) -> int | None:
        """The tokens that a prompt may hold. Thinking may claim a quarter of the context."""
        if self._window is None:
            return None
        return self._window - min(self.usual(answer), max(answer, self._window // 4))

    def give(self, request: Request, limit: int | None = None) -> Request:
        """The request, whose `max_tokens` is its answer's size, with the limit to send."""
        answer = request.max_tokens
        limit = limit or self.usual(answer)
        limit = min(limit, self._chosen or limit, self._longest or limit)
        least = min(limit, answer + self._asked)
        return self._fitted(replace(request, max_tokens=limit, spare=limit - least))

    def for_ping(self, request: Request) -> Request:
        thinking = max(self._asked, min(self._thinking, _SMALLEST_THINKING))
        return self.give(replace(request, is_probe=True), request.max_tokens + thinking)

    def after(self, fault: Fault, request: Request) -> Request | None:
        """The request with a lower limit, if its limit may be what the provider minds."""
        if not request.spare:
            return None
        if fault.cause == "rejected" and _ABOUT_THE_LIMIT.search(str(fault)):
            least = request.max_tokens - request.spare
            named = [int(number) for number in re.findall(r"\b\d{3,7}\b", str(fault))]
            allowed = [n for n in named if max(least, 1000) <= n < request.max_tokens]
            return _less(request, request.max_tokens - max(allowed)) if allowed else halved(request)
        if not (fault.cause == "context" and _ABOUT_THE_REPLY.search(str(fault))):
            return None
        if stated := _STATED_TOTAL.search(str(fault)):
            self._window = int(stated[1])
        fitted = self._fitted(request)
        return fitted if fitted.max_tokens < request.max_tokens else halved(request)

    def learn(self, fault: Fault, taken: int) -> None:
        """A request that had met `fault` was answered once its limit was lowered to `taken`."""
        if fault.cause == "rejected":
            self._longest = taken

    def _fitted(self, request: Request) -> Request:
        if self._window is None:
            return request
        left = self._window - len(prompt_of(request)) // _CHARACTERS_A_TOKEN
        return _less(request, max(0, request.max_tokens - left))


def halved(request: Request) -> Request:
    return _less(request, -(-request.max_tokens // 2))


def prompt_of(request: Request) -> str:
    """All that a provider counts as input, for estimates."""
    parts = [request.messages, request.schema or "", *request.tools]
    return json.dumps(parts, ensure_ascii=False)


def _less(request: Request, tokens: int) -> Request:
    tokens = min(tokens, request.spare)
    return replace(request, max_tokens=request.max_tokens - tokens, spare=request.spare - tokens)


def _thinking_budget(settings: ModelSettings, listing: Listing) -> int:
    """A limit has to be above Claude's budget. For older ones, litellm makes one of the effort."""
    args = settings.args
    by_budget = "claude" in settings.name and not listing.row.get("supports_adaptive_thinking")
    if by_budget and (effort := args.get("reasoning_effort")):
        name = f"DEFAULT_REASONING_EFFORT_{str(effort).upper()}_THINKING_BUDGET"
        return max(_SMALLEST_THINKING, getattr(load_litellm().constants, name, 0))
    for name, field in (("thinking", "budget_tokens"), ("reasoning", "max_tokens")):
        if isinstance(given := args.get(name), Mapping) and isinstance(given.get(field), int):
            return max(0, int(given[field]))
    return 0
