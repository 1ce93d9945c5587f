"""A procedure in words: its steps, what each is always given, what it hands on, and its end."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise

from memdose_distill.miners.rules.check import Record
from memdose_distill.miners.rules.learned import shown
from memdose_distill.miners.rules.log.faults import names_someone
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, scenarios
from memdose_distill.miners.rules.outcomes.answers import Example, right_calls
from memdose_dosing.guideline import GAP


def recipe(steps: Sequence[str], members: Sequence[Example], record: Record, log: Log) -> str:
    """Put a procedure into words. `members` are the right answers that take all of its steps."""
    answers = [right_calls(turn, log) for turn, _ in members]
    calls = {step: _last_calls(step, answers) for step in steps}
    said = {step: _with_settings(step, calls[step], log) for step in steps[:-1]}
    said[steps[-1]] = steps[-1]
    text = "call {0}"
    for place, (last, step) in enumerate(pairwise(steps), 1):
        after = sum(right.index(last) < right.index(step) for _, right in members)
        text += f", then {{{place}}}" if after >= 0.9 * len(members) else f" and {{{place}}}"
        _hand_on(last, calls[step], answers, said)
    text = text.format(*map(said.get, steps))
    return f"Usually, {text}." if record.broke_worked else f"{text[0].upper()}{text[1:]}."


def _last_calls(step: str, answers: Sequence[Sequence[Use]]) -> list[Use]:
    """An earlier call in the same turn may have been a try that fell short."""
    lasts: list[Mapping[str, Use]] = [{use.name: use for use in answer} for answer in answers]
    return [last[step] for last in lasts if step in last]


def _with_settings(step: str, uses: Sequence[Use], log: Log) -> str:
    """With each switch, number or option that was the same in three or more scenarios."""
    if scenarios(uses) < 3 or uses[0].form == "shell":
        return step
    write = repr if uses[0].form == "python" else json.dumps
    settings = [
        f"{path}={write(held[0])}"
        for path, held in uses[0].values.items()
        if path.isidentifier() and not names_someone(path)
        if all(use.values.get(path) == held and path not in use.origins for use in uses)
        if _is_setting(held[0], uses, log)
    ]
    given = {path for use in uses for path in use.values if path.isidentifier()}
    rest = [GAP] * (len(given) > len(settings))
    return f"{step}({', '.join(settings + rest)})" if settings else step


def _is_setting(value: object, uses: Sequence[Use], log: Log) -> bool:
    """What the requests happened to share is no setting, and would be wrong for the next one."""
    if isinstance(value, str):
        return log.harmless(uses[0].name) and value.isidentifier() and value.islower()
    if isinstance(value, bool):
        return True
    return isinstance(value, int | float) and not all(f"{value:g}" in u.turn.text for u in uses)


def _hand_on(
    source: str, uses: Sequence[Use], answers: Sequence[Sequence[Use]], said: dict[str, str]
) -> None:
    """Says which arguments of these calls come from the step before."""
    if scenarios(uses) < 2:
        return
    paths = [
        shown(path)
        for path in sorted({path for use in uses for path in use.origins})
        if 4 * sum(use.origins.get(path) == source for use in uses) >= 3 * len(uses)
    ]
    made = sum(use.name == source for answer in answers for use in answer)
    if len(paths) > 1 and made >= 0.9 * len(paths) * len(uses):
        said[source] += f" for each of {' and '.join(paths)}"
        said[uses[0].name] += " with the results"
    elif paths:
        said[uses[0].name] += f" with {' and '.join(paths)} from that result"
