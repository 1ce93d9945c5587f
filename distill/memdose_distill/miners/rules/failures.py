"""Samples of failed and working calls to propose rules from, the same for any order of the runs."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from typing import Any

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import (
    ABSENT,
    Constraint,
    breach_tests,
    call_checks,
    leaf,
)
from memdose_distill.miners.rules.evidence import RuleOutcome
from memdose_distill.miners.rules.index import IndexedCall, IndexedRun, RunIndex
from memdose_distill.miners.rules.parsed_errors import ParsedError
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_dosing.checks import Check

FIRST_POSITIONAL = f"{POSITIONAL}1"

_VALUE_TYPES = ("path", "date", "time", "email", "currency", "url")


@dataclass(eq=False)
class Failure:
    """A failed call, and one complaint in its error."""

    call: IndexedCall
    error: ParsedError
    run: IndexedRun
    step: int
    neighbours: Sequence[IndexedCall]
    """The working calls of that tool in the same scenario."""

    @cached_property
    def fix(self) -> IndexedCall | None:
        """The run's own fix, or else the most similar call that worked in the same scenario."""
        if self.call.fix:
            return self.call.fix
        few = nsmallest(
            limits.MAX_TWINS, self.neighbours, key=lambda c: (c.signature, c.run.id, c.position)
        )
        return min(few, key=lambda call: len(changed_paths(self.call, call)), default=None)

    @cached_property
    def changes(self) -> set[str]:
        """The paths at which the fix differs."""
        return changed_paths(self.call, self.fix) if self.fix else set()

    @property
    def recovered(self) -> bool:
        return self.call.fix is not None


def changed_paths(one: IndexedCall, other: IndexedCall) -> set[str]:
    old, new = one.values, other.values
    return {path for path in {*old, *new} if repr(old.get(path)) != repr(new.get(path))}


def by_error(failures: Iterable[Failure]) -> list[list[Failure]]:
    """Group failures by tool and complaint."""
    groups = defaultdict(list)
    for failure in failures:
        error = failure.error
        groups[failure.call.name, error.kind, error.argument, error.template].append(failure)
    return list(groups.values())


def value_type(path: str) -> tuple[str, bool]:
    """Return what arguments share if they hold one sort of thing: `file_path`, `target_path`."""
    words = words_of(leaf(path))
    known = words and words[-1] in _VALUE_TYPES
    return words[-1] if known else "_".join(words), path.endswith("[]")


@dataclass(frozen=True)
class Claim:
    """One constraint on the calls of one tool, and the failures that it explains."""

    failures: tuple[Failure, ...]
    path: str = ""
    constraint: Constraint | None = None
    """None where the error asks more of the argument than can be tested."""
    stated: bool = False
    """The error itself said so."""
    first: str = ""
    """The tool that has to be called first, if that is what the claim comes to."""
    main_path: str = ""
    """The argument whose rule this claim belongs to, if that is not `path`."""

    @property
    def tool(self) -> str:
        return self.failures[0].call.name

    @cached_property
    def check(self) -> Check | None:
        """A check that fires on a call which breaks the claim, where there can be one."""
        if not self.constraint or self.failures[0].call.form != "json":
            return None
        tests = breach_tests(self.path, self.constraint)
        return next(iter(call_checks([self.tool], tests)), None)

    @property
    def is_about_keywords(self) -> bool:
        """Whether the claim is that a Python function takes no positional arguments."""
        is_python = self.failures[0].call.form == "python"
        return is_python and (self.path, self.constraint) == (FIRST_POSITIONAL, ABSENT)

    def kept_by(self, call: IndexedCall) -> bool | None:
        return call.keeps(self.path, self.constraint) if self.constraint else None

    def outcomes(self, index: RunIndex, firings: Firings | None = None) -> Iterator[RuleOutcome]:
        """Yield the tool's working calls, and those that failed with one of the claim's errors.

        With `firings`, the check says which calls broke the claim. Without, as while claims are
        being searched for, the values in the index do.
        """
        errors = {(f.error.argument, f.error.template) for f in self.failures}
        for call in index.by_tool.get(self.tool, ()):
            kept = self.kept_by(call)
            if kept is not None and firings and self.check:
                kept = not firings.fires(self.check, call)
            if call.worked:
                if kept is not None and not call.empty:
                    yield RuleOutcome(call, kept, True)
                continue
            same_error = any((error.argument, error.template) in errors for error in call.errors)
            if call.failed and same_error and not call.retry_worked:
                yield RuleOutcome(call, bool(kept), False)
                if call.fix and self.kept_by(call.fix) is None:
                    yield RuleOutcome(call.fix, True, True)  # only the tool can tell


