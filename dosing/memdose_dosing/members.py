"""Reading and replacing a member alike in a dict, a pydantic model and any other object."""

import copy
from collections.abc import Mapping
from typing import Any

Route = tuple[int | str, ...]
"""Positions and names, from the outside in."""


def member(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def at(holder: Any, route: Route) -> Any:
    for step in route:
        holder = holder[step] if isinstance(step, int) else member(holder, step)
    return holder


def replaced(holder: Any, route: Route, value: Any) -> Any:
    """A copy with `value` at `route`, which shares all that is not on the way there."""
    if not route:
        return value
    step, inner = route[0], replaced(at(holder, route[:1]), route[1:], value)
    if isinstance(step, int):
        items = [*holder[:step], inner, *holder[step + 1 :]]
        return tuple(items) if isinstance(holder, tuple) else items
    if isinstance(holder, Mapping):
        return {**holder, step: inner}
    if hasattr(holder, "model_copy"):
        return holder.model_copy(update={step: inner})
    twin = copy.copy(holder)
    object.__setattr__(twin, step, inner)  # it may be frozen
    return twin
