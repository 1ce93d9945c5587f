"""One pass over the runs, keeping a bounded sample that does not depend on their order."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Generic, NamedTuple, TypeVar

from distill.miners.evidence.attempts import Use
from distill.miners.evidence.faults import Fault, leaf
from distill.run import Run

T = TypeVar("T")

_SIZE = 150
_SIGNATURE = re.compile(r"\b([A-Za-z_]\w*(?:\.\w+)+|[a-z]+_\w+)\(")
_FIELD = re.compile(r"""["'](\w+)["']: ?["']([^"'\n]{1,80})["']""")


class Sample(Generic[T]):
    """The items with the smallest hashes. Of items with one key, that of the lowest rank."""

    def __init__(self) -> None:
        self._kept: dict[bytes, tuple[Any, T]] = {}
        self._ceiling = b"\xff" * 9

    def add(self, key: object, rank: Any, item: T) -> None:
        code = blake2b(repr(key).encode(), digest_size=8).digest()
        if code > self._ceiling or (code in self._kept and self._kept[code][0] <= rank):
            return
        self._kept[code] = (rank, item)
        if len(self._kept) > _SIZE:
            del self._kept[max(self._kept)]
            self._ceiling = max(self._kept)

    def items(self) -> list[T]:
        return [self._kept[code][1] for code in sorted(self._kept)]


class Group(NamedTuple):
    """Failures of one tool with one kind of complaint."""

    name: str
    kind: str
    argument: str
    template: str


@dataclass(frozen=True, slots=True)
class Case:
    attempt: Use
    fault: Fault
    twin: Use | None = None
    """The most alike working call in the same scenario: the fix that another run found."""

    @property
    def recovered(self) -> bool:
        return self.attempt.fix is not None

    @property
    def blameless(self) -> bool:
        """A call with all the same values has worked."""
        fix = self.attempt.fix or self.twin
        return fix is not None and self.attempt.values.items() <= fix.values.items()

    @property
    def group(self) -> Group:
        return Group(self.attempt.name, self.fault.kind, self.fault.argument, self.fault.template)


@dataclass
class Survey:
    """What one environment's runs show."""

    working: dict[str, Sample[Use]] = field(default_factory=lambda: defaultdict(Sample))
    failing: dict[Group, Sample[Case]] = field(default_factory=lambda: defaultdict(Sample))
    returned: dict[str, Sample[str]] = field(default_factory=lambda: defaultdict(Sample))
    """Values of fields in tool results, by the name of the field."""
    documented: set[str] = field(default_factory=set)
    """Functions that the agent's instructions show."""
    _prompts: set[int] = field(default_factory=set)

    def add(self, run: Run, attempts: Sequence[Use]) -> None:
        if hash(run.instructions) not in self._prompts:
            self._prompts.add(hash(run.instructions))
            self.documented.update(_SIGNATURE.findall(run.instructions))
        for attempt in attempts:
            rank = (run.id, attempt.step)
            if attempt.worked:
                key = (run.scenario, attempt.signature, sorted(attempt.before))
                self.working[attempt.name].add(key, rank, attempt)
            for fault in attempt.faults:
                case = Case(attempt, fault)
                self.failing[case.group].add(
                    (run.id, attempt.signature, min(attempt.repeats, 2)), rank, case
                )

    def worked(self, name: str) -> list[Use]:
        return self.working[name].items() if name in self.working else []

    def outages(self) -> set[str]:
        """Errors that often go away when the same call is simply made again."""
        passing: dict[str, list[bool]] = defaultdict(list)
        for group, cases in self.failing.items():
            passing[group.template] += [case.attempt.passing for case in cases.items()]
        return {template for template, seen in passing.items() if 4 * sum(seen) >= len(seen)}

    def unseen_arguments(self) -> set[str]:
        """Names of failing arguments whose own tool has too seldom worked to show their form."""
        return {
            leaf(path)
            for group, cases in self.failing.items()
            if scenarios(self.worked(group.name)) < 3
            for case in cases.items()
            if case.fault.kind == "refusal" and not case.fault.traits
            for path in case.attempt.values
        }

    def add_results(self, run: Run, wanted: Collection[str]) -> None:
        for step in run.steps:
            if step.kind == "call" and not step.error:
                for name, value in _FIELD.findall(step.text[:20_000]):
                    if name in wanted:
                        self.returned[name].add(value, 0, value)


def scenarios(attempts: Iterable[Use]) -> int:
    return len({attempt.scenario for attempt in attempts})


def spread(cases: Iterable[Case]) -> int:
    return scenarios(case.attempt for case in cases)


def runs_in(cases: Iterable[Case]) -> int:
    return len({case.attempt.run for case in cases})
