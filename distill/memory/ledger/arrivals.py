"""Which of the messages that a harness passes are new, and what was said in them.

A harness may pass the whole history every time, a trimmed or compacted one, or only the last turn.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from distill.memory.ledger.memo import RECALLED
from distill.readers.actions import is_observation
from distill.readers.failures import looks_failed
from distill.readers.fields import BadRecord, whole
from distill.readers.messages import transcript_of
from distill.run import Step
from dosing.digest import digest
from dosing.errors import InputError
from dosing.render import without_dose

_CHECKED = 8
"""Messages compared at the end of the last history, to see that this one continues it."""

Arrival = tuple[str, list[Step]]
"""A message's hash, and its steps."""


class Arrivals:
    def __init__(self) -> None:
        self._hashes: list[str] = []
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        self._landmarks: dict[int, str] = {}

    def note(self, hashes: Sequence[str]) -> None:
        self._landmarks = {}
        for hash in hashes:
            self._places[hash].append(len(self._hashes))
            self._hashes.append(hash)

    def passed(self, messages: Sequence[Any]) -> None:
        """Remembers this history's ends, so that the next need not be read from its start."""
        places = range(len(messages))
        self._landmarks = {at: _read(messages, at)[0] for at in (*places[:2], *places[-_CHECKED:])}

    def new(self, messages: Sequence[Any]) -> list[Arrival]:
        known = max(self._landmarks, default=-1) + 1
        continues = _CHECKED < known <= len(messages) and all(
            _read(messages, at)[0] == hash for at, hash in self._landmarks.items()
        )
        read = (_read(messages, at) for at in range(known if continues else 0, len(messages)))
        arrivals = [arrival for arrival in read if arrival[0]]
        if continues or not self._overlap([hash for hash, _ in arrivals]):
            return arrivals
        return list(self._unseen(arrivals))

    def _overlap(self, hashes: list[str]) -> bool:
        """Whether these repeat part of the history. One "Yes" that was said before does not."""
        if not (hashes and self._hashes):
            return False
        opening, last = hashes[:3], self._hashes[-2:]
        return (
            hashes[0] in (self._hashes[0], self._hashes[-1])
            or any(self._hashes[at : at + len(opening)] == opening for at in self._at(hashes[0]))
            or any(hashes[at : at + 2] == last for at in range(len(hashes)))
        )

    def _at(self, hash: str) -> list[int]:
        return self._places.get(hash, [])

    def _unseen(self, arrivals: list[Arrival]) -> Iterator[Arrival]:
        """Each is matched with its next occurrence, so what is said a second time is new."""
        cursor = -1
        for arrival in arrivals:
            places = self._at(arrival[0])
            if (at := bisect_right(places, cursor)) < len(places):
                cursor = places[at]
            else:
                yield arrival


def _read(messages: Sequence[Any], at: int) -> Arrival:
    """The hash is of what was said, and is empty for a system prompt, which is always in view."""
    message = messages[at]
    if hasattr(message, "model_dump"):
        message = message.model_dump(exclude_none=True)
    try:
        events = transcript_of([dict(message) if isinstance(message, Mapping) else message]).turns
    except BadRecord as error:
        why = str(error).replace("message 1", "it").replace("a message", "it")
        raise InputError(f"Message {at + 1} cannot be read: {why}. Nothing was added.") from None
    steps, said = [], []
    for event in events:
        text = whole(RECALLED.sub("", without_dose(event.text))).strip()
        said.append((event.kind, text, event.tool, event.id, repr(event.arguments)))
        if event.kind == "agent" or (event.kind == "user" and not is_observation(text)):
            steps.append(Step(event.kind, text))
        elif text:
            steps.append(Step("call", text, error=event.error or looks_failed(text)))
    return digest(said, length=20) if said else "", steps
