"""Check the result that an agent reports as JSON, and turn it into an `Attempt`."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from memdose_distill.records import Step, Usage
from memdose_dosing.errors import InputError
from memdose_dosing.records import Selection
from memdose_eval.episodes import limits
from memdose_eval.episodes.protocol import Attempt, EpisodeError

PriceTokens = Callable[[int, int, int], Usage]
"""Takes counts of input, output and cached tokens, and returns them with their cost."""


def _without_price(input: int, output: int, cached: int) -> Usage:
    return Usage(input=input, output=output, cached=cached, cost=None, cost_uncached=None)


def parse_result(result: object, shown: Selection, price: PriceTokens = _without_price) -> Attempt:
    """Turn an agent's result into an `Attempt`.

    Args:
        result: A mapping with `success`, or an `Attempt`, which is returned as it is.
        shown: The guidelines that the agent was given. They are removed from its messages.
        price: Prices the tokens, if the result gives no cost.

    Raises:
        EpisodeError: The result could be scored only by guessing.
    """
    if isinstance(result, Attempt):
        return result
    if not isinstance(result, Mapping):
        raise EpisodeError(f"the result is {_preview(result)}, not an object with `success`")
    success = result.get("success")
    if success not in (True, False):
        raise EpisodeError(f"`success` must be true or false, not {_preview(success)}")
    steps, instructions = _parse_messages(result.get("messages"), shown)
    return Attempt(
        success=bool(success),
        score=_parse_number(result.get("score"), "score", maximum=1),
        usage=_parse_usage(result, price),
        steps=steps,
        instructions=instructions,
    )


def _parse_usage(result: Mapping[str, Any], price: PriceTokens) -> Usage | None:
    tokens, cost = result.get("tokens"), _parse_number(result.get("cost"), "cost")
    if not isinstance(tokens, Mapping):
        total = _parse_number(tokens, "tokens")
        if total is None and cost is None:
            return None
        # Input and output have different prices, so a total alone cannot be priced.
        return Usage(input=round(total or 0), cost=cost, cost_uncached=None)

    input, output, cached = (
        _parse_number(tokens.get(part), f"tokens.{part}") for part in ("input", "output", "cached")
    )
    if input is None or output is None:
        raise EpisodeError("`tokens` must be a number, or have `input` and `output`")
    if (cached or 0) > input:
        raise EpisodeError("`tokens.cached` is part of `tokens.input`, and cannot exceed it")
    counts = round(input), round(output), round(cached or 0)
    if cost is None:
        return price(*counts)
    return replace(_without_price(*counts), cost=cost, cost_uncached=cost if cached == 0 else None)


def _parse_number(value: object, field: str, maximum: float = math.inf) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float) and 0 <= value <= min(maximum, limits.MAX_REPORTED_NUMBER):
        return float(value)
    allowed = "0 or more" if maximum == math.inf else f"from 0 to {maximum:g}"
    raise EpisodeError(f"`{field}` must be a number, {allowed}, not {_preview(value)}")


def _parse_messages(messages: object, shown: Selection) -> tuple[tuple[Step, ...], str]:
    """Return the steps and the system prompt."""
    if messages is None or messages == []:
        return (), ""
    from memdose_distill.readers.plain import run_from_record

    try:
        run = run_from_record({"messages": messages}, "`messages`")
    except InputError as error:
        raise EpisodeError(str(error).rstrip(".")) from error
    steps = (
        replace(step, text=_remove_guidelines(step.text, shown)) if step.kind == "user" else step
        for step in run.steps
    )
    kept = tuple(step for step in steps if step.text or step.kind != "user")
    return kept, _remove_guidelines(run.instructions, shown)


def _remove_guidelines(text: str, shown: Selection) -> str:
    """Remove the dose, which mining would otherwise take for the agent's own instructions."""
    if not shown.text:
        return text
    if shown.text in text:
        return text.replace(shown.text, "").strip()
    # The agent may have split the text, or indented it.
    lines = {line.strip().removeprefix("- ") for line in shown.text.splitlines()}
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= limits.MIN_GUIDELINE_LINE_CHARS:
            text = text.replace(line, "")
    return text.strip()


def _preview(value: object, max_chars: int = 60) -> str:
    text = json.dumps(value, default=repr)
    return text if len(text) <= max_chars else f"{text[:max_chars]}..."
