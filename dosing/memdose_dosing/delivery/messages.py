"""Putting a selection into a list of messages.

The fixed part follows the system prompt. A list without one may be bound for Anthropic, which has
no system role, so there it opens the first user message. The retrieved part comes just before the
task: put after it, it outweighs the task for a small model, which then obeys off-target advice.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from memdose_dosing.delivery.places import Place, places
from memdose_dosing.delivery.query import own_words
from memdose_dosing.delivery.splicing import joined, stripped
from memdose_dosing.errors import InputError
from memdose_dosing.members import member
from memdose_dosing.models import wants_cache_marks
from memdose_dosing.render import without_dose, without_turn_advice
from memdose_dosing.selection import Selection
from memdose_dosing.words import content_words

_MAX_CACHE_MARKS = 4
_ASIDE_WORDS = 3
"""A message with no more words of meaning than this may be a remark on the one before it."""


def deliver(
    messages: Sequence[Any],
    selection: Selection | Callable[[str], Selection],
    model: str | None = None,
    *,
    task: str | None = None,
    marks_elsewhere: int = 0,
) -> list[Any]:
    """A new list with this dose in place of any earlier one. Unchanged messages are shared.

    `selection` may be a function of the task. `task` tells which user message is the task, where
    examples come before it. `marks_elsewhere` counts the cache marks outside the messages.
    """
    dosed = undosed(messages)
    found = places(dosed)
    beside, chosen = _task(found, task, selection if callable(selection) else lambda _: selection)
    home = core_place(found) if chosen.core_text else None
    mark = cache_mark(dosed, home, model, marks_elsewhere) if home else None
    if chosen.retrieved_text:
        if beside is None:
            raise InputError("These messages have no user message to put the guidelines beside.")
        # A message that the mark will turn into blocks has to look the same when dosed again.
        apart = bool(mark) and beside == home
        dosed = joined(dosed, beside, chosen.retrieved_text, front=True, apart=apart)
    if home:
        dosed = joined(dosed, home, chosen.core_text, front=home.role == "user", mark=mark)
    return dosed


def undosed(messages: Sequence[Any]) -> list[Any]:
    """The messages as they were before a dose was added."""
    found, bare = places(messages), list(messages)
    first_user = [place for place in found if place.role == "user"][:1]
    opening = {place.route for place in (*_before_first_user(found), *first_user, *_opening(found))}
    # The innermost first, as taking out a block moves those after it.
    for place in sorted(found, key=lambda place: -len(place.route)):
        if place.role != "reply":
            edges = partial(without_turn_advice, front=place.role == "user")
            bare = stripped(bare, place, without_dose if place.route in opening else edges)
    return bare


def core_place(found: Sequence[Place]) -> Place:
    users = [place for place in found if place.role == "user"]
    if homes := _before_first_user(found)[-1:] or users:
        return homes[0]
    raise InputError("These messages have no system or user message to add guidelines to.")


def cache_mark(
    messages: Sequence[Any], home: Place, model: str | None, elsewhere: int
) -> dict[str, Any] | None:
    if not wants_cache_marks(model) or home.form == "strings":
        return None
    marks = cache_marks(messages)
    # Anthropic refuses a fifth mark, and a short-lived mark in front of a long-lived one.
    if len(marks) + elsewhere >= _MAX_CACHE_MARKS or any(m.get("ttl") == "1h" for m in marks):
        return None
    return {"type": "ephemeral"}


def cache_marks(value: Any) -> list[Mapping[str, Any]]:
    """The cache marks on a message, block or tool, or on a list of them."""
    if isinstance(value, list | tuple):
        return [mark for item in value for mark in cache_marks(item)]
    own, content = member(value, "cache_control"), member(value, "content")
    return ([own] if isinstance(own, Mapping) else []) + (cache_marks(content) if content else [])


def _task(
    found: Sequence[Place], task: str | None, select: Callable[[str], Selection]
) -> tuple[Place | None, Selection]:
    """A place that later turns do not move, and the selection for what is asked there."""
    users, opening = [place for place in found if place.role == "user"], _opening(found)
    if task:
        holders = [place for place in users if task in place.text]
        return next(iter(holders or opening[::-1] or users), None), select(task)
    for place in reversed(opening):
        if not (words := own_words(place.text)).strip():
            continue
        chosen = select(words)
        if chosen.retrieved or len(content_words(words)) > _ASIDE_WORDS:
            return place, chosen
    return next(iter(opening[::-1] or users), None), select("")


def _opening(found: Sequence[Place]) -> list[Place]:
    """The user's first words, and their messages up to the agent's answer."""
    opening: list[Place] = []
    for place in found:
        if place.role == "user" and (opening or own_words(place.text).strip()):
            opening.append(place)
        elif opening:
            break
    return opening


def _before_first_user(found: Sequence[Place]) -> list[Place]:
    before = takewhile(lambda place: place.role != "user", found)
    return [place for place in before if place.role == "system"]
