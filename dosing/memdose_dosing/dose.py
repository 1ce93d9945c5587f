"""A dose, which says how much of a pack a model gets, and the holdout that gets none."""

import re
from dataclasses import dataclass
from typing import Literal

from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest

DEFAULT_DOSE = "curated"
"""What a model with no prescription gets."""

_SIZES = ("core", "top", "budget")


@dataclass(frozen=True, slots=True)
class Dose:
    kind: Literal["none", "curated", "full"]
    core: int = 400
    """Tokens for the fixed part of a curated dose."""
    top: int = 5
    """The most guidelines that one retrieval gives."""
    budget: int = 500
    """Tokens for all that is retrieved in one conversation."""
    by_turn: bool = False
    """Retrieve for each user turn and after each tool error, and not once for the task."""

    @classmethod
    def parse(cls, text: str) -> "Dose":
        kind, colon, sizes = str(text).replace(" ", "").lower().partition(":")
        if kind == "none" and not colon:
            return cls("none")
        if kind == "full" and not colon:
            return cls("full")
        pairs = [size.partition("=")[::2] for size in sizes.split(",")] if colon else []
        given = dict(pairs)
        repeated, recall = len(given) < len(pairs), given.pop("recall", "task")
        sound = all(key in _SIZES and re.fullmatch("[0-9]{1,9}", n) for key, n in given.items())
        if kind != "curated" or repeated or not sound or recall not in ("task", "turn"):
            raise InputError(
                f"{text!r} is not a dose. Give none, full, curated, or curated with settings, as "
                "in curated:core=300,top=3,budget=200,recall=turn (core and budget are tokens)."
            )
        numbers = {key: int(number) for key, number in given.items()}
        return cls("curated", by_turn=recall == "turn", **numbers)

    @property
    def retrieves(self) -> bool:
        return self.kind == "curated" and self.top > 0 and self.budget > 0

    @property
    def name(self) -> str:
        """The one spelling of this dose: sizes appear where they are not the defaults."""
        default = Dose(self.kind)
        sizes = [
            f"{k}={getattr(self, k)}" for k in _SIZES if getattr(self, k) != getattr(default, k)
        ] + ["recall=turn"] * self.by_turn
        return f"curated:{','.join(sizes)}" if self.kind == "curated" and sizes else self.kind


class Prescribed(str):
    """A dose's name that stands for the model's prescription, with the scope that it has."""


def held_out(conversation_id: object, share: float) -> bool:
    """Say whether a conversation goes without guidelines, so that others can be compared with it.

    Only the id decides, so a larger share keeps all the conversations of a smaller one.
    """
    if conversation_id is None or conversation_id == "":
        raise InputError("A holdout needs the conversation's id, and was given none.")
    return int(digest("holdout", str(conversation_id), length=12), 16) / 16**12 < valid_share(share)


def valid_share(share: float) -> float:
    """Return a holdout's share, or raise `InputError` if it is not from 0 to 1."""
    if not isinstance(share, int | float) or not 0 <= share <= 1:
        raise InputError(f"holdout is a share from 0 to 1, such as 0.1, and not {share!r}.")
    return share
