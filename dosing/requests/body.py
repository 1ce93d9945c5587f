"""Dosing a whole request body, in any of the three shapes that a proxy takes."""

from collections.abc import Mapping
from typing import Any

from dosing.delivery.messages import cache_marks, deliver, task_text
from dosing.packs.pack import Pack


def dose_request(
    pack: Pack, request: Mapping[str, Any], model: str, served_by: str
) -> dict[str, Any]:
    """The fields to replace in a Chat Completions, Anthropic Messages or Responses request.

    `model` finds the prescription; `served_by` decides about cache marks.
    """
    turns, prompt = ("messages", "system") if "messages" in request else ("input", "instructions")
    messages = request.get(turns) or []
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not any(isinstance(m, Mapping) and m.get("role") == "user" for m in messages):
        return {}  # a continuation that carries only tool results
    system = [{"role": "system", "content": request[prompt]}] if request.get(prompt) else []
    dosed = deliver(
        [*system, *messages],
        pack.select(task_text(messages), model),
        served_by if turns == "messages" else None,  # `instructions` must stay a string
        marks_elsewhere=len(cache_marks(request.get("tools"))) + ("cache_control" in request),
    )
    return {turns: dosed[len(system) :]} | ({prompt: dosed[0]["content"]} if system else {})
