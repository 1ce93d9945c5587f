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
_CHECKS = re.compile(
    r"(?:\S+ ){0,3}?(?:\S*/)?(?:(?:py|unit)?tests?|build|lint|check|tsc|mypy|make)\b"
)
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
    ran: dict[str, str] = {}
    for deed in worked:
        if not deed.files and last[deed.aim] is deed:
            tally = [clip(line.strip("= "), 80) for line in _TALLY.findall(deed.step.text)[-1:]]
            line = ": ".join(
                [f"{'Ran' if deed.words[0] == '`' else 'Called'} {deed.words}", *tally]
            )
            # One command, tried with other options or other input, is told once.
            ran.setdefault(deed.aim.rpartition(" | ")[2].partition(" --")[0], line)
    return [*lines, *ran.values()]


def loose_ends(deeds: Sequence[Deed]) -> list[str]:
    """What the calls leave unsettled, whatever the agent said about it."""
    written = {file: at for at, d in enumerate(deeds) for file in d.files if not d.step.error}
    changed = max(written.values(), default=-1)
    ends = []
    for at in sorted({deed.aim: at for at, deed in enumerate(deeds)}.values(), reverse=True):
        deed = deeds[at]
        if not deed.step.error or deed.step.rejected or deed.looks:
            continue
        if deed.files and written.keys().isdisjoint(deed.files):
            ends.append(f"{', '.join(deed.files)} was never changed: every try failed.")
        elif _CHECKS.match(deed.aim) and not deed.files and at < changed:
            rerun = any(d.program == deed.program and not d.step.error for d in deeds[changed:])
            ends += [f"{deed.words} failed, and has not been run since files changed."] * (
                not rerun
            )
    return ends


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
    if failure.looks or failure.files or "\n" in failure.aim:
        return ""
    alike = (d for d in after[:3] if d.program == failure.program and not (d.looks or d.step.error))
    return next((f" Then {deed.words} worked." for deed in alike), "")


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
