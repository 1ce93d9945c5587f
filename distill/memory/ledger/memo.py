"""One thing that was said in a run, in the words that it was said in."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["decision", "constraint", "finding", "question"]
Speaker = Literal["user", "agent", "tool"]

RECALLED = re.compile(r"\[turn \d+, (?:user|agent|tool output)[, a-z]*\] .*\s*")
"""An entry's line, which a harness has put into a message. It is not said a second time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Memo:
    id: int
    """Its place in the ledger, from 0."""
    turn: int
    """From 1. Each message of the user begins a turn."""
    speaker: Speaker
    kind: Kind
    text: str
    """Verbatim, with the sentences beside it that give its reason."""
    context: str = ""
    """What was said just before, where `text` does not name its subject."""
    answer: str = ""
    """Where `text` asks or proposes, the other side's reply."""
    superseded_by: int | None = None

    @property
    def line(self) -> str:
        source = "tool output" if self.speaker == "tool" else self.speaker
        note = ", open question" if self.kind == "question" else ""
        if self.superseded_by is not None:
            note = ", superseded"
        return f"[turn {self.turn}, {source}{note}] {self.words}"

    @property
    def words(self) -> str:
        """The text with its context and its answer, on one line."""
        context = self.context and f"[on: {self.context}]"
        answer = self.answer and f"[answer] {self.answer}"
        return " ".join(f"{context} {self.text} {answer}".split())

    @property
    def searched(self) -> str:
        return f"{self.context} {self.text} {self.answer}".strip()
