"""Tokens and what they cost. An unknown price is `None`, never zero."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    calls: int = 0
    input: int = 0
    """All prompt tokens, the cached ones included."""
    cached: int = 0
    output: int = 0
    cost: float | None = 0.0
    """US dollars, with cached tokens at their own price."""
    cost_uncached: float | None = 0.0
    """What the same tokens would cost with no prefix cache."""
    stored: int = 0
    """Of the prompt tokens, those written to a prefix cache that charges for it."""
    reported: int = 0
    """Of the calls, those whose cost is the provider's own figure."""

    @property
    def tokens(self) -> int:
        return self.input + self.output

    @property
    def known_tokens(self) -> int | None:
        """`None` for an agent that reported its cost alone."""
        return None if self.cost and not self.tokens else self.tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input=self.input + other.input,
            cached=self.cached + other.cached,
            output=self.output + other.output,
            cost=_add(self.cost, other.cost),
            cost_uncached=_add(self.cost_uncached, other.cost_uncached),
            stored=self.stored + other.stored,
            reported=self.reported + other.reported,
        )

    def since(self, before: "Usage") -> "Usage":
        """What a running total has gained."""
        gained: dict[str, Any] = {
            name: None if now is None else now - (getattr(before, name) or 0)
            for name, now in asdict(self).items()
        }
        return Usage(**gained)


def _add(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a + b
