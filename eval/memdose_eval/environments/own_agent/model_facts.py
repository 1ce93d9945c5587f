"""A model's price and context, where they are known. To an own agent, its name is only a label."""

from functools import cache

from distill.gateway.catalogue import Listing, cost_at_price, look_up
from distill.gateway.local import DEFAULT_CONTEXT
from distill.gateway.settings import ModelSettings
from distill.usage import Usage
from dosing.errors import InputError

_FITS_ANY_MODEL = 2000
"""Tokens. Below this, litellm's table is not worth the seconds that it takes to load."""


def priced(settings: ModelSettings, read: int, written: int, cached: int) -> Usage:
    return cost_at_price(settings.price or _listing(settings).price, read, written, cached)


def context_exceeded(settings: ModelSettings, tokens: int) -> int | None:
    """The model's context, if it is known and `tokens` are more."""
    window = settings.context or (DEFAULT_CONTEXT if settings.is_local else None)
    if window is None and tokens > _FITS_ANY_MODEL:
        window = _listing(settings).row.get("max_input_tokens")
    return int(window) if window and tokens > window else None


@cache
def _listing(settings: ModelSettings) -> Listing:
    try:
        return look_up(settings)
    except InputError:  # no provider that litellm knows, and so no price or context either
        return Listing("")
