"""An error that the agent keeps running into unchanged: "Do not repeat a call that failed"."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Failure, by_error
from memdose_distill.miners.rules.index import RunIndex, count_scenarios
from memdose_distill.miners.rules.parsed_errors import sounds_like_outage
from memdose_distill.miners.rules.rule import Key, Rule, error_topic, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import quote_error
from memdose_distill.records import Lesson


@dataclass(frozen=True)
class FailedRepeatRule(Rule):
    """After this error, the same call never works."""

    failures: tuple[Failure, ...]

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["FailedRepeatRule"]:
        for failures in by_error(errors.unexplained):
            error = failures[0].error
            if error.kind == "refusal" and not sounds_like_outage(error.template):
                yield cls(tuple(failures))

    @property
    def key(self) -> Key:
        # Rule ids are made from keys, so this one stays as released libraries have it.
        return "refusal", "other", self.failures[0].error.template

    @property
    def topics(self) -> Set[Key]:
        return {error_topic(self.failures[0].call.name, self.failures[0].error.template)}

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        first = self.failures[0]
        return repeats_after_error(first.call.name, first.error.template, index)

    def is_supported(self, evidence: Evidence) -> bool:
        needed = max(limits.MIN_SCENARIOS_UNSTATED, count_scenarios(self.failures) / 2)
        return not evidence.broke_worked and evidence.counts.broke_failed >= needed

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson | None:
        name, template = self.failures[0].call.name, self.failures[0].error.template
        if not (quote := quote_error(self.failures)):
            return None
        text = (
            f"Do not repeat a call to {name} that failed with {quote}: the same call fails again. "
            "Change it, or take another way."
        )
        return lesson(text, f"{name} has failed", [name], [template], kind="optimisation")


def repeats_after_error(name: str, template: str, index: RunIndex) -> Iterator[RuleOutcome]:
    """Yield each call that repeats one which has just failed with this error."""
    for failed in index.failed_calls([name], template):
        for call in failed.run.calls[failed.position + 1 : failed.position + 2]:
            if call.repeats:
                yield RuleOutcome(call, False, call.worked)
