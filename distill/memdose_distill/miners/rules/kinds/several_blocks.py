"""A harness that runs one block of code a reply: "Put one command block in each reply"."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import RunIndex, Turn
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.records import Lesson


@dataclass(frozen=True)
class SeveralBlocksRule(Rule):
    """The harness refused replies for holding more than one block."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["SeveralBlocksRule"]:
        if any(run.refused_replies for run in index.runs):
            yield cls()

    @property
    def key(self) -> Key:
        return ("several_blocks",)

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for run in index.runs:
            for step in run.refused_replies:
                yield RuleOutcome(Turn(run, step, run.turns[0].text, ()), False, False)

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.harm_recurs()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        text = (
            "Put just one code block in each reply: a reply with several is refused, and none of "
            "them runs. Join commands with `&&`, or send the next one after the result."
        )
        return lesson(text, "writing a reply that runs a command")
