"""Reads a harness's messages into a ledger: which of them are new, and the entries they make.

A harness may pass the whole history every time, a trimmed or compacted one, or only the last turn.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from memdose_distill.readers.text_calls import is_observation
from memdose_distill.records import Step
from memdose_distill.session import settings
from memdose_distill.session.entries import (
    RECALLED_LINE,
    Speaker,
    closing_question,
    is_short,
    split_message,
    split_output,
)
from memdose_distill.session.state import MemoryState
from memdose_dosing.dialects.fields import BadRecord, clean_text
from memdose_dosing.dialects.messages import transcript_of
from memdose_dosing.errors import InputError
from memdose_dosing.messages import looks_failed
from memdose_dosing.render import without_dose
from memdose_dosing.storage import digest

if TYPE_CHECKING:
    from memdose_distill.session.teacher import Teacher


@dataclass(frozen=True, slots=True)
class Message:
    hash: str
    """Of its content. Empty for a system prompt, which is never stored."""
    steps: list[Step]


@dataclass(frozen=True, slots=True)
class Position:
    """Where the conversation stands after its last message."""

    turn: int = 0
    speaker: Speaker = "user"
    question: str = ""
    """The question that the message ended with, if any."""


def add_steps(
    state: MemoryState, steps: Iterable[Step], position: Position, teacher: "Teacher | None"
) -> Position:
    """Add the entries that `steps` make to `state`, and return the position after them."""
    for step in steps:
        if step.kind == "call":
            for passage in split_output(step.text, step.error):
                state.add(passage, "tool", position.turn)
            continue
        turn = position.turn + (step.kind == "user")
        passages = list(split_message(step.text))
        if passages and position.speaker != step.kind and is_short(passages[0].text):
            passages[0] = replace(passages[0], context=position.question)
        for passage in teacher.label(passages, step.kind, state) if teacher else passages:
            state.add(passage, step.kind, turn)
        position = Position(turn, step.kind, closing_question(step.text))
    return position


class SeenMessages:
    """The hashes of the messages that a ledger has stored, in order."""

    def __init__(self) -> None:
        self._hashes: list[str] = []
        self._positions: defaultdict[str, list[int]] = defaultdict(list)
        self._last_history: dict[int, str] = {}
        """The hashes at both ends of the last batch, by their index in it."""

    def add(self, hashes: Sequence[str]) -> None:
        self._last_history = {}
        for hash in hashes:
            self._positions[hash].append(len(self._hashes))
            self._hashes.append(hash)

    def remember_ends(self, messages: Sequence[Any]) -> None:
        """Note a history's ends, so that a longer one need not be read from its start."""
        indexes = range(len(messages))
        ends = (*indexes[:2], *indexes[-settings.HISTORY_CHECK_MESSAGES :])
        self._last_history = {index: _read(messages, index).hash for index in ends}

    def new_in(self, messages: Sequence[Any]) -> list[Message]:
        """Return those of `messages` that are not stored yet."""
        known = max(self._last_history, default=-1) + 1
        continues = settings.HISTORY_CHECK_MESSAGES < known <= len(messages) and all(
            _read(messages, index).hash == hash for index, hash in self._last_history.items()
        )
        read = (_read(messages, at) for at in range(known if continues else 0, len(messages)))
        batch = [message for message in read if message.hash]
        if continues or not self._overlaps([message.hash for message in batch]):
            return batch
        return list(self._unseen(batch))

    def _overlaps(self, hashes: list[str]) -> bool:
        """Whether a batch repeats part of the history. One "Yes" that was said before does not."""
        if not (hashes and self._hashes):
            return False
        opening, last = hashes[:3], self._hashes[-2:]
        starts = self._positions.get(hashes[0], [])
        return (
            hashes[0] in (self._hashes[0], self._hashes[-1])
            or any(self._hashes[at : at + len(opening)] == opening for at in starts)
            or any(hashes[at : at + 2] == last for at in range(len(hashes)))
        )

    def _unseen(self, batch: list[Message]) -> Iterator[Message]:
        """Match each message with its next stored copy, so that one said again counts as new."""
        cursor = -1
        for message in batch:
            positions = self._positions.get(message.hash, [])
            if (at := bisect_right(positions, cursor)) < len(positions):
                cursor = positions[at]
            else:
                yield message


def _read(messages: Sequence[Any], index: int) -> Message:
    message = messages[index]
    if hasattr(message, "model_dump"):
        message = message.model_dump(exclude_none=True)
    try:
        events = transcript_of([dict(message) if isinstance(message, Mapping) else message]).turns
    except BadRecord as error:
        why = str(error).replace("message 1", "it").replace("a message", "it")
        raise InputError(f"Message {index + 1} cannot be read: {why}. Nothing was added.") from None
    steps, content = [], []
    for event in events:
        text = clean_text(RECALLED_LINE.sub("", without_dose(event.text))).strip()
        # The hash is saved, so what goes into it must not change.
        content.append((event.kind, text, event.tool, event.id, repr(event.arguments)))
        if event.kind == "agent" or (event.kind == "user" and not is_observation(text)):
            steps.append(Step(event.kind, text))
        elif text:
            steps.append(Step("call", text, error=event.error or looks_failed(text)))
    return Message(digest(content, length=20) if content else "", steps)
