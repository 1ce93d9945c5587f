"""The tools that answer a request rightly, as a pass or an answer key shows them."""

from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Turn, Use
from memdose_distill.tool_calls.shell import EVERYDAY

Example = tuple[Turn, tuple[str, ...]]
"""A request, and the tools that answer it rightly."""


def right_calls(turn: Turn, log: Log) -> list[Use]:
    """Of a run that passed, or of a turn that kept to the key before a later one went wrong."""
    as_keyed = turn is not turn.trace.turns[-1] and all(use.key == "right" for use in turn.uses)
    if not (turn.trace.success or (as_keyed and log.keys_are_whole)):
        return []
    return [
        use
        for use in turn.uses
        if not (use.failed or use.empty or (use.key == "extra" and log.keys_are_whole))
        # Moving about and looking at files is every command line's business, and no one request's.
        and not (use.words and EVERYDAY.fullmatch(use.name))
    ]


def passed_with(turn: Turn, log: Log) -> tuple[str, ...]:
    return tuple(dict.fromkeys(use.name for use in right_calls(turn, log)))


def keyed(turn: Turn) -> tuple[str, ...]:
    """A key is the whole run's, so it is the last turn's only if the others were answered by it."""
    trace = turn.trace
    if trace.success or not trace.expected or turn is not trace.turns[-1]:
        return ()
    earlier = [use.name for use in trace.uses if use.turn is not turn]
    if earlier != trace.expected[: len(earlier)] or (len(trace.turns) > 1 and not earlier):
        return ()
    return tuple(dict.fromkeys(trace.expected[len(earlier) :]))


def examples_of(log: Log) -> list[list[Example]]:
    """From passes and then from keys, which are kept apart where keys list only the changes."""
    turns = [turn for trace in sorted(log.traces, key=lambda t: t.run) for turn in trace.turns]
    passes = [(turn, right) for turn in turns if (right := passed_with(turn, log))]
    keys = [(turn, right) for turn in turns if (right := keyed(turn))]
    return [_once_each(own) for own in ([passes + keys] if log.keys_are_whole else [passes, keys])]


def _once_each(examples: list[Example]) -> list[Example]:
    """Trials of one task are one example, and a few thousand are enough to propose from."""
    found: dict[object, Example] = {}
    for turn, right in examples:
        found.setdefault((turn.trace.scenario, turn.text, right), (turn, right))
    return list(found.values())[:2000]


def ran_on(turn: Turn) -> bool:
    """It made every call that the key asks for, and failed by making more."""
    trace = turn.trace
    done = trace.success is False and turn is trace.turns[-1] and not trace.missing
    kinds = [use.key for use in turn.uses if not use.failed]
    return done and "wrong" not in kinds and kinds[:1] == ["right"] and kinds[-1] == "extra"
