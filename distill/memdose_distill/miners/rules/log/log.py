"""One environment's runs, in the order of time, with each failure linked to what followed it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from memdose_distill.miners.rules.log.faults import leaf
from memdose_distill.miners.rules.log.noting import trace_of
from memdose_distill.miners.rules.log.operands import mark_operands
from memdose_distill.miners.rules.log.records import RECASED, TOLD, Trace, Turn, Use
from memdose_distill.miners.rules.log.refusals import mark_refusals
from memdose_distill.tool_calls.effects import only_reads
from memdose_distill.tool_calls.records import POSITIONAL

_LOOK_AHEAD = 12
ADDRESS = "email address"
"""The one kind of value that is known by its look, whatever its argument is called."""


class Log:
    def __init__(self, traces: Sequence[Trace]) -> None:
        self.traces = traces
        self.by_tool: dict[str, list[Use]] = {}
        for trace in traces:
            for use in trace.uses:
                self.by_tool.setdefault(use.name, []).append(use)

    def calls(self, *names: str) -> list[Use]:
        return [use for name in names for use in self.by_tool.get(name, ())]

    def failures(self, names: Iterable[str], error: str) -> list[Use]:
        """The calls of these tools that failed with an error of this template."""
        return [use for name in names for use in self._by_error.get((name, error), ())]

    def offers(self, name: str) -> bool:
        """Whether the agent has the tool. A log that lists no tools cannot say that it has not."""
        return name in self.by_tool or name in self.documented or not self.documented

    def harmless(self, name: str) -> bool:
        """It only looks: so its name says, or runs pass with calls of it that the key lacks."""
        return only_reads(name) or name in self._unasked

    @cached_property
    def projects(self) -> set[str]:
        return {trace.project for trace in self.traces}

    @cached_property
    def traced(self) -> dict[str, list[tuple[Use, str]]]:
        """By their kind, the arguments whose values the user did not give."""
        found = defaultdict(list)
        for uses in self.by_tool.values():
            for use in uses if uses[0].form != "shell" and not uses[0].built_in else ():
                for path, origin in use.origins.items():
                    if origin not in (TOLD, RECASED):
                        found[value_kind(use, path)].append((use, path))
        found.pop("", None)
        return found

    @cached_property
    def keyed(self) -> set[str]:
        """The tools that answer keys list."""
        return {name for trace in self.traces for name in trace.expected or ()}

    @cached_property
    def keys_are_whole(self) -> bool:
        """They list the look-ups too, since most of those that passing runs make are in them."""
        looks = [u for name in self.by_tool if only_reads(name) for u in self.calls(name) if u.key]
        kinds = Counter(use.key for use in looks if use.trace.success)
        return kinds["right"] > 2 * kinds["extra"] + 2

    @cached_property
    def always_keyed(self) -> set[str]:
        """Those that every key lists, where keys differ: they say nothing of what a task is."""
        keys = {frozenset(trace.expected) for trace in self.traces if trace.expected}
        return set(frozenset.intersection(*keys)) if len(keys) > 1 else set()

    @cached_property
    def turns_needing(self) -> dict[str, list[Turn]]:
        """By tool, the turns that call it, and the last turns of the runs whose key has it."""
        found: dict[str, list[Turn]] = {}
        for trace in self.traces:
            for turn in trace.turns:
                due = trace.expected if turn is trace.turns[-1] else None
                for name in {*(use.name for use in turn.uses), *(due or ())}:
                    found.setdefault(name, []).append(turn)
        return found

    @cached_property
    def _by_error(self) -> dict[tuple[str, str], list[Use]]:
        found = defaultdict(list)
        for name, uses in self.by_tool.items():
            for use in uses:
                for template in {fault.template for fault in use.faults} if use.failed else ():
                    found[name, template].append(use)
        return found

    @cached_property
    def documented(self) -> dict[str, str]:
        """The tools that agents were shown, with a signature where the prompt gave one."""
        lines = {line for text in {t.documented for t in self.traces} for line in text.splitlines()}
        return {line.partition("(")[0]: line for line in sorted(lines)}

    @cached_property
    def returned(self) -> dict[str, set[str]]:
        """Values of the fields of results, by the field's name."""
        found = defaultdict(set)
        for trace in sorted(self.traces, key=lambda trace: trace.run)[:300]:
            for name, values in json.loads(trace.returned).items():
                found[name].update(values)
        return dict(found)

    @cached_property
    def _unasked(self) -> set[str]:
        found = set()
        for name, uses in self.by_tool.items():
            extra = [use for use in uses if use.trace.success and use.key == "extra" and use.worked]
            if len(extra) > sum(use.key == "right" for use in uses) + 1:
                found.add(name)
        return found


def value_kind(use: Use, path: str) -> str:
    value = use.values[path][0]
    if isinstance(value, str) and "@" in value[1:] and "." in value and " " not in value:
        return ADDRESS
    return "" if path.startswith(POSITIONAL) else leaf(path)


def logs_of(notes: Iterable[tuple[str, Any]]) -> dict[str, Log]:
    """By environment, since two of them can give one tool different rules."""
    traces = defaultdict(list)
    for id, note in notes:
        traces[note[0]].append(trace_of(id, note))
    return {name: _linked(found) for name, found in sorted(traces.items())}


def _linked(traces: list[Trace]) -> Log:
    if all(trace.time for trace in traces):  # or else the order of arrival has to stand for time
        traces.sort(key=lambda trace: (trace.time, trace.run))
    mark_operands([use for trace in traces for use in trace.uses])
    log = Log(traces)
    mark_refusals(log.by_tool)
    for order, trace in enumerate(traces):
        trace.order = order
        for use in trace.uses:
            if use.status == "failed":
                _follow(use)
            else:
                trace.first.setdefault(use.name, use.index)
    return log


def _follow(failure: Use) -> None:
    between = []
    for use in failure.trace.uses[failure.index + 1 : failure.index + 1 + _LOOK_AHEAD]:
        if use.worked and use.name == failure.name:
            failure.fix = use
            break
        if not use.failed:
            between.append(use)
    if failure.fix:
        # What is done again on every try, as in `cd app && make`, is no part of the cure.
        before = failure.trace.uses[max(failure.index - 4, 0) : failure.index]
        again = {use.signature for use in before if use.step == failure.step}
        failure.between = [use for use in between if use.signature not in again]
    else:
        failure.between = between
