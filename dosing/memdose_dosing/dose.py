"""A dose, which says how much of a pack a model gets, and the holdout that gets none."""

import re
from dataclasses import dataclass
from typing import Literal, cast, get_args

from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest

DoseKind = Literal["none", "curated", "full"]

DEFAULT_DOSE = "curated"
"""What a model with no prescription gets."""

DEFAULT_DOSE_WITH_CHECKS = "curated:checks=on"
"""The same, from a pack with mined checks. Of the forms that we measured, they did least harm."""

_SIZES = ("core", "top", "budget")
_OF_ANY_DOSE = ("checks", "examples")
_SWITCHES = {"recall": ("task", "turn"), "checks": ("on", "off")}


@dataclass(frozen=True, slots=True)
class Dose:
    """How much of a pack a model gets. `parse` reads its name."""

    kind: DoseKind
    core: int = 400
    """Tokens for the fixed part of a curated dose."""
    top: int = 5
    """The most guidelines that one retrieval gives."""
    budget: int = 500
    """Tokens for all that is retrieved in one conversation."""
    by_turn: bool = False
    """Retrieve for each user turn and after each tool error, and not once for the task."""
    checks: bool | None = None
    """Whether checks run. With None, only the owner's own do."""
    examples: int | None = None
    """The most worked examples for one request. None gives none, but lets `learn` try them."""

    @classmethod
    def parse(cls, text: str) -> "Dose":
        """Read a dose's name, such as `curated:top=3,checks=on`, or raise `InputError`."""
        name, colon, settings = str(text).replace(" ", "").lower().partition(":")
        pairs = [setting.partition("=")[::2] for setting in settings.split(",")] if colon else []
        given = dict(pairs)
        keys = [*_OF_ANY_DOSE, *_SIZES * (name == "curated")]
        if name == "curated" or given.get("examples", "").strip("0"):
            keys.append("recall")
        valid = len(given) == len(pairs) and all(
            key in keys
            and (value in _SWITCHES[key] if key in _SWITCHES else re.fullmatch("[0-9]{1,9}", value))
            for key, value in pairs
        )
        if name not in get_args(DoseKind) or not valid:
            raise InputError(
                f"{text!r} is not a dose. Give none, full, curated, or curated with settings, as "
                "in curated:core=300,top=3,budget=200,recall=turn (core and budget are tokens). "
                "Any dose takes checks=on or checks=off, and examples=N, as in "
                "full:checks=on,examples=2. One with examples also takes recall=turn."
            )
        return cls(
            cast(DoseKind, name),
            by_turn=given.get("recall") == "turn",
            checks=given["checks"] == "on" if "checks" in given else None,
            **{key: int(given[key]) for key in (*_SIZES, "examples") if key in given},
        )

    def runs_check(self, from_owner: bool) -> bool:
        """Say whether this dose runs a check, given whether it is the owner's own."""
        if self.checks is not None:
            return self.checks
        return from_owner and self.kind != "none"  # a baseline or a holdout gets nothing

    @property
    def is_empty(self) -> bool:
        """Whether it gives nothing, whatever the pack holds."""
        return self.kind == "none" and not (self.checks or self.examples)

    @property
    def retrieves(self) -> bool:
        return self.kind == "curated" and self.top > 0 and self.budget > 0

    @property
    def name(self) -> str:
        """The one spelling of this dose: sizes appear where they are not the defaults."""
        default = Dose(self.kind)
        settings = [
            f"{k}={getattr(self, k)}" for k in _SIZES if getattr(self, k) != getattr(default, k)
        ] * (self.kind == "curated")
        if self.by_turn and (self.kind == "curated" or self.examples):
            settings.append("recall=turn")
        if self.checks is not None:
            settings.append(f"checks={'on' if self.checks else 'off'}")
        if self.examples is not None:
            settings.append(f"examples={self.examples}")
        return f"{self.kind}:{','.join(settings)}" if settings else self.kind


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
