"""The user's own words, passed with more around them: "Pass just those words and add nothing"."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import show_path
from memdose_distill.records import Lesson


@dataclass(frozen=True)
class PaddedTextRule(Rule):
    """Runs fail when they add to the text that the request gives for this argument."""

    tool: str
    path: str

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["PaddedTextRule"]:
        calls = (call for run in index.runs if run.success is False for call in run.calls)
        wrong = {(call.name, path) for call in calls for path in call.expected_values}
        return (cls(tool, path) for tool, path in sorted(wrong))

    @property
    def key(self) -> Key:
        return "padded", self.tool, self.path

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(self.tool):
            given = call.values.get(self.path, [None])[0]
            right = call.expected_values.get(self.path, [given])[0]
            if call.match not in ("right", "wrong"):
                continue
            is_text = isinstance(given, str) and isinstance(right, str) and " " in right
            if is_text and right in call.turn.text and right in given:
                kept = given == right
                yield RuleOutcome(call, kept=kept, worked=kept or call.run.success)

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.breaking_fails() and evidence.harm_recurs()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        text = (
            f"In {self.tool}, if the request gives the text for {show_path(self.path)}, pass just "
            "those words and add nothing."
        )
        return lesson(text, f"calling {self.tool}", [self.tool])
