"""What goes to a model, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from distill.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    messages: list[dict[str, Any]]
    max_tokens: int
    """The limit that is sent, thinking included."""
    spare: int = 0
    """How much of it may be given up to fit the provider's limits, or the budget."""
    temperature: float | None = None
    stop: Sequence[str] = ()
    schema: Mapping[str, Any] | None = None
    seed: int | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    is_probe: bool = False
    """Any reply will do, even a cut-off one."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | None
    """`None` if the model wrote anything but a JSON object."""
    raw: str


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    """The answer alone, without any thinking."""
    finish_reason: str
    """`stop`, `tool_calls`, `content_filter`, or `length` if it was cut off."""
    usage: Usage
    """With every billed attempt that came before this reply."""
    tool_calls: tuple[ToolCall, ...] = ()
    message: dict[str, Any] = field(default_factory=dict)
    """The assistant's message for the history, with all that the provider wants back."""
    limit: int = 0
    """The most tokens that the reply was allowed."""

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.tool_calls)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """The inverse of `asdict`. Early libraries hold only the text and the usage."""
        return cls(
            saved["text"],
            saved.get("finish_reason", "stop"),
            Usage(**saved["usage"]),
            tuple(ToolCall(**call) for call in saved.get("tool_calls", ())),
            saved.get("message") or {"role": "assistant", "content": saved["text"]},
            saved.get("limit", 0),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Metered:
    """What a provider says that one request used. Counts are 0 where it gave none."""

    input: int = 0
    output: int = 0
    cached: int = 0
    stored: int = 0
    reported_cost: float | None = None
    """The provider's own figure."""
    listed_cost: float | None = None
    """litellm's figure, which knows service tiers, regions and the model behind a deployment."""
