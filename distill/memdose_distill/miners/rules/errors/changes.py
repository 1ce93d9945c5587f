"""Tools that changed while the log was written. The newer evidence wins."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import comb

from memdose_distill.miners.rules.check import check
from memdose_distill.miners.rules.errors.finding import Finding
from memdose_distill.miners.rules.learned import Learned
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import scenarios
from memdose_dosing.digest import digest

Learn = Callable[[Log, str], list[Learned]]
"""One tool's rules about its arguments, in a part of the log."""

_STATED, _INFERRED = 0.05, 0.002
"""How rarely chance would put an error's every occurrence so late."""


def across_changes(name: str, log: Log, learn: Learn) -> list[Learned]:
    """The rules on both sides of the tool's last change, for the arguments that it touched."""
    for start in _onsets(name, log):
        before = Log([trace for trace in log.traces if trace.order < start])
        after = Log([trace for trace in log.traces if trace.order >= start])
        if not (newer := [new for new in learn(after, name) if new.record.counts.broke_failed > 1]):
            continue
        earlier = {old.key: old for old in learn(before, name)}
        earlier |= {old.key: old for old in across_changes(name, before, learn)}
        found: list[Learned] = []
        for new in newer:
            olds = [old for old in earlier.values() if old.key[:3] == new.key]
            last = next((old for old in olds if not old.superseded), None)
            if check(new.rules, before).counts.broke_worked > 1 or (last and _rivals(last, new)):
                reason = f"{name} has changed, and later runs show this instead: {new.advice.text}"
                key = (*new.key, digest(_traits(new), length=8)) if last else new.key
                found += [replace(old, superseded=old.superseded or reason) for old in olds]
                found.append(replace(new, key=key, replaces=last.key if last else ()))
        if found:
            return found
    return []


def _onsets(name: str, log: Log) -> Iterator[int]:
    """Where an error that is now common first appeared, after many calls without it."""
    uses, errors = log.calls(name), defaultdict(list)
    for use in uses:
        for fault in use.faults if use.failed and not use.outlived else ():
            errors[fault.template, fault.traits].append(use)
    every = scenarios(uses)
    for (_, stated), failures in reversed(errors.items()):
        start, count = failures[0].trace.order, scenarios(failures)
        if count > 1 and start > uses[0].trace.order:
            since = scenarios(use for use in uses if use.trace.order >= start)
            chance = comb(since, count) / comb(every, count)
            dated = failures[0].trace.time and since < every
            if (stated and (dated or chance <= _STATED)) or chance <= _INFERRED:
                yield start


def _traits(learned: Learned) -> list[tuple[str, tuple[str, ...]]]:
    found = (rule.trait for rule in learned.rules if isinstance(rule, Finding))
    return sorted(set(filter(None, found)))


def _rivals(old: Learned, new: Learned) -> bool:
    """The tool states another list or limit of the same kind."""
    was, now = dict(_traits(old)), dict(_traits(new))
    stated = old.advice.stated and new.advice.stated
    return stated and any(was[kind] != now[kind] for kind in was.keys() & now.keys() - {"said"})
