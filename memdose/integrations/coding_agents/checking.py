"""Holding a coding agent's call, or its reply, once, when it would break a guideline's check."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from memdose.integrations.coding_agents.agents import Event
from memdose.integrations.coding_agents.dose import open_library, resolve
from memdose.integrations.coding_agents.hook import library_stamp
from memdose.integrations.coding_agents.state import Conversation, Place
from memdose_distill.library.packing import pack_library
from memdose_distill.records import Step
from memdose_dosing.checks import SHELLS, Call, Check, History, format_warning, is_warning
from memdose_dosing.records import Guideline
from memdose_dosing.storage import digest


def check(place: Place, event: Event, conversation: Conversation, dose: str | None) -> str:
    """Return the warning with which to hold the event's call or reply, or "" to let it be.

    A guideline gives one warning in a turn, and the call that it held runs when it is repeated.
    What was held is noted in `conversation`.
    """
    conversation.stamp, conversation.filters = library_stamp(str(place.library)), {}
    if not (store := open_library(place)):
        return ""
    with store:
        pack = pack_library(store, embedder=None, anonymise=False)
    checker = resolve(pack, place, conversation, dose).checker
    conversation.filters = make_filters(checker.guidelines, conversation.warned)
    call = Call(event.tool, event.arguments) if event.kind == "call" else None
    if _identity(call) in conversation.held:
        return ""
    suspects = [
        guideline.check
        for guideline in checker.guidelines
        if guideline.check and guideline.id not in conversation.warned
        if _fits_arguments(guideline.check, call)
    ]
    if not suspects:
        return ""
    # Reading a long transcript takes seconds, and most checks look at the call alone.
    needs_history = any("arg" not in test for check in suspects for test in check.to_json()["if"])
    history = _history(_steps_before(place, event, call)) if needs_history else History()
    broken = [g for g in checker.broken_in(history, call) if g.id not in conversation.warned]
    if not broken:
        return ""
    conversation.held.append(_identity(call))
    conversation.warning += [guideline.id for guideline in broken]
    return format_warning(dict.fromkeys(g.text for g in broken), reply=call is None)


def make_filters(
    guidelines: Iterable[Guideline], warned: list[str]
) -> dict[str, list[list[list[str]]]]:
    """Describe the calls at which a check may fire, so that the rest need no library.

    Returns:
        For each tool's short name, a filter for each of its checks. A filter lists arguments, each
        with a pattern that it has to match. It never stops a call at which the check would fire.
    """
    filters = defaultdict(list)
    for check in dict.fromkeys(g.check for g in guidelines if g.check and g.id not in warned):
        tests = [
            [name, test["matches"]]
            for test in check.to_json()["if"]
            if "matches" in test and not test.get("not") and (name := _whole_argument(test))
        ]
        for tool in {tool.rpartition(".")[2].rpartition("__")[2] for tool in check.before}:
            if tool in SHELLS:  # every agent's hook calls the command line `command`
                renamed = [["command" if name == "cmd" else name, text] for name, text in tests]
                for shell in SHELLS:
                    filters[shell].append(renamed)
            else:
                filters[tool].append(tests)
    return dict(filters)


def _whole_argument(test: Mapping[str, Any]) -> str:
    """Return the name of the argument that a test reads, unless it reads a part of one, or none."""
    if "arg" not in test:
        return ""
    import jmespath

    path = jmespath.compile(test["arg"]).parsed
    return str(path["value"]) if path["type"] == "field" else ""


def _fits_arguments(check: Check, call: Call | None) -> bool:
    """Say whether the tests that look only at the call itself hold."""
    if not check.applies_to(call):
        return False
    data = check.to_json()
    own = Check.from_json(data | {"if": [test for test in data["if"] if "arg" in test]})
    return own.fires(History(), call)


def _identity(call: Call | None) -> str:
    """A repeated command is the same call, though the model may describe it anew."""
    if call and call.name in SHELLS:
        return digest(call.arguments.get("command", call.arguments.get("cmd")))
    return digest(call and (call.name, call.arguments))


def _steps_before(place: Place, event: Event, call: Call | None) -> tuple[Step, ...]:
    """Read the conversation so far. It may end with this call and its siblings, unanswered."""
    from memdose.integrations.coding_agents.transcript import read_transcript

    path = place.folder / Path(place.agent.own_transcript(event)).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"A check did not run, as there is no transcript at {path}.")
    run = read_transcript(place.agent, path).run
    steps, own = run.steps if run else (), _identity(call)
    for position, step in reversed(list(enumerate(steps))):
        if step.kind != "call":
            break
        is_waiting = not (step.text and step.answered)
        if is_waiting and _identity(Call(step.tool, step.arguments)) == own:
            return steps[:position]
    return steps


def _history(steps: Iterable[Step]) -> History:
    """The first prompt counts even if a script or another agent wrote it."""
    history = History()
    for step in steps:
        if step.kind == "call" and not step.rejected:
            history.add_call(Call(step.tool, step.arguments, step.text, step.error))
        elif step.kind == "user" and not (is_warning(step.text) or (step.harness and history.turn)):
            history.add_user(step.text)
    return history
