"""A number that the user gives in another unit or currency, and that failed runs do not convert."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import number_of
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, recurs
from memdose_distill.miners.rules.origins import GIVEN, NO_TOOL
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import show_path
from memdose_distill.records import Lesson


@dataclass(frozen=True)
class UnconvertedNumberRule(Rule):
    """Where a task expects the look-up, this argument is its result and not the user's number.

    Other tasks may take the number as it is, so only the request tells, and there is no check.
    """

    tool: str
    path: str
    look_up: str

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["UnconvertedNumberRule"]:
        calls = (call for run in index.runs if run.success is False for call in run.calls)
        wrong = {(c.name, p) for c in calls for p in c.expected_values if _is_users_number(c, p)}
        for tool, path in sorted(wrong):
            converted = (call for call in index.calls(tool) if _was_converted(call, path))
            sources = {call.origins[path] for call in converted}
            yield from (cls(tool, path, name) for name in sorted(sources) if index.is_look_up(name))

    @property
    def key(self) -> Key:
        return "unconverted", self.tool, self.path, self.look_up

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(self.tool):
            if self.look_up in (call.run.expected or ()) and call.match in ("right", "wrong"):
                right = self.path not in call.expected_values
                if call.origins.get(self.path) == self.look_up:
                    yield RuleOutcome(call, True, right)
                elif _is_users_number(call, self.path):
                    yield RuleOutcome(call, False, right or call.run.success)

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.breaking_fails() and evidence.harm_recurs() and recurs(evidence.kept_worked)

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        text = (
            f"If the request gives {show_path(self.path)} in another unit or currency than "
            f"{self.tool} takes, first call {self.look_up}, and pass its result."
        )
        return lesson(text, f"calling {self.tool}", [self.tool, self.look_up])


def _is_users_number(call: IndexedCall, path: str) -> bool:
    return call.origins.get(path) == GIVEN and number_of(call.values[path][0]) is not None


def _was_converted(call: IndexedCall, path: str) -> bool:
    """Say whether a decimal came from a tool that had been given a number of the user's."""
    source = call.origins.get(path, GIVEN)
    if source in NO_TOOL or not isinstance(call.values[path][0], float):
        return False
    earlier = (each for each in call.turn.calls if each.name == source)
    return any(_is_users_number(each, own) for each in earlier for own in each.origins)
