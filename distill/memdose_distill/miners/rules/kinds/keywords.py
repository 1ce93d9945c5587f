"""Functions that take no positional arguments: "Pass every argument by keyword"."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Claim
from memdose_distill.miners.rules.index import RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import list_names
from memdose_distill.records import Lesson


@dataclass(frozen=True)
class KeywordsRule(Rule):
    """Python code must name each argument. All such functions are one rule."""

    claims: tuple[Claim, ...]

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["KeywordsRule"]:
        if claims := tuple(claim for claim in errors.claims if claim.is_about_keywords):
            yield cls(claims)

    @property
    def key(self) -> Key:
        return ("by_position",)

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        return (outcome for claim in self.claims for outcome in claim.outcomes(index))

    def is_supported(self, evidence: Evidence) -> bool:
        return bool(evidence.broke_failed)

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        failures = [failure for claim in self.claims for failure in claim.failures]
        names = sorted({claim.tool for claim in self.claims})
        # A habit shown with many tools is general, and a list would draw a model to those tools.
        names = names if len(names) < 3 else []
        tools = list_names(f.call.name for f in failures) if names else "a function"
        text = f"Pass every argument of {tools} by keyword (name=value), never by position."
        return lesson(text, f"calling {tools}", names, (f.error.template for f in failures))
