"""What is known about a model without going online, and how many tokens its replies may have."""

import logging
import os
import re
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from memdose_distill.llm.messages import Request
from memdose_distill.llm.settings import (
    CHARACTERS_PER_TOKEN,
    LOCAL_CONTEXT,
    MAX_THINKING_SHARE,
    MIN_STATED_LIMIT,
    MIN_THINKING_TOKENS,
    OLLAMA_CONTEXT,
    THINKING_TOKENS,
    ModelSettings,
    Price,
)
from memdose_dosing.errors import InputError

MILLION = 1_000_000
_IMPORT_LOCK = threading.Lock()


def load_litellm() -> Any:
    """Import litellm, which takes seconds, with its downloads and its printing turned off."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    with _IMPORT_LOCK:
        # This mode keeps the import from reading `.env`. It is removed afterwards, because an
        # agent in a child process that inherited it would no longer read its own `.env`.
        set_mode = "litellm" not in sys.modules and "LITELLM_MODE" not in os.environ
        if set_mode:
            os.environ["LITELLM_MODE"] = "PRODUCTION"
        try:
            import litellm
        finally:
            if set_mode:
                del os.environ["LITELLM_MODE"]
    litellm.disable_hf_tokenizer_download = True
    litellm.suppress_debug_info = True
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model's provider, and its row in litellm's table of models (empty if it has none)."""

    provider: str
    row: Mapping[str, Any] = field(default_factory=dict)

    @property
    def price(self) -> Price | None:
        """The list price, or `None` if it is unknown. The table also writes zero for unknown."""
        input, output = self.row.get("input_cost_per_token"), self.row.get("output_cost_per_token")
        if input is None or output is None or not (input or output):
            return None
        cached = self.row.get("cache_read_input_token_cost")
        return Price(input * MILLION, output * MILLION, cached * MILLION if cached else None)

    @property
    def may_think(self) -> bool:
        """The table's reasoning flag is reliable only for a model on its maker's own API."""
        is_reliable = self.provider in ("openai", "anthropic", "gemini") and bool(self.row)
        return not is_reliable or bool(self.row.get("supports_reasoning"))

    @property
    def is_ollama(self) -> bool:
        return self.provider in ("ollama", "ollama_chat")

    @property
    def reports_cost(self) -> bool:
        return self.provider == "openrouter"

    def token_price(self, column: str, prompt_tokens: int, default: float = 0.0) -> float:
        """Dollars for one token, in the price tier for a prompt of this length."""
        tiers = {0: self.row.get(column) or default}
        for key, value in self.row.items():
            if found := re.fullmatch(rf"{column}_above_(\d+)k_tokens", key):
                tiers[int(found[1]) * 1000] = value
        return float(tiers[max(start for start in tiers if start < max(prompt_tokens, 1))])


def look_up_model(settings: ModelSettings) -> ModelInfo:
    """Find a model in litellm's table. Raises `InputError` if its provider cannot be told."""
    if settings.is_local:
        return ModelInfo("openai")
    litellm = load_litellm()
    try:
        short_name, provider, *_ = litellm.get_llm_provider(settings.name)
    except litellm.BadRequestError:
        if settings.api_base:
            return ModelInfo("openai")
        raise InputError(
            f"The provider of the model '{settings.name}' is not known. Name it as in "
            "openai/gpt-4.1 or local/<hub id>, or give --api-base for a server of your own."
        ) from None
    # `litellm.get_model_info` would contact Ollama's server, and price some unknown names at zero.
    for key in (f"{provider}/{short_name}", settings.name, short_name):
        row = litellm.model_cost.get(key)
        if row and (key != short_name or str(row.get("litellm_provider")).startswith(provider)):
            return ModelInfo(provider, row)
    return ModelInfo(provider)


def context_window(settings: ModelSettings, model: ModelInfo) -> int | None:
    """The model's context window in tokens, or `None` if it is unknown."""
    if settings.context:
        return settings.context
    if settings.is_local:
        return LOCAL_CONTEXT
    window = model.row.get("max_input_tokens")
    if model.is_ollama:
        return min(int(window or OLLAMA_CONTEXT), OLLAMA_CONTEXT)
    return int(window) if window else None


def needs_default_temperature(settings: ModelSettings, model: ModelInfo) -> bool:
    """Whether to avoid temperature 0. Gemini 3 loops at 0, and most thinking models refuse it."""
    thinks = settings.args.get("reasoning_effort", "none") != "none" or any(
        settings.args.get(name) not in (None, False, {"type": "disabled"})
        for name in ("thinking", "reasoning", "think")
    )
    is_fixed = model.row.get("supports_sampling_params") is False
    return thinks or is_fixed or bool(re.search(r"gemini-([3-9]|[\w-]+-latest)", settings.name))


