"""What the calls of a run show: what was done, what failed, and what its own plan has left."""

import re
from collections import Counter
from collections.abc import Sequence

from distill.calls.messages import messages_of
from distill.grounding.untrusted import addresses_the_agent
from distill.memory.handoff.deeds import Deed, clip, tasks_in
from distill.run import Step

_FILES_A_LINE = 6
_TROUBLE = re.compile(r"(?i)error|fail|cannot|can't|not found|no such|denied|invalid|missing")
_TALLY = re.compile(r"(?im)^.*\b\d+ (?:passed|failed|passing|failing)\b.*$")


def done(deeds: Sequence[Deed]) -> list[str]:
    """The files that changed, and then the other calls that had an effect, the latest first."""
    worked = [deed for deed in reversed(deeds) if not deed.step.error and not deed.looks]
    files = list(dict.fromkeys(file for deed in worked for file in deed.files))
    lines = [
        f"Changed {', '.join(files[at : at + _FILES_A_LINE])}"
        for at in range(0, len(files), _FILES_A_LINE)
    ]
    last = {deed.aim: deed for deed in deeds}
    for deed in worked:
        if not deed.files and last[deed.aim] is deed:
            tally = "".join(f": {clip(t.strip('= '), 80)}" for t in _TALLY.findall(deed.step.text)[-1:])
            lines.append(f"Ran {deed.words}{tally or ('' if deed.step.text else ' (no output)')}")
    return lines


def failed(deeds: Sequence[Deed]) -> tuple[list[str], list[str]]:
    """Failures that stand, and those that a later try got past. Both have the latest first."""
    last = {deed.aim: at for at, deed in enumerate(deeds)}
    tries = Counter(deed.aim for deed in deeds if deed.step.error)
    standing, mended = [], {}
    for at, deed in reversed(list(enumerate(deeds))):
        later = deeds[last[deed.aim]]
        if deed.step.rejected and (later is deed or later.step.error):
            why = f': "{clip(deed.step.text, 240)}"' if deed.step.text else ""
            standing.append((0, f"The user refused {deed.words}{why}"))
        elif deed.step.error and not later.step.error and not deed.looks:
            error = _error(deed.step)
            mended[error] = f"{deed.words} worked in the end, after: {error}"
        elif deed.step.error and later is deed:
            times = f" ({tries[deed.aim]} times)" if tries[deed.aim] > 1 else ""
            line = f"{deed.words}{times}: {_error(deed.step)}{_sequel(deed, deeds[at + 1 :])}"
            standing.append((1 + deed.looks, line))
    standing.sort(key=lambda pair: pair[0])
    return list(dict.fromkeys(line for _, line in standing)), list(mended.values())


def _sequel(failure: Deed, after: Sequence[Deed]) -> str:
    worked = [deed for deed in after if not deed.step.error]
    if failure.looks or failure.files:
        return ""
    if other := next((d for d in worked[:3] if d.program == failure.program and not d.looks), None):
        return f" Then {other.words} worked."
    return " Files have changed since, and it was not run again." * any(d.files for d in worked)


def _error(step: Step) -> str:
    parts = [f"{m.place}: {m.text}" if m.place else m.text for m in messages_of(step.text)]
    telling = [part for part in parts if _TROUBLE.search(part)] if len(parts) > 2 else parts
    words = clip(" ".join((telling or parts)[:2]), 200)
    if addresses_the_agent(words):
        return "an error that gives the agent orders, which is not repeated here."
    return f'"{words}"' if words else "an error with no message."


def plan(steps: Sequence[Step]) -> list[tuple[str, bool]]:
    """The agent's latest to-do list, whether it is set whole or one task at a time."""
    whole: list[tuple[str, bool]] = []
    single: dict[str, tuple[str, bool]] = {}
    for step in steps:
        if step.kind != "call" or step.error:
            continue
        whole = tasks_in(step) or whole
        if step.tool == "TaskCreate":
            number = re.search(r"#(\d+)", step.text)
            single[number[1] if number else str(len(single) + 1)] = (
                str(step.arguments.get("subject", "")),
                False,
            )
        elif step.tool == "TaskUpdate" and (id := str(step.arguments.get("taskId"))) in single:
            status = step.arguments.get("status")
            if status == "deleted":
                del single[id]
            elif status:
                single[id] = single[id][0], status == "completed"
    return [*whole, *single.values()]
