"""Documented functions that tasks expect and the agent forgets: "To move file, call move_file"."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.records import Lesson
from memdose_distill.tool_calls.effects import words_of


@dataclass(frozen=True)
class ForgottenToolRule(Rule):
    """Runs fail when they never call this function, which their prompt lists with its signature."""

    name: str

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["ForgottenToolRule"]:
        names = sorted(index.expected_tools - index.always_expected)
        return (cls(name) for name in names if index.documented.get(name, name) != name)

    @property
    def key(self) -> Key:
        return "instead", self.name

    @property
    def topics(self) -> Set[Key]:
        return {self.key}

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for run in index.runs:
            if self.name in (run.expected or ()):
                called = any(call.name == self.name for call in run.calls)
                # A run that ended while it was looking things up never came to the call.
                stopped = any(c.empty or (c.failed and c.reads) for c in run.calls[-1:])
                yield RuleOutcome(run.turns[-1], called, None if stopped else run.success)

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.breaking_fails()  # once is enough, since the advice only repeats the prompt

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        return reminder_of(self.name, index)


def reminder_of(name: str, index: RunIndex, errors: Iterable[str] = ()) -> Lesson:
    """Repeat a function's whole signature, which the agent has lost in a long list."""
    job = " ".join(words_of(name.rpartition(".")[2]))
    text = f"To {job}, call {index.documented.get(name, name)}."
    return lesson(text, f"you need to {job}", [name], errors)
