"""How to reach a model, as the user gave it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from distill.gateway.arguments import check_args
from dosing.errors import InputError


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None
    """`None`: cached tokens cost as much as others."""


@dataclass(frozen=True, slots=True)
class ModelSettings:
    name: str
    api_base: str | None = None
    price: Price | None = None
    """Overrides litellm's table."""
    context: int | None = None
    """The context window in tokens. Overrides litellm's table."""
    concurrency: int = 8
    timeout: float = 300.0
    """Seconds for one request."""
    args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Sent with every request, such as `reasoning_effort`."""
    reply_tokens: int | None = None
    """The most tokens in a reply, thinking included. `None` leaves it to the gateway."""

    def __post_init__(self) -> None:
        check_args(self.args)
        if self.reply_tokens is not None and self.reply_tokens < 1:
            raise InputError(f"--reply-tokens {self.reply_tokens}: give 1 or more.")

    @property
    def key_parts(self) -> tuple[object, ...]:
        """What joins the key of paid work. With no arguments it is empty, so old keys hold.

        A limit on replies matters only for a local model: no other's cut-off reply is used.
        """
        limit = [self.reply_tokens] if self.is_local and self.reply_tokens else []
        return (*([dict(self.args)] if self.args else []), *limit)

    @property
    def is_local(self) -> bool:
        return self.name.startswith("local/")
