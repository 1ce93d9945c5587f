"""Changes that failed runs make twice: "Once a call has made its change, do not make it again"."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.records import Lesson


@dataclass(frozen=True)
class RepeatedChangeRule(Rule):
    """A call of one of these tools that has worked is not made again at once."""

    names: tuple[str, ...]

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["RepeatedChangeRule"]:
        if any(run.success for run in index.runs):  # or else nothing could speak against it
            tools = (name for name, calls in index.by_tool.items() if calls[0].form != "shell")
            yield cls(tuple(sorted(name for name in tools if not index.is_look_up(name))))

    @property
    def key(self) -> Key:
        return ("twice",)

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(*self.names):
            if call.worked and (last := call.repeats) and last.worked:
                yield RuleOutcome(
                    call, kept=False, worked=call.match == "right" or call.run.success
                )

    def is_supported(self, evidence: Evidence) -> bool:
        enough = evidence.counts.broke_failed >= limits.MIN_SCENARIOS_UNSTATED
        return enough and evidence.breaking_fails()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        text = "Once a call has made its change, do not make the same call again."
        return lesson(text, "a call has made a change")
