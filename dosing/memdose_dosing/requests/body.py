"""Dosing a whole request body, in any of the three shapes that a proxy takes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memdose_dosing.delivery.messages import cache_marks
from memdose_dosing.delivery.places import places
from memdose_dosing.packs.pack import Pack, contents
from memdose_dosing.projects import Project


def conversation(request: Mapping[str, Any]) -> list[Any]:
    turns = request.get("messages" if "messages" in request else "input") or []
    return [{"role": "user", "content": turns}] if isinstance(turns, str) else list(turns)


def dose_request(
    pack: Pack,
    request: Mapping[str, Any],
    model: str | None,
    served_by: str | None,
    dose: str | None = None,
    project: Project | None = None,
) -> dict[str, Any]:
    """The fields to replace in a Chat Completions, Anthropic Messages or Responses request.

    `model` finds the prescription; `served_by` decides about cache marks.
    """
    turns, prompt = ("messages", "system") if "messages" in request else ("input", "instructions")
    inside, messages = contents(pack), conversation(request)
    regimen = inside.warned(model, dose, project, None)
    # An agent that sends no tools may describe them in its prompt. And a dose of format 1 was
    # measured whole, so it stays whole.
    if request.get("tools") and (regimen.dose.by_turn or not inside.format_1):
        regimen = inside.regimen(model, dose, project, request["tools"])
    system = [{"role": "system", "content": request[prompt]}] if request.get(prompt) else []
    if not any(place.role == "user" for place in places(messages)):
        # The server holds the conversation's start, and with it the core, unless that stood in
        # the instructions, which are sent again.
        if not regimen.dose.by_turn and not system:
            return {}
        if not system:
            regimen = replace(regimen, fixed=replace(regimen.fixed, core_text=""))
    dosed = inside.apply(
        regimen,
        [*system, *messages],
        served_by if turns == "messages" else None,  # `instructions` must stay a string
        marks_elsewhere=len(cache_marks(request.get("tools"))) + ("cache_control" in request),
    )
    return {turns: dosed[len(system) :]} | ({prompt: dosed[0]["content"]} if system else {})
