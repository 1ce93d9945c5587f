"""What the user says must be converted: "First call get_postcode, then get_route with that"."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import call_checks, to_jmespath
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import RunIndex, recurs
from memdose_distill.miners.rules.kinds.value_source import source_topic, went_well
from memdose_distill.miners.rules.origins import GIVEN, NO_TOOL
from memdose_distill.miners.rules.rule import Key, Rule, form_topic, lesson, order_topic
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import show_path
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check


@dataclass(frozen=True)
class ConvertedValueRule(Rule):
    """The tool takes these arguments only as a look-up gives them, and not as the user does."""

    tool: str
    paths: tuple[str, ...]
    look_up: str
    one_call_each: bool
    """The look-up is made once for each of several arguments."""
    direct: bool

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["ConvertedValueRule"]:
        for tool in errors.samples.failed:
            good = [c for c in index.calls(tool) if c.worked and c.form != "shell" and not c.empty]
            origins = Counter(item for call in good for item in call.origins.items())
            paths = defaultdict(list)
            for (path, origin), count in sorted(origins.items()):
                if origin not in (*NO_TOOL, tool) and count >= limits.MIN_AGREEMENT * len(good):
                    paths[origin].append(path)
            for look_up in filter(index.is_look_up, paths):
                turns = {call.turn for call in good}
                made = sum(call.name == look_up for turn in turns for call in turn.calls)
                count = len(paths[look_up])
                each = count > 1 and made >= limits.NEARLY_ALL * count * len(good)
                yield cls(
                    tool, tuple(paths[look_up]), look_up, each, index.is_direct(tool, look_up)
                )

    @property
    def key(self) -> Key:
        return "translated", self.tool, *self.paths

    @cached_property
    def checks(self) -> Sequence[Check]:
        paths = f"[{', '.join(map(to_jmespath, self.paths))}]"
        test = {"seen": paths, "in": self.look_up, "not": True}
        return call_checks([self.tool], [test]) if self.direct else []

    @property
    def covers(self) -> Set[Key]:
        """To give the form of such a value, such as "digits only", would invite making one up."""
        topics = {topic(self.tool, p) for p in self.paths for topic in (form_topic, source_topic)}
        return {*topics, order_topic(self.tool, self.look_up)}

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.calls(self.tool):
            if all(path in call.values for path in self.paths):
                # The index also knows a value that was rounded, or passed through a variable.
                broken = any(call.origins.get(path) != self.look_up for path in self.paths)
                if broken and self.checks:
                    broken = firings.fires(self.checks[0], call)
                yield RuleOutcome(call, not broken, went_well(call, self.paths[0]))

    def is_supported(self, evidence: Evidence) -> bool:
        failed = [call for call in evidence.breaking_calls if call.failed]
        as_given = [c for c in failed if any(c.origins.get(path) == GIVEN for path in self.paths)]
        return (
            evidence.usually_kept()
            and recurs(evidence.kept_worked, limits.MIN_SCENARIOS_UNSTATED)
            and recurs(failed if self.one_call_each else as_given)
        )

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        names = " and ".join(map(show_path, self.paths))
        if self.one_call_each:
            how = f" for each of {names}, then call {self.tool} with the results"
        else:
            how = f", then call {self.tool} with {names} from its result"
        failed = (call for call in evidence.breaking_calls if call.failed)
        return lesson(
            f"First call {self.look_up}{how}.",
            f"calling {self.tool}",
            [self.tool, self.look_up],
            (error.template for call in failed for error in call.errors),
            about_arguments=True,
        )
