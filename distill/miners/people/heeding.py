"""What the calls around a correction show: what it corrected, and whether the new way worked."""

import re
from dataclasses import replace
from itertools import takewhile

from distill.calls.parse import calls_of
from distill.run import Run, Step
from dosing.words import content_words


def replaced_call(run: Run, position: int, correction: str) -> Step | None:
    """The corrected call, if the agent then got on with another program or tool that it names.

    That sets "use uv" apart from "use the other file", which changes only a value.
    """
    earlier = [run.steps[position]] if run.steps[position].rejected else _turn(run, position, -1)
    named = set(re.findall(r"[\w.-]*\w", correction.casefold()))
    before = [(step, _programs(run, step)) for step in earlier]
    after = {name for s in _turn(run, position, 1) if not s.error for name in _programs(run, s)}
    if not before or not named & after.difference(*(programs for _, programs in before)):
        return None
    return next((step for step, programs in before if programs & named), earlier[0])


def _turn(run: Run, position: int, direction: int) -> list[Step]:
    """The calls from a step to where the person next speaks, or last spoke. Nearest first."""
    steps = run.steps[position::direction][1:]
    turn = takewhile(lambda step: step.kind != "user" or step.harness, steps)
    return [step for step in turn if step.kind == "call"]


def _programs(run: Run, step: Step) -> set[str]:
    alone = replace(run, steps=(replace(step, rejected=False),))
    return {call.tool.casefold() for call in calls_of(alone)}


def about_to(call: Step) -> str:
    """The situation of a correction. A command's values, and a `cd` before it, are left out."""
    command = re.sub(r"^cd [^&;]*(?:&&|;)\s*", "", str(call.arguments.get("command", "")))
    start = re.match(r"[\w./-]+(?: [a-z]+\b(?![./_-]))?", command)
    return f"about to run `{start[0]}`" if start else f"about to call {call.tool}"


def is_carried_out(run: Run, position: int, sentence: str) -> bool:
    """Whether the calls that follow pass its words on as values, as they do a request's.

    Commands and edits do not count: an agent keeps a rule by running it, or by writing it down.
    """
    steps = _turn(run, position, 1)
    calls = calls_of(replace(run, steps=tuple(steps)))
    plain = (
        c for c in calls if c.form == "json" and not any("path" in name for name in c.arguments)
    )
    passed = content_words(" ".join(str(v)[:2000] for c in plain for v in c.arguments.values()))
    words = content_words(sentence)
    return bool(words) and 3 * len(words & passed) >= len(words)


def task_values(run: Run, position: int) -> set[str]:
    """Words that went from the request into a call, as the name of a package does."""
    calls = (step for step in run.steps[: position + 1] if step.kind == "call")
    passed = " ".join(str(value)[:200] for step in calls for value in step.arguments.values())
    return content_words(run.task[:1000]) & content_words(passed)
