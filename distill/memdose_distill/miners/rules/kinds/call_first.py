"""A call that others fail without: "Call open_session before upload"."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import REQUIRED, call_checks
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Claim
from memdose_distill.miners.rules.index import RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson, order_topic
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import error_in_brackets, list_names, show_call, show_path
from memdose_distill.records import Lesson
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_dosing.checks import Check


@dataclass(frozen=True)
class CallFirstRule(Rule):
    """The tool `first` must be called before each tool that has a claim here."""

    first: str
    claims: tuple[Claim, ...]

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["CallFirstRule"]:
        by_step = defaultdict(list)
        for claim in errors.claims:
            if claim.first:
                by_step[claim.first].append(claim)
        return (cls(first, tuple(claims)) for first, claims in by_step.items())

    @property
    def key(self) -> Key:
        return "first", self.first

    @cached_property
    def checks(self) -> Sequence[Check]:
        own = [claim.check for claim in self.claims if claim.check]
        # A rule ships one check, so tools that need the same test share it.
        tools: dict[str, set[str]] = defaultdict(set)
        for check in own:
            tools[json.dumps(check.to_json()["if"])].update(check.before)
        shared = (
            check
            for tests, names in tools.items()
            if len(names) > 1
            for check in call_checks(names, json.loads(tests))
        )
        return [*shared, *own]

    @property
    def covers(self) -> Set[Key]:
        return {order_topic(self.first, claim.tool) for claim in self.claims}

    @property
    def is_stated(self) -> bool:
        return any(claim.stated for claim in self.claims)

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        return (outcome for claim in self.claims for outcome in claim.outcomes(index, firings))

    def is_supported(self, evidence: Evidence) -> bool:
        if evidence.has_lapsed():
            return False
        return evidence.harm_recurs() or (self.is_stated and bool(evidence.broke_failed))

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        failures = list(dict.fromkeys(f for claim in self.claims for f in claim.failures))
        failed = [failure.call for failure in failures]
        main, detail = max(self.claims, key=lambda claim: len(claim.failures)), ""
        if main.constraint == REQUIRED:
            detail = f", and pass {show_path(main.path)} from its result"
        elif main.path and not main.path.startswith(POSITIONAL):
            detail = f", for the same {show_path(main.path)}"
        fixes = [other for call in failed for other in call.between if other.name == self.first]
        step = show_call(fixes, failed) if fixes else self.first
        tools = list_names(call.name for call in failed)
        verb = "Run" if step.startswith("`") else "Call"
        return lesson(
            f"{verb} {step} before {tools}{detail}{error_in_brackets(failures)}.",
            f"calling {tools}",
            [*sorted({call.name for call in failed}), self.first],
            (failure.error.template for failure in failures),
        )