_MENTIONS_REPLY_LIMIT = re.compile(r"max(imum)?[ _]?(\w+_|output)?tokens", re.IGNORECASE)
_MENTIONS_REPLY = re.compile(r"completion|output|max_\w*tokens|TPM")
_STATED_WINDOW = re.compile(r"(?:maximum context length is|\(TPM\): Limit) (\d+)")


class TokenLimits:
    """Chooses the token limit of each reply, which covers both the answer and any thinking.

    It starts from litellm's table, and learns the provider's real limits from its error messages.
    """

    def __init__(self, settings: ModelSettings, model: ModelInfo) -> None:
        self.max_output: int | None = model.row.get("max_output_tokens")
        self._user_limit = settings.reply_tokens
        self._window = context_window(settings, model)
        self._required_thinking = _thinking_budget(settings, model)
        default = THINKING_TOKENS if model.may_think and not settings.is_local else 0
        self._thinking = max(default, self._required_thinking)

    def max_prompt_tokens(self, answer_tokens: int) -> int | None:
        """The tokens left for a prompt beside this answer and its thinking, if that is known."""
        if self._window is None:
            return None
        most = max(answer_tokens, int(self._window * MAX_THINKING_SHARE))
        return self._window - min(self._default_limit(answer_tokens), most)

    def apply(self, request: Request, limit: int | None = None) -> Request:
        """Set the limit to send, on a request whose `max_tokens` is the size of its answer alone.

        `limit` replaces the default. Neither may exceed the user's or the provider's limit.
        """
        limit = self._capped(limit or self._default_limit(request.max_tokens))
        required = min(limit, request.max_tokens + self._required_thinking)
        return self._fit_window(replace(request, max_tokens=limit, spare_tokens=limit - required))

    def apply_to_probe(self, request: Request) -> Request:
        """Like `apply`, with as little thinking as the provider accepts."""
        thinking = max(self._required_thinking, min(self._thinking, MIN_THINKING_TOKENS))
        return self.apply(replace(request, is_probe=True), request.max_tokens + thinking)

    def lower_after_rejection(self, request: Request, error: str) -> Request | None:
        """Lower the request's limit, if the provider's `error` says that it is too high."""
        if not (request.spare_tokens and _MENTIONS_REPLY_LIMIT.search(error)):
            return None
        lowest = max(request.max_tokens - request.spare_tokens, MIN_STATED_LIMIT)
        numbers = map(int, re.findall(r"\b\d{3,7}\b", error))
        stated = [number for number in numbers if lowest <= number < request.max_tokens]
        return request.limited_to(max(stated)) if stated else request.halved()

    def lower_after_overflow(self, request: Request, error: str) -> Request | None:
        """Lower the request's limit, if `error` says that prompt and reply do not fit together."""
        if not (request.spare_tokens and _MENTIONS_REPLY.search(error)):
            return None
        if stated := _STATED_WINDOW.search(error):
            self._window = int(stated[1])
        fitted = self._fit_window(request)
        return fitted if fitted.max_tokens < request.max_tokens else request.halved()

    def _default_limit(self, answer_tokens: int) -> int:
        return self._capped(self._user_limit or answer_tokens + self._thinking)

    def _capped(self, limit: int) -> int:
        return min(limit, self._user_limit or limit, self.max_output or limit)

    def _fit_window(self, request: Request) -> Request:
        if self._window is None:
            return request
        return request.limited_to(self._window - len(request.prompt_text()) // CHARACTERS_PER_TOKEN)


def _thinking_budget(settings: ModelSettings, model: ModelInfo) -> int:
    """The thinking tokens that the user's arguments ask for. The limit must be above them."""
    args = settings.args
    # For an older Claude, litellm turns `reasoning_effort` into a thinking budget.
    is_older_claude = "claude" in settings.name and not model.row.get("supports_adaptive_thinking")
    if is_older_claude and (effort := args.get("reasoning_effort")):
        constant = f"DEFAULT_REASONING_EFFORT_{str(effort).upper()}_THINKING_BUDGET"
        return max(MIN_THINKING_TOKENS, getattr(load_litellm().constants, constant, 0))
    for name, key in (("thinking", "budget_tokens"), ("reasoning", "max_tokens")):
        if isinstance(value := args.get(name), Mapping) and isinstance(value.get(key), int):
            return max(0, int(value[key]))
    return 0
