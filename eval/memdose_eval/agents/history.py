"""Keep a growing conversation inside the model's context, and tell the model what was left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_CHARS_PER_TOKEN = 3
"""Code and JSON take more tokens than prose, and running over ends the episode."""
_STRIDE = 4
"""Room is made a quarter at a time: each change to the past costs the provider's cache."""
_BLANKED = "[This output was removed to save room. Print it again if you need it.]"


@dataclass(frozen=True, slots=True)
class Exchange:
    reply: str
    observation: str
    advice: str = ""
    thinking: Mapping[str, Any] = field(default_factory=dict)
    """The parts of the reply that its provider wants back."""


def size(messages: Sequence[Any]) -> int:
    """A cautious count of tokens."""
    return sum(len(str(message["content"])) // _CHARS_PER_TOKEN + 5 for message in messages)


def shorten(text: str, limit: int) -> str:
    """Keeps both ends, since a traceback's message is at its end."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def conversation(opening: Sequence[Any], turns: Sequence[Exchange], room: int | None) -> list[Any]:
    """The opening whole, then as much of the turns as fits in `room` tokens.

    Old outputs are blanked first, then old turns dropped. The last turn always stays.
    """
    pairs = [_messages(turn, turn.observation) for turn in turns]
    excess = size(opening) + sum(map(size, pairs)) - room if room else 0
    ahead = -excess % (room // _STRIDE or 1) if room and excess > 0 else 0
    for i, turn in enumerate(turns[:-1]):
        if excess + ahead > 0 and len(turn.observation) > len(_BLANKED):
            excess -= size(pairs[i])
            pairs[i] = _messages(turn, _BLANKED)
            excess += size(pairs[i])
    while excess > 0 and len(pairs) > 1:
        excess -= size(pairs.pop(0))
    if len(pairs) < len(turns):
        dropped = f"\n[Your first {len(turns) - len(pairs)} turns were removed to save room.]"
        pairs[0][1]["content"] += dropped
    if excess > 0 and pairs:
        output = pairs[-1][1]
        keep = max(200, len(output["content"]) - excess * _CHARS_PER_TOKEN)
        output["content"] = shorten(output["content"], keep)
    return [*opening, *(message for pair in pairs for message in pair)]


def _messages(turn: Exchange, observation: str) -> list[dict[str, Any]]:
    shown = f"{observation}\n\n{turn.advice}" if turn.advice else observation
    said = {"role": "assistant", "content": turn.reply, **turn.thinking}
    return [said, {"role": "user", "content": shown}]