def not_in(claims: Iterable[Claim], failures: Iterable[Failure]) -> list[Failure]:
    """Return the failures that none of the claims explains."""
    explained = {failure for claim in claims for failure in claim.failures}
    return [failure for failure in failures if failure not in explained]


class CallSamples:
    """For each tool, a bounded sample of its failures and of its working calls."""

    def __init__(self, index: RunIndex) -> None:
        self.index = index
        self.failed: dict[str, list[IndexedCall]] = {}
        by_template = defaultdict(list)
        for name, calls in sorted(index.by_tool.items()):
            for call in calls:
                # A harness explains its own tools, in a prompt that the log does not hold.
                if call.failed and not call.built_in:
                    self.failed.setdefault(name, []).append(call)
                    for error in call.errors:
                        by_template[error.template].append(call)
        self.outages = {template for template, calls in by_template.items() if _is_outage(calls)}
        """The errors that often pass by themselves."""
        self._working: dict[str, list[IndexedCall]] = {}

    def working(self, name: str) -> list[IndexedCall]:
        """Return a sample of a tool's right calls. Equal calls count once in each scenario."""
        if name not in self._working:
            self._working[name] = _sample((c.run.scenario, c) for c in self._right_calls(name))
        return self._working[name]

    def failures(self, name: str) -> list[Failure]:
        """Return a sample of each of a tool's errors, without those that a plain retry got past."""
        groups: dict[tuple[Any, ...], dict[IndexedCall, ParsedError]] = defaultdict(dict)
        for call in self.failed.get(name, ()):
            for e in call.errors:
                groups[e.template, e.kind, e.argument, e.constraints].setdefault(call, e)
        neighbours = defaultdict(list)
        for call in self._right_calls(name):
            neighbours[call.run.scenario].append(call)
        failures: list[Failure] = []
        for (template, *_), errors in sorted(groups.items(), key=lambda group: group[0]):
            lasting = [call for call in errors if not call.retry_worked]
            chosen = _sample((call.run.id, call) for call in lasting)
            # Where a plain retry is the usual fix, whatever else came before one is chance.
            plain_retries = len(errors) - len(lasting)
            if template in self.outages and sum(map(_same_values_worked, lasting)) < plain_retries:
                chosen = [call for call in chosen if not _same_values_worked(call)]
            failures += (
                Failure(call, errors[call], call.run, call.step, neighbours[call.run.scenario])
                for call in chosen
            )
        return failures

    @cached_property
    def values_by_type(self) -> dict[tuple[str, bool], set[tuple[str, Any]]]:
        """For each `value_type`, pairs of a tool and a value that has worked in it."""
        found: dict[tuple[str, bool], set[tuple[str, Any]]] = defaultdict(set)
        for name in self.index.by_tool:
            for call in self.working(name):
                for path, values in call.values.items():
                    found[value_type(path)].update((name, value) for value in values)
        return found

    def _right_calls(self, name: str) -> list[IndexedCall]:
        """Where an agent never recovers, its runs' expected calls still show the right call."""
        runs = dict.fromkeys(call.run for call in self.failed.get(name, ()))
        corrected = [call for run in runs for call in run.corrected if call.name == name]
        return [
            call for call in self.index.calls(name) if call.worked and not call.empty
        ] + corrected


def _same_values_worked(call: IndexedCall) -> bool:
    return call.fix is not None and call.values.items() <= call.fix.values.items()


def _is_outage(failed: Sequence[IndexedCall]) -> bool:
    """Look-ups before a retry do not count against an outage, unless it is always the same one."""
    if sum(call.retry_worked for call in failed) >= limits.MIN_OUTAGE_SHARE * len(failed):
        return True
    retried = [call for call in failed if call.fix and call.fix.signature == call.signature]
    only_looked = [call for call in retried if all(other.reads for other in call.between)]
    look_ups = Counter(name for call in only_looked for name in {c.name for c in call.between})
    same_look_up = max(look_ups.values(), default=0) >= limits.MIN_AGREEMENT * len(only_looked)
    return 2 * len(only_looked) > len(failed) and not same_look_up


def _sample(calls: Iterable[tuple[str, IndexedCall]]) -> list[IndexedCall]:
    """Return the calls with the smallest hashes. Equal calls with the same label count once."""
    kept: dict[str, IndexedCall] = {}
    for label, call in calls:
        first = kept.setdefault(call.signature + label, call)
        if (call.run.id, call.position) < (first.run.id, first.position):
            kept[call.signature + label] = call
    ranked = sorted((zlib.crc32(key.encode(errors="replace")), key) for key in kept)
    return [kept[key] for _, key in ranked[: limits.SAMPLE_SIZE]]
