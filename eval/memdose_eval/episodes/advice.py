"""Advice that comes during an episode, with `recall=turn`, and so is not known before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dosing.packs.pack import Pack

CONTROL = "Try again."
"""Stands where the advice would be, to tell what the advice says from the fact that it came."""


@dataclass(frozen=True, slots=True)
class Adviser:
    pack: Pack
    model: str
    dose: str
    control: bool = False

    @property
    def key(self) -> tuple[str, str, bool]:
        """Equal for two advisers only if they would say the same in any conversation."""
        return self.pack.fingerprint, self.dose, self.control

    def apply(
        self, messages: Sequence[Any], tools: Sequence[Any] | None = None
    ) -> tuple[list[Any], tuple[str, ...]]:
        """The messages with all the advice so far, and the ids of the guidelines in it."""
        dosed = self.pack.apply(messages, self.model, self.dose)
        if self.control:
            pairs = zip(messages, dosed, strict=True)
            return [plain if plain == new else _nudged(plain) for plain, new in pairs], ()
        shown = "\n".join(_text(message) for message in dosed if message not in messages)
        return dosed, tuple(g.id for g in self.pack.guidelines if g.text in shown)


def _nudged(message: Mapping[str, Any]) -> dict[str, Any]:
    text = message["content"]
    request = message["role"] == "user"
    return {**message, "content": f"{CONTROL}\n\n{text}" if request else f"{text}\n\n{CONTROL}"}


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return _text(list(value.values()))
    return "\n".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)
