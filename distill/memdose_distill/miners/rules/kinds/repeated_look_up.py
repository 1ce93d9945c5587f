"""Look-ups that the agent loops on: "Do not repeat a call straight after it has worked"."""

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
from memdose_distill.miners.rules.wording import list_names
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check
from memdose_dosing.records import REPEATED


@dataclass(frozen=True)
class RepeatedLookUpRule(Rule):
    """These look-ups give the same result when they are repeated at once."""

    names: tuple[str, ...]
    is_habit: bool
    """The agent does it with many tools, and no tool is there to be polled."""
    direct: tuple[str, ...]
    """The tools that a check watches: for a habit, those that it has not yet looped on too."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["RepeatedLookUpRule"]:
        look_ups = filter(index.is_look_up, sorted(index.by_tool))
        evidence = {name: Evidence(_repeats(name, index)) for name in look_ups}
        polled = {name for name, own in evidence.items() if own.broke_worked}
        names = tuple(n for n, own in evidence.items() if own.broke_failed and n not in polled)
        if names:
            is_habit = len(names) >= limits.MIN_TOOLS_FOR_HABIT and not polled
            yield cls(
                names, is_habit, tuple(filter(index.is_direct, evidence if is_habit else names))
            )

    @property
    def key(self) -> Key:
        return "waste", "result"

    @cached_property
    def checks(self) -> Sequence[Check]:
        return call_checks(self.direct, [{"repeats": True}])

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        """Compare the results of the two calls, which a check made beforehand cannot do."""
        return (outcome for name in self.names for outcome in _repeats(name, index))

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.counts.broke_failed >= limits.MIN_SCENARIOS_UNSTATED

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        names = () if self.is_habit else self.names
        call = f"call to {list_names(names)}" if names else "call"
        text = (
            f"Do not repeat a {call} straight after it has worked: it gives the same result again. "
            "Use that result, or reply if the request is done."
        )
        return lesson(text, f"a {call} has worked", names, [REPEATED], kind="optimisation")


def _repeats(name: str, index: RunIndex) -> Iterator[RuleOutcome]:
    """A repeat works if it gets another result. Two looks do no harm, but three are a loop."""
    for call in index.calls(name):
        if (last := call.repeats) and last.worked:
            changed = call.result_hash != last.result_hash
            if changed or last.repeats:
                yield RuleOutcome(call, False, changed)
