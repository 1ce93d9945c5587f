"""An argument that the agent fills in unasked, in a call that would otherwise have been right."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import IndexedCall, RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import show_path
from memdose_distill.records import Lesson


@dataclass(frozen=True)
class ExtraArgumentRule(Rule):
    """Runs fail when they pass this argument and the expected call does not."""

    tool: str
    path: str

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["ExtraArgumentRule"]:
        calls = (call for run in index.runs if run.success is False for call in run.calls)
        extras = {(call.name, path) for call in calls for path in call.extra_arguments}
        return (cls(tool, path) for tool, path in sorted(extras))

    @property
    def key(self) -> Key:
        return "unasked", self.tool, self.path

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(self.tool):
            if self.path not in call.extra_arguments:
                yield RuleOutcome(call, True, call.match == "right" or None)
            elif call.run.success or _is_only_fault(call):  # a default spelled out does no harm
                yield RuleOutcome(call, False, call.run.success)

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.breaking_fails() and evidence.harm_recurs()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        # Told to leave it out unless it is asked for, a small model always leaves it out.
        text = (
            f"In {self.tool}, pass as {show_path(self.path)} what the request gives for it, if "
            "anything, and make none up."
        )
        return lesson(text, f"calling {self.tool}", [self.tool])


def _is_only_fault(call: IndexedCall) -> bool:
    calls = call.run.calls
    if call.run.missing or any(each.match != "right" for each in calls):
        return False
    return sum(len(each.extra_arguments) for each in calls) == 1
