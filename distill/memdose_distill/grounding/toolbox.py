"""What an agent had to work with in every task: its tools, their arguments and usual values."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memdose_distill.grounding import settings
from memdose_distill.records import Run, Step
from memdose_distill.tool_calls.parse import calls_of
from memdose_dosing.storage import digest

QUOTED = re.compile(r"""(?<!\w)[`'"‘“]([^\s`'"‘“][^`'"’”\n]{0,79})[`'"’”](?!\w)""")  # noqa: RUF001
_CODE = re.compile(r"[A-Z]{2,4}")
"""Such as a currency or a country. Many scenarios share each, however many there are."""


@dataclass(frozen=True, slots=True)
class Toolbox:
    """The names and values that a lesson may use though its own runs do not show them."""

    tools: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    """Of the tools, of what code and shell commands called, and of all their arguments."""
    choices: frozenset[str] = frozenset()
    """The usual values of arguments that take only a few, and the usual codes."""
    has_shell: bool = False


Toolboxes = Mapping[str, Toolbox]
"""One toolbox for each environment, agent and project, under the key that `place_of` gives."""


def place_of(run: Run) -> str:
    """Give the key of the toolbox that a run belongs to."""
    return digest(run.environment, run.agent, run.project)


def expected_calls(run: Run) -> Sequence[Step]:
    """Give the calls that a benchmark expected of a run, if it lists any."""
    return run.expected if isinstance(run.expected, tuple) else ()


def step_text(step: Step) -> str:
    """Give all of a step as text to search: a call's tool and arguments, and what was said."""
    arguments = json.dumps(dict(step.arguments), ensure_ascii=False, default=str)
    return f"{step.tool} {arguments}\n{step.text}" if step.kind == "call" else step.text


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Give each plain value inside nested data as text, after the key that it stands under."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, name)
    elif isinstance(value, float):
        yield name, repr(value).removesuffix(".0")
    else:
        yield name, value if isinstance(value, str) else json.dumps(value, default=str)


def note_tools(run: Run) -> dict[str, Any]:
    """Summarise what one run shows of its agent's tools, as JSON that can be cached."""
    calls = calls_of(run)
    steps = [step for step in (*run.steps, *expected_calls(run)) if step.kind == "call"]
    passed = {pair for step in steps for pair in leaves(step.arguments)}
    # A call that was only ever refused may be to a tool that the agent made up.
    worked = [call for call in calls if call.status != "failed"]
    real = [step for step in steps if not step.error]
    return {
        "place": place_of(run),
        "scenario": digest(run.scenario_key),
        "tools": sorted({*run.tools, *(step.tool for step in real)}),
        "names": sorted(
            {name for call in worked for name in (call.tool, *call.arguments)}
            | {name for step in real for name, _ in leaves(step.arguments)}
        ),
        "values": sorted(pair for pair in passed if len(pair[1]) <= settings.MAX_CHOICE_LENGTH),
        "shell": any(call.form == "shell" for call in calls),
    }


def toolboxes(notes: Iterable[Mapping[str, Any]]) -> Toolboxes:
    """Group the results of `note_tools` by `place_of`, and build a toolbox from each group."""
    by_place = defaultdict(list)
    for note in notes:
        by_place[note["place"]].append(note)
    return {place: toolbox_of(own) for place, own in by_place.items()}


def toolbox_of(notes: Sequence[Mapping[str, Any]]) -> Toolbox:
    """Build one toolbox from results of `note_tools`."""
    users: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for note in notes:
        for name, value in note["values"]:
            users[name][value].add(note["scenario"])
    tools = frozenset(tool for note in notes for tool in note["tools"] if tool)
    return Toolbox(
        tools,
        tools.union(*(note["names"] for note in notes)),
        frozenset(
            value
            for values in users.values()
            for value, scenarios in values.items()
            if len(scenarios) >= settings.MIN_CHOICE_SCENARIOS
            and (len(values) <= settings.MAX_CHOICES or _CODE.fullmatch(value))
        ),
        any(note["shell"] for note in notes),
    )


def common_text(runs: Sequence[Run], toolbox: Toolbox) -> str:
    """Join all that is the same for every task of this agent, which any lesson may use."""
    steps = [step for run in runs for step in (*run.steps, *expected_calls(run))]
    return "\n".join(
        {run.instructions for run in runs}
        | {json.dumps(dict(run.tools), ensure_ascii=False, default=str) for run in runs}
        | {step.tool for step in steps}
        | {name for step in steps for name in step.arguments}
        | {name for step in steps for name, _ in leaves(step.arguments)}
        | toolbox.names
        | toolbox.choices
    )
