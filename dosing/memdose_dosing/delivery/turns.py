"""Putting advice into a conversation turn by turn, as the dose `recall=turn` does.

What is added at a place depends only on what comes before it. So as the conversation grows, the
part that the model has seen keeps its bytes, with no state kept between calls.
"""

from collections.abc import Sequence
from typing import Any

from memdose_dosing.delivery.advisor import Advisor
from memdose_dosing.delivery.messages import cache_mark, core_place, undosed
from memdose_dosing.delivery.places import places, with_outputs
from memdose_dosing.delivery.splicing import joined, joined_reversibly


def deliver_turns(
    messages: Sequence[Any],
    advisor: Advisor,
    model: str | None = None,
    *,
    task: str | None = None,
    error: str | None = None,
    marks_elsewhere: int = 0,
) -> list[Any]:
    """A new list with a fresh advisor's advice in place of any earlier dose.

    The turns before the one that holds `task` are examples, and get none. A result that holds
    `error` counts as flagged.
    """
    dosed = undosed(messages)
    found = places(dosed)
    holders = (i for i, p in enumerate(found) if task and p.role == "user" and task in p.text)
    start = next(holders, None)
    for i, place in enumerate(with_outputs(found)):
        if place.role in ("system", "user"):
            advisor.notice(place.text)
        if i < (start or 0):
            continue
        if place.role == "user":
            advice = advisor.for_request(task if task and i == start else place.text)
        elif place.role == "result":
            failed = place.failed or bool(error and error in place.text)
            advice = advisor.after_result(place.text, place.tool, place.arguments, failed)
        else:
            continue
        if advice.text:
            dosed = joined(dosed, place, advice.text)
    if not advisor.core.core_text:
        return dosed
    home = core_place(found)
    mark = cache_mark(dosed, home, model, marks_elsewhere)
    return joined_reversibly(dosed, home, advisor.core.core_text, home.role == "user", mark)
