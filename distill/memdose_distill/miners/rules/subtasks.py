"""Worked examples: how right answers did one subtask, with each value replaced by its origin.

A subtask is a call, with the calls of its turn that gave it a value or nearly always prepare for
it. A whole turn is too large a unit: a small model makes every call that it is shown.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import combinations, islice

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.examples import right_calls
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, Turn, count_scenarios
from memdose_distill.miners.rules.rule import lesson
from memdose_distill.records import Citation, Lesson
from memdose_dosing.storage import digest

Calls = Sequence[IndexedCall]

NO_EXAMPLE = (
    "This is not an example, and no model sees it. It records the requests that needed no example, "
    "so that similar requests get none."
)


def worked_examples(environment: str, index: RunIndex) -> Iterator[Lesson]:
    """Yield an example of each subtask that several scenarios did in the same way.

    The requests that teach none go into one last lesson, which names no tool and is never shown.
    Retrieval is a vote of the nearest past requests, and these are the votes against.
    """

    def example(text: str, tools: tuple[str, ...], at: Sequence[tuple[Turn, int]]) -> Lesson:
        return replace(
            lesson(text, "", tools, kind="example", by_request=True),
            rule=f"example:{digest(environment, *tools, length=12)}",
            citations=tuple(sorted({Citation(turn.run.id, (step,)) for turn, step in at})),
            requests=tuple(sorted({turn.text for turn, _ in at})),
        )

    answers = _right_answers(index)
    preparations = _preparations([_tools(calls) for calls in answers.values()])
    ways: dict[tuple[str, ...], dict[str, list[IndexedCall]]] = defaultdict(dict)
    for calls in answers.values():
        for part in filter(_can_be_shown, _subtasks(calls, preparations)):
            ways[_tools(part)].setdefault(_describe(part), []).append(part[-1])
    taught: set[Turn] = set()
    for tools, by_text in sorted(ways.items()):
        text = max(sorted(by_text), key=lambda text: count_scenarios(by_text[text]))
        calls = [call for own in by_text.values() for call in own]
        if (
            count_scenarios(calls) >= limits.MIN_SCENARIOS_UNSTATED
            and count_scenarios(by_text[text]) >= limits.MIN_SCENARIOS
        ):
            taught.update(call.turn for call in calls)
            yield example(text, tools, [(call.turn, call.step) for call in calls])
    others = [(turn, turn.step) for turn in answers if turn not in taught]
    if taught and others:
        yield example(NO_EXAMPLE, (), others)


def _right_answers(index: RunIndex) -> dict[Turn, Calls]:
    """Sample requests by their hash, so that the sample changes little as the log grows."""
    turns: dict[str, list[Turn]] = defaultdict(list)
    for run in sorted(index.runs, key=lambda run: run.id):
        for turn in run.turns:
            turns[turn.text].append(turn)
    requests = sorted(filter(str.strip, turns), key=digest)
    answers = filter(None, (_usual_answer(turns[request], index) for request in requests))
    return dict(islice(answers, limits.MAX_EXAMPLE_REQUESTS))


def _usual_answer(turns: Sequence[Turn], index: RunIndex) -> tuple[Turn, Calls] | None:
    """Return one of these turns with its calls, or None if no answer is known to be right.

    There are no calls if the agent rightly only replied, or if scenarios answer the same words
    differently, as with "Yes, go ahead".
    """
    by_scenario = {
        turn.run.scenario: (turn, calls)
        for turn in turns
        if (calls := right_calls(turn, index)) or (turn.run.success and not turn.calls)
    }
    ways = Counter(_tools(calls) for _, calls in by_scenario.values())
    for turn, calls in by_scenario.values():
        if ways[_tools(calls)] >= limits.MIN_AGREEMENT * len(by_scenario):
            return turn, calls[: limits.MAX_CALLS_IN_EXAMPLE_TURN]
    return next(((turn, ()) for turn, _ in by_scenario.values()), None)


def _preparations(answers: Sequence[Sequence[str]]) -> set[tuple[str, str]]:
    """Find the pairs of tools of which the first nearly always comes before the second."""
    uses = Counter(tool for tools in answers for tool in tools)
    pairs = Counter(pair for tools in answers for pair in combinations(tools, 2))
    return {
        pair
        for pair, count in pairs.items()
        if count >= max(limits.MIN_SCENARIOS_UNSTATED, limits.MIN_AGREEMENT * uses[pair[1]])
    }


def _subtasks(calls: Calls, preparations: Set[tuple[str, str]]) -> Iterator[Calls]:
    """Yield each call that no later one needs, after the calls that it needs."""
    parts: list[set[int]] = []
    for position, call in enumerate(calls):
        needed = (
            part
            for earlier, part in zip(calls, parts, strict=False)
            if earlier.name in call.origins.values() or (earlier.name, call.name) in preparations
        )
        parts.append({position}.union(*needed))
    return ([calls[i] for i in sorted(p)] for p in parts if not any(p < other for other in parts))


def _tools(calls: Calls) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call.name for call in calls))


def _arguments(call: IndexedCall) -> list[str]:
    return [path for path in call.values if "." not in path and "[]" not in path]


def _can_be_shown(calls: Calls) -> bool:
    """A command, or an argument with no name, says nothing once its value is gone."""
    return len(calls) <= limits.MAX_PROCEDURE_STEPS and all(
        call.form != "shell" and not call.built_in and all(map(str.isidentifier, _arguments(call)))
        for call in calls
    )


def _describe(calls: Calls) -> str:
    def origin(call: IndexedCall, name: str) -> str:
        source = call.origins.get(name) or call.origins.get(f"{name}[]")
        if source in _tools(calls):
            return f"<from the result of {source}>"
        value = call.values.get(f"{name}[]", call.values[name])[0]
        asked = str(value).removesuffix(".0").lower() in call.turn.text.lower()
        return "<from the request>" if asked else "<as the conversation implies>"

    return ", then ".join(
        f"{call.name}({', '.join(f'{name}={origin(call, name)}' for name in _arguments(call))})"
        for call in calls
    )
