"""Arguments that a tool accepts and the task does not, wrong in the same way each time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import (
    FORM_KINDS,
    VERBATIM,
    Constraint,
    allows,
    breach_tests,
    call_checks,
    forms_of,
    phrase,
)
from memdose_distill.miners.rules.contrast import unit_of, vocabulary_of
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, recurs
from memdose_distill.miners.rules.parsed_errors import is_identity
from memdose_distill.miners.rules.rule import Key, Rule, argument_topic, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import show_path
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check


@dataclass(frozen=True)
class ConventionRule(Rule):
    """The expected calls keep a constraint that the failed runs' calls break, with no error."""

    tool: str
    path: str
    constraint: Constraint
    wrong_calls: tuple[IndexedCall, ...]

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["ConventionRule"]:
        wrong = defaultdict(list)
        for run in sorted((r for r in index.runs if r.success is False), key=lambda run: run.id):
            for call in run.calls:
                for path in call.expected_values:
                    wrong[call.name, path].append(call)
        for (tool, path), calls in sorted(wrong.items(), key=lambda item: item[0]):
            sample = tuple(calls[: limits.SAMPLE_SIZE])
            for constraint in _constraints(path, sample) if recurs(sample) else ():
                rule = cls(tool, path, constraint, sample)
                if recurs([call for call in sample if rule._explains(call)]):
                    yield rule

    @property
    def key(self) -> Key:
        return "convention", self.tool, self.path

    @cached_property
    def checks(self) -> Sequence[Check]:
        if self.wrong_calls[0].form != "json":
            return []
        return call_checks([self.tool], breach_tests(self.path, self.constraint))

    @property
    def topics(self) -> Set[Key]:
        return {argument_topic(self.tool, self.path)}

    @property
    def demand(self) -> Constraint:
        return self.constraint

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(self.tool):
            kept = self._kept_by(call)
            if self.path in call.expected_values and not call.run.success:
                yield RuleOutcome(call, bool(kept), False if kept or self._explains(call) else None)
                # The expected value is one more call that worked.
                right = allows(self.constraint, call.expected_values[self.path][0])
                if right is not None:
                    yield RuleOutcome(call, right, True)
            elif kept is not None and (call.match in ("right", "wrong") or call.run.success):
                yield RuleOutcome(call, kept, None if call.failed else True)

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.harm_recurs() and not evidence.broke_worked

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        left_out = all(self.path not in call.values for call in self.wrong_calls)
        verb, how = "always pass" if left_out else "pass", phrase(self.constraint)
        text = (
            f"In {self.tool}, {verb} {show_path(self.path)} {how}: otherwise the call works, but "
            "the task fails."
        )
        return lesson(text, f"calling {self.tool}", [self.tool])

    def _explains(self, wrong: IndexedCall) -> bool:
        """Say whether keeping the constraint would have put a wrong call right."""
        if self.constraint.kind in FORM_KINDS and wrong.name in wrong.run.missing:
            return False  # it may do the work of several expected calls, and no form mends that
        # A unit cannot be seen in one value, but a call with a wrong value has missed it.
        return self.constraint.kind == "said" or self._kept_by(wrong) is False

    def _kept_by(self, call: IndexedCall) -> bool | None:
        if self.constraint.kind == "one_of" and self.path not in call.values:
            return False
        return call.keeps(self.path, self.constraint)


def _constraints(path: str, calls: Sequence[IndexedCall]) -> Iterator[Constraint]:
    """Yield the likeliest first. None holds an expected value, unless many scenarios share it."""
    pairs = [(c.run.scenario, c.values.get(path, ()), c.expected_values[path]) for c in calls]
    if unit := unit_of(pairs):
        yield unit
    yield VERBATIM
    right = [(scenario, value) for scenario, _, values in pairs for value in values]
    if len({repr(value) for _, value in right}) >= limits.MIN_SCENARIOS_UNSTATED:
        shared = set.intersection(*(forms_of(value) for _, value in right))
        forms = [form for form in shared if form.kind in FORM_KINDS]
        yield from sorted(forms, key=lambda form: (FORM_KINDS.index(form.kind), form))
    # Where more calls of the tool were expected, as in paging, this one's value is one of several.
    several = any(call.name in call.run.missing for call in calls)
    words = None if several or is_identity(path) else vocabulary_of(right)
    if words and words.kind == "one_of" and len(dict(right)) >= limits.MIN_SCENARIOS_UNSTATED:
        yield words
