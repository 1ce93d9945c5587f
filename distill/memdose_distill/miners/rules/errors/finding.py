"""A rule about one tool's arguments or order, as data that the checker can replay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion
from memdose_distill.miners.rules.errors.survey import Case
from memdose_distill.miners.rules.log.faults import Fault
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use
from memdose_distill.miners.rules.log.traits import Trait


@dataclass(frozen=True, slots=True)
class Finding:
    key: tuple[str, ...]
    """Findings with one key are one rule. Its first part is the kind of rule."""
    cases: tuple[Case, ...]
    path: str = ""
    trait: Trait | None = None
    stated: bool = False
    """The error itself said so."""

    def kept_by(self, use: Use) -> bool | None:
        return use.keeps(self.path, self.trait) if self.trait else None

    def replay(self, log: Log) -> Iterator[Occasion]:
        errors = {_about(case.fault) for case in self.cases}
        for use in log.calls(self.cases[0].use.name):
            if use.status == "worked":
                if not use.empty and (kept := self.kept_by(use)) is not None:
                    yield Occasion(use, kept, True)
            elif use.failed and not use.outlived and not errors.isdisjoint(map(_about, use.faults)):
                yield Occasion(use, bool(self.kept_by(use)), False)
                if use.fix and self.kept_by(use.fix) is None:
                    yield Occasion(use.fix, True, True)  # the tool's word for it has to do


def _about(fault: Fault) -> tuple[str, str]:
    return fault.argument, fault.template


def unexplained(cases: Sequence[Case], found: Sequence[Finding]) -> list[Case]:
    done = {id(case) for finding in found for case in finding.cases}
    return [case for case in cases if id(case) not in done]


def argument_key(name: str, path: str) -> tuple[str, ...]:
    return "argument", name, path.removesuffix("[]")
