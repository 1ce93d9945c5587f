"""Calls of tools that do not exist: "Call send_mail, not mail_send, which does not exist"."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from math import log

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Failure, by_error
from memdose_distill.miners.rules.index import RunIndex, count_runs
from memdose_distill.miners.rules.kinds.forgotten_tool import reminder_of
from memdose_distill.miners.rules.kinds.recovery import fixes_for
from memdose_distill.miners.rules.rule import Key, Rule, error_topic, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.records import Lesson
from memdose_distill.tool_calls.effects import only_reads
from memdose_dosing.text import content_words


@dataclass(frozen=True)
class UnknownToolRule(Rule):
    """The tools of these failures do not exist."""

    failures: tuple[Failure, ...]
    name: str = ""
    """What the advice warns of. Empty for Python, where a small model copies any name it sees."""
    meant: str = ""
    """The real tool that the agent most likely meant."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["UnknownToolRule"]:
        groups: dict[tuple[str, str], list[Failure]] = defaultdict(list)
        for failures in by_error(f for f in errors.unexplained if f.error.kind == "no_tool"):
            call = failures[0].call
            if call.form == "shell":
                if not any(fixes_for(failure.call) for failure in failures):
                    not_installed = "not found" in failures[0].error.text
                    groups[call.tool if not_installed else call.name, ""] += failures
                continue
            meant = _likely_meant(failures, index)
            if meant and Evidence(_outcomes(call.name, meant, index)).breaking_fails():
                groups["", meant] += failures
            else:
                groups["" if call.form == "python" else call.name, ""] += failures
        return (cls(tuple(failures), name, meant) for (name, meant), failures in groups.items())

    @property
    def key(self) -> Key:
        return ("instead", self.meant) if self.meant else ("no_tool", self.name)

    @property
    def topics(self) -> Set[Key]:
        return {error_topic(f.call.name, f.error.template) for f in self.failures}

    @property
    def covers(self) -> Set[Key]:
        return {self.key}

    @property
    def is_stated(self) -> bool:
        return self.failures[0].call.form != "python"

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for name in sorted({failure.call.name for failure in self.failures}):
            yield from _outcomes(name, self.meant, index)

    def is_supported(self, evidence: Evidence) -> bool:
        if not evidence.breaking_fails():
            return False
        # Once may be a typing error, unless it cost the run.
        costly = evidence.lost_a_run() and (
            self.meant or (self.name and count_runs(self.failures) > 1)
        )
        return evidence.harm_recurs() or bool(costly)

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        call, errors = self.failures[0].call, [f.error.template for f in self.failures]
        if self.meant and call.form == "python":
            return reminder_of(self.meant, index, errors)
        if self.meant:
            text = f"Call {self.meant}, not {call.name}, which does not exist."
            return lesson(text, f"calling {self.meant}", [call.name, self.meant], errors)
        if not self.name:
            text = "Call only functions that are documented, by their exact names; never guess one."
            return lesson(text, "choosing a function", errors=errors)
        if call.form == "shell" and self.name == call.tool:
            text = f'Do not run {self.name}: it is not installed (error: "command not found").'
        else:
            text = f"Do not call {self.name}: it does not exist."
        return lesson(text, f"calling {self.name}", [self.name], errors)


def _outcomes(name: str, meant: str, index: RunIndex) -> Iterator[RuleOutcome]:
    for call in index.calls(name):
        # A run that needed no call of the tool that was supposedly meant refutes the guess.
        needed = call.run.first_call if call.run.success else call.run.expected
        refuted = call.worked or (bool(meant) and needed is not None and meant not in needed)
        if refuted or any(error.kind == "no_tool" for error in call.errors):
            yield RuleOutcome(call, False, refuted)


def _likely_meant(failures: Sequence[Failure], index: RunIndex) -> str:
    """Return the expected tool, or the real one that shares most rare words with the call."""
    call = failures[0].call
    expected = {name for f in failures for name in f.run.expected or ()} - index.always_expected
    if len(expected) == 1 and only_reads(min(expected)) == call.reads:
        return expected.pop()
    real = {name for name, calls in index.by_tool.items() if any(each.worked for each in calls)}
    known = {name: name for name in real} | index.documented
    known.pop(call.name, None)
    module, _, function = call.name.rpartition(".")
    words = {name: content_words(line.removeprefix(module)) for name, line in known.items()}
    frequency = Counter(word for found in words.values() for word in found)
    in_call = content_words(" ".join([function, *call.values]))
    in_request = {stem for failure in failures for stem in failure.call.turn.stems}
    called_next = Counter(f.call.between[0].name for f in failures if f.call.between)

    def score(name: str) -> float:
        shared = sum(
            log(1 + len(known) / frequency[word]) * (2 * (word in in_call) + (word in in_request))
            for word in sorted(words[name])
        )
        same_module, tried = name.startswith(f"{module}."), 2 * called_next[name] > len(failures)
        return shared * (1 + same_module) * (1 + tried)

    best, *others = sorted(known, key=lambda name: (-score(name), name)) or [""]
    if not best or (others and score(best) <= limits.MIN_NAME_MARGIN * score(others[0])):
        return ""
    # A tool that changes things must never be offered to code that wished only to look.
    return best if only_reads(best) == call.reads and in_call & words[best] else ""
