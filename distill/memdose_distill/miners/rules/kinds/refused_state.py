"""A state in which a call is refused: "Do not call cancel when get_order shows it shipped"."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import call_checks, to_jmespath
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Failure, by_error
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, recurs
from memdose_distill.miners.rules.parsed_errors import is_identity, is_personal
from memdose_distill.miners.rules.rule import Key, Rule, error_topic, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import error_in_brackets
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check
from memdose_dosing.text import content_words


@dataclass(frozen=True)
class RefusedStateRule(Rule):
    """A call fails where a look-up of the same thing has shown one of `states` in a field."""

    failures: tuple[Failure, ...]
    look_up: str
    argument: str
    """The argument that both calls have, such as `order_id`."""
    field: str
    states: tuple[str, ...]

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["RefusedStateRule"]:
        for failures in by_error(errors.unexplained):
            call = failures[0].call
            if call.form != "json" or failures[0].error.kind != "refusal":
                continue
            working = defaultdict(set)
            for each in errors.samples.working(call.name):
                for place, state in _states_before(each).items():
                    working[place].add(state)
            seen: dict[tuple[str, str, str], dict[str, list[Failure]]] = {}
            for failure in failures:
                for place, state in _states_before(failure.call).items():
                    seen.setdefault(place, defaultdict(list))[state].append(failure)
            words = content_words(failures[0].error.text)
            for (look_up, argument, field), by_state in sorted(seen.items(), key=lambda x: x[0]):
                fine = working[look_up, argument, field]
                # Any field may differ by chance, so the error has to speak of this one.
                named = not words.isdisjoint(content_words(" ".join([field, *by_state, *fine])))
                states = tuple(sorted(s for s in by_state if recurs(by_state[s]) and s not in fine))
                explained = sum(len(by_state[state]) for state in states)
                if named and fine and explained >= limits.MOST * sum(map(len, by_state.values())):
                    yield cls(tuple(failures), look_up, argument, field, states)

    @property
    def key(self) -> Key:
        return "state", self.tool, self.look_up, self.field

    @property
    def tool(self) -> str:
        return self.failures[0].call.name

    @property
    def topics(self) -> Set[Key]:
        return {error_topic(self.tool, self.failures[0].error.template), self.key}

    @cached_property
    def checks(self) -> Sequence[Check]:
        test = {"result": self.look_up, "same": self.argument, "path": to_jmespath(self.field)}
        test["matches"] = f"^(?:{'|'.join(self.states)})$"
        return call_checks([self.tool], [test])

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(self.tool) if self.checks else ():
            if (self.look_up, self.argument, self.field) in _states_before(call):
                worked = None if call.retry_worked else call.worked
                yield RuleOutcome(call, not firings.fires(self.checks[0], call), worked)

    def is_supported(self, evidence: Evidence) -> bool:
        kept = evidence.counts.kept_worked
        return evidence.harm_recurs() and not evidence.broke_worked and kept >= limits.MIN_SCENARIOS

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        states = " or ".join(s if s in ("true", "false") else f'"{s}"' for s in self.states)
        text = (
            f"Do not call {self.tool} when {self.look_up} shows `{self.field}` {states} for that "
            f"`{self.argument}`: it fails{error_in_brackets(self.failures)}. Take another way, or "
            "say that it cannot be done."
        )
        errors = [self.failures[0].error.template]
        return lesson(text, f"calling {self.tool}", [self.tool, self.look_up], errors)


def _states_before(call: IndexedCall) -> dict[tuple[str, str, str], str]:
    """Return what look-ups of the same thing last showed, by look-up, argument and field."""
    return {
        (name, argument, field): state
        for name, argument, position in call.earlier_calls
        for field, state in call.run.calls[position].state.items()
        if field != argument and not (is_identity(field) or is_personal(field))
    }
