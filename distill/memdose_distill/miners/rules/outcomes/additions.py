"""Calls that would have been right, but for something that the agent added of its own accord."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion, Rule, check
from memdose_distill.miners.rules.learned import Advice, Learned, shown
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, recurs


@dataclass(frozen=True, slots=True)
class Unasked:
    """An argument that the key's call does not have."""

    name: str
    path: str

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            if self.path not in use.surplus:
                yield Occasion(use, True, use.key == "right" or None)
            elif use.trace.success or _otherwise_right(use):  # a default spelled out does no harm
                yield Occasion(use, False, use.trace.success)


@dataclass(frozen=True, slots=True)
class Padded:
    """The user's own words, with more around them."""

    name: str
    path: str

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            given = use.values.get(self.path, [None])[0]
            right = (use.wanted.get(self.path) or [given])[0]
            texts = isinstance(given, str) and isinstance(right, str)
            if use.key in ("right", "wrong") and texts and " " in right and right in use.turn.text:
                if given == right:
                    yield Occasion(use, True, True)
                elif right in given:
                    yield Occasion(use, False, use.trace.success)


def additions(log: Log) -> Iterator[Learned]:
    uses = [use for trace in log.traces if trace.success is False for use in trace.uses]
    for name, path in sorted({(use.name, path) for use in uses for path in use.surplus}):
        # Told to leave it out unless it is asked for, a small model always leaves it out.
        text = f"pass as {shown(path)} what the request gives for it, if anything, and make none up"
        yield from _checked(Unasked(name, path), ("unasked", name, path), text, log)
    for name, path in sorted({(use.name, path) for use in uses for path in use.wanted}):
        text = f"where the request words {shown(path)}, pass just those words and add nothing"
        yield from _checked(Padded(name, path), ("padded", name, path), text, log)


def _checked(rule: Rule, key: tuple[str, ...], text: str, log: Log) -> Iterator[Learned]:
    record, name = check([rule], log), key[1]
    if record.needed and recurs(record.broke_failed):
        yield Learned(key, [rule], record, Advice(f"In {name}, {text}.", f"calling {name}", [name]))


def _otherwise_right(use: Use) -> bool:
    trace = use.trace
    alone = len(use.surplus) == 1 and not any(o.surplus for o in trace.uses if o is not use)
    return alone and not trace.missing and all(other.key == "right" for other in trace.uses)
