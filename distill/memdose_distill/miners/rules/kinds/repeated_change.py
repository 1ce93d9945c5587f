"""Changes that failed runs make twice: "Once a call has made its change, do not make it again"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import call_checks
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check


@dataclass(frozen=True)
class RepeatedChangeRule(Rule):
    """A call of one of these tools that has worked is not made again at once."""

    names: tuple[str, ...]
    direct: tuple[str, ...]
    """The tools that a check watches: those that were repeated, or all of them if many were."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["RepeatedChangeRule"]:
        if any(run.success for run in index.runs):  # or else nothing could speak against it
            tools = (name for name, calls in index.by_tool.items() if calls[0].form != "shell")
            names = tuple(sorted(name for name in tools if not index.is_look_up(name)))
            repeated = {call.name for call in index.calls(*names) if call.repeats}
            watched = names if len(repeated) >= limits.MIN_TOOLS_FOR_HABIT else repeated
            yield cls(names, tuple(sorted(filter(index.is_direct, watched))))

    @property
    def key(self) -> Key:
        return ("twice",)

    @cached_property
    def checks(self) -> Sequence[Check]:
        return call_checks(self.direct, [{"repeats": True}])

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(*self.names):
            if self.checks and call.name in self.checks[0].before:
                repeats = firings.fires(self.checks[0], call)
            else:
                repeats = call.repeats is not None and call.repeats.worked
            if repeats and call.worked:
                yield RuleOutcome(
                    call, kept=False, worked=call.match == "right" or call.run.success
                )

    def is_supported(self, evidence: Evidence) -> bool:
        enough = evidence.counts.broke_failed >= limits.MIN_SCENARIOS_UNSTATED
        return enough and evidence.breaking_fails()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        text = (
            "Once a call has made its change, do not make the same call again. "
            "Go on to the next step, or reply."
        )
        return lesson(text, "a call has made a change")
