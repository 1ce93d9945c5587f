"""What litellm knows of a model's name, found without going online."""

import functools
import logging
import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from distill.gateway.settings import ModelSettings, Price
from distill.usage import Usage
from dosing.errors import InputError

MILLION = 1_000_000
CACHE_WRITE = 1.25
"""Times the price of input, at both Anthropic and OpenAI."""
_IMPORTING = threading.Lock()

# These also sign in through files, roles or not at all, so an unset variable proves nothing.
_NO_KEY_NEEDED = ("bedrock", "sagemaker", "vertex_ai", "ollama", "azure")
# A key's variable starts with its provider's name, or with this.
_KEY_PREFIXES = {"gemini": ("GEMINI", "GOOGLE")}


def load_litellm() -> Any:
    # Left alone, litellm fetches two tables from the web: one on import, and one when it needs it.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    with _IMPORTING:
        return _import_litellm()


@functools.cache
def _import_litellm() -> Any:
    # It would also read `.env` as it is imported.
    mode = os.environ.get("LITELLM_MODE")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    try:
        import litellm
    finally:
        if mode is None:  # an agent that inherited it would no longer read its own `.env`
            del os.environ["LITELLM_MODE"]

    litellm.disable_hf_tokenizer_download = True
    litellm.suppress_debug_info = True  # its hints go to standard output
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


@dataclass(frozen=True, slots=True)
class Listing:
    """A model's provider, and its row in litellm's table (empty if it has none)."""

    provider: str
    row: Mapping[str, Any] = field(default_factory=dict)

    @property
    def price(self) -> Price | None:
        given, written = (self.row.get(f"{side}_cost_per_token") for side in ("input", "output"))
        if given is None or written is None or not (given or written):
            return None  # the table also writes zero where nobody knew
        cached = self.row.get("cache_read_input_token_cost")
        return Price(given * MILLION, written * MILLION, cached * MILLION if cached else None)

    @property
    def never_thinks(self) -> bool:
        """The table is complete only for a maker's own API: hosts' rows often lack the flag."""
        makers = ("openai", "anthropic", "gemini")
        return self.provider in makers and bool(self.row) and not self.row.get("supports_reasoning")

    @property
    def is_ollama(self) -> bool:
        return self.provider in ("ollama", "ollama_chat")

    @property
    def reports_cost(self) -> bool:
        return self.provider == "openrouter"

    def rate(self, name: str, prompt_tokens: int, default: float = 0.0) -> float:
        """Dollars a token, in the tier that a prompt of this length falls in."""
        tiers = {0: self.row.get(name) or default}
        for key, value in self.row.items():
            if found := re.fullmatch(rf"{name}_above_(\d+)k_tokens", key):
                tiers[int(found[1]) * 1000] = value
        return float(tiers[max(start for start in tiers if start < max(prompt_tokens, 1))])


def look_up(settings: ModelSettings) -> Listing:
    if settings.is_local:
        return Listing("openai")
    litellm = load_litellm()
    try:
        bare, provider, *_ = litellm.get_llm_provider(settings.name)
    except litellm.BadRequestError:
        if settings.api_base:
            return Listing("openai")
        raise InputError(
            f"The provider of the model '{settings.name}' is not known. Name it as in "
            "openai/gpt-4.1 or local/<hub id>, or give --api-base for a server of your own."
        ) from None
    # Not `get_model_info`: it asks Ollama's server, and prices some invented names at zero.
    for key in (f"{provider}/{bare}", settings.name, bare):
        row = litellm.model_cost.get(key)
        listed_under = str(row.get("litellm_provider")) if row else ""
        if row and (key != bare or listed_under.startswith(provider)):
            return Listing(provider, row)
    return Listing(provider)


def missing_keys(settings: ModelSettings, listing: Listing) -> list[str]:
    """The variables that the provider wants and that are not set, or are empty."""
    if listing.provider.startswith(_NO_KEY_NEEDED):
        return []
    name = settings.name.removeprefix(f"{listing.provider}/")
    found = load_litellm().validate_environment(f"{listing.provider}/{name}")
    if not found["keys_in_environment"]:
        return list(found["missing_keys"])
    # litellm takes an empty variable, which CI sets for a missing secret, for a key.
    maker = listing.provider.removeprefix("text-completion-").partition("_")[0]
    keys = {
        variable: value.strip()
        for variable, value in os.environ.items()
        if variable.startswith(_KEY_PREFIXES.get(maker, maker.upper()))
        and variable.endswith(("_API_KEY", "_TOKEN"))
    }
    return [] if any(keys.values()) else sorted(keys)


def cost_at_price(
    price: Price | None, input: int, output: int, cached: int, stored: int = 0
) -> Usage:
    usage = Usage(input=input, cached=cached, output=output, stored=stored)
    if price is None:
        return replace(usage, cost=None, cost_uncached=None)
    uncached = (input * price.input + output * price.output) / MILLION
    saving = 0.0 if price.cached is None else price.input - price.cached
    cost = uncached + (stored * (CACHE_WRITE - 1) * price.input - cached * saving) / MILLION
    return replace(usage, cost=cost, cost_uncached=uncached)


def cost_as_listed(listing: Listing, input: int, output: int, cached: int, stored: int) -> Usage:
    """One call's cost. `stored` counts the tokens written to the provider's prefix cache."""
    usage = cost_at_price(None, input, output, cached, stored)
    if listing.price is None:
        return usage
    plain = listing.rate("input_cost_per_token", input)
    uncached = input * plain + output * listing.rate("output_cost_per_token", input)
    cost = (
        uncached
        + cached * (listing.rate("cache_read_input_token_cost", input, plain) - plain)
        + stored * (listing.rate("cache_creation_input_token_cost", input, plain) - plain)
    )
    return replace(usage, cost=cost, cost_uncached=uncached)
