"""A bounded sample of a log's calls to propose rules from, the same for any order of the runs."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from heapq import nsmallest
from typing import Any, NamedTuple, TypeVar

from memdose_distill.miners.rules.log.faults import Fault, leaf
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, scenarios
from memdose_distill.tool_calls.effects import only_reads, words_of

T = TypeVar("T")

_SIZE = 50


class Group(NamedTuple):
    """Failures of one tool with one kind of complaint."""

    name: str
    kind: str
    argument: str
    template: str


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    use: Use
    fault: Fault
    twin: Use | None = None
    """The most alike working call in the same scenario: the fix that another run found."""

    @property
    def recovered(self) -> bool:
        return self.use.fix is not None

    @property
    def blameless(self) -> bool:
        """A call with all the same values has worked."""
        fix = self.use.fix or self.twin
        return fix is not None and self.use.values.items() <= fix.values.items()

    @property
    def group(self) -> Group:
        return Group(self.use.name, self.fault.kind, self.fault.argument, self.fault.template)


class Survey:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.worked = cache(self._worked)
        seen: dict[str, list[Use]] = defaultdict(list)
        self.failing: dict[str, list[Use]] = {}
        for name, uses in sorted(log.by_tool.items()):
            for use in uses:
                # A harness explains its own tools, in a prompt that the log does not hold.
                if use.status == "failed" and not use.built_in:
                    self.failing.setdefault(name, []).append(use)
                    for fault in use.faults:
                        seen[fault.template].append(use)
        self.outages = {error for error, uses in seen.items() if _passes_by_itself(uses)}
        """Errors that the same call often outlives."""

    def cases(self, name: str) -> list[Case]:
        """The tool's failures that did not simply pass."""
        groups = defaultdict(list)
        for use in self.failing.get(name, ()):
            for fault in use.faults:
                groups[fault.kind, fault.argument, fault.template, fault.traits].append(
                    (use, fault)
                )
        near = defaultdict(list)
        for use in self._right(name):
            near[use.trace.scenario].append(use)
        cases = []
        for _, found in sorted(groups.items()):
            lasting = [(use, fault) for use, fault in found if not use.outlived]
            chosen = sample(lasting, lambda pair: pair[0], lambda use: use.trace.run)
            group = [
                Case(use, fault, _twin(use, near[use.trace.scenario])) for use, fault in chosen
            ]
            retried = sum(
                bool(u.fix and u.values.items() <= u.fix.values.items()) for u, _ in lasting
            )
            if found[0][1].template in self.outages and retried < len(found) - len(lasting):
                # Where plain retries are the usual cure, what else came before a retry is chance.
                group = [case for case in group if not (case.recovered and case.blameless)]
            cases += group
        return cases

    @cached_property
    def by_kin(self) -> dict[tuple[str, bool], set[tuple[str, Any]]]:
        """Tools and the values that have worked in them, for each kin of argument."""
        found: dict[tuple[str, bool], set[tuple[str, Any]]] = defaultdict(set)
        for name in self.log.by_tool:
            for use in self.worked(name):
                for path, held in use.values.items():
                    found[kin(path)].update((name, value) for value in held)
        return found

    def _worked(self, name: str) -> list[Use]:
        return sample(self._right(name), lambda use: use, lambda use: use.trace.scenario)

    def _right(self, name: str) -> list[Use]:
        """An agent that never recovers still shows the right call, if its runs have a key."""
        failed = {use.trace.run: use.trace for use in self.failing.get(name, ())}
        due = [use for trace in failed.values() for use in trace.due if use.name == name]
        return [use for use in self.log.calls(name) if use.worked and not use.empty] + due


def _passes_by_itself(failures: Sequence[Use]) -> bool:
    """Look-ups before the retry do not count against that, unless it is always the same one."""
    if 4 * sum(use.outlived for use in failures) >= len(failures):
        return True
    retried = [use for use in failures if use.fix and use.fix.signature == use.signature]
    idle = [use for use in retried if all(only_reads(other.name) for other in use.between)]
    looks = Counter(name for use in idle for name in {other.name for other in use.between})
    return 2 * len(idle) > len(failures) and max(looks.values(), default=0) < 0.8 * len(idle)


def sample(items: Iterable[T], use_of: Callable[[T], Use], within: Callable[[Use], str]) -> list[T]:
    """Those with the smallest hashes. Equal calls `within` one run or scenario count once."""
    kept: dict[str, tuple[str, int, T]] = {}
    for item in items:
        use = use_of(item)
        key, rank = use.signature + within(use), (use.trace.run, use.index)
        if key not in kept or rank < kept[key][:2]:
            kept[key] = (*rank, item)
    keys = nsmallest(_SIZE, kept, key=lambda key: (zlib.crc32(key.encode(errors="replace")), key))
    return [kept[key][2] for key in keys]


def differences(one: Use, other: Use) -> set[str]:
    old, new = one.values, other.values
    return {path for path in {*old, *new} if repr(old.get(path)) != repr(new.get(path))}


def _twin(failure: Use, working: Sequence[Use]) -> Use | None:
    few = nsmallest(8, working, key=lambda use: (use.signature, use.trace.run, use.index))
    return min(few, key=lambda use: len(differences(failure, use)), default=None)


def grouped(cases: Iterable[Case]) -> list[list[Case]]:
    groups: dict[Group, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    return list(groups.values())


def spread(cases: Iterable[Case]) -> int:
    return scenarios(case.use for case in cases)


def runs_in(cases: Iterable[Case]) -> int:
    return len({case.use.trace.run for case in cases})


@lru_cache(maxsize=4096)
def kin(path: str) -> tuple[str, bool]:
    """Arguments of one kin hold one kind of thing: `file_path` and `destination_path`."""
    words = words_of(leaf(path))
    shared = words and words[-1] in ("path", "date", "time", "email", "currency", "url")
    return words[-1] if shared else "_".join(words), path.endswith("[]")
