"""An error that is worth knowing before the call, where the log shows only that it does harm."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.contrast import source_of
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Failure
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, count_runs, recurs
from memdose_distill.miners.rules.parsed_errors import names_a_state, states_a_rule
from memdose_distill.miners.rules.rule import Key, Rule, error_topic, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import (
    error_words,
    gives_an_order,
    in_quotes,
    list_names,
    show_path,
)
from memdose_distill.records import Lesson
from memdose_distill.tool_calls.error_text import GAP
from memdose_distill.tool_calls.shell import EVERYDAY
from memdose_dosing.text import content_words

_UNRELATED = "is a sentence from a tool's output that does not seem to be about that tool"


@dataclass(frozen=True)
class RequirementRule(Rule):
    """The rule is what the error says. Only the error shows a breach, so no call can refute it."""

    failures: tuple[Failure, ...]
    what_to_check: str
    """Empty where the error states a rule, and so says by itself what to do."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["RequirementRule"]:
        by_template = defaultdict(list)  # several tools may share an error
        for failure in errors.unexplained:
            call, error = failure.call, failure.error
            if error.kind == "refusal" and not (call.words and EVERYDAY.fullmatch(call.name)):
                by_template[error.template].append(failure)
        for template, failures in by_template.items():
            stated = states_a_rule(template)
            if not (stated or names_a_state(template)) or all(f.error.in_prompt for f in failures):
                continue
            harmed = [failure for failure in failures if _did_harm(failure.call)]
            # One scenario is enough if the rule is stated whole, and has cost several of its runs.
            lost = count_runs(failure for failure in harmed if failure.run.success is False)
            enough = recurs(harmed) or (stated and GAP not in template and lost > 1)
            if enough and 2 * len(harmed) >= len(failures):
                what = "" if stated else _what_to_check(failures, index, errors)
                if stated or what:
                    yield cls(tuple(failures), what)

    @property
    def key(self) -> Key:
        return "refusal", self.template

    @property
    def template(self) -> str:
        return self.failures[0].error.template

    @property
    def names(self) -> list[str]:
        return sorted({failure.call.name for failure in self.failures})

    @property
    def topics(self) -> Set[Key]:
        return {error_topic(name, self.template) for name in self.names}

    @property
    def is_stated(self) -> bool:
        return states_a_rule(self.template)

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call in index.failed_calls(self.names, self.template):
            yield RuleOutcome(call, False, call.retry_worked)

    def is_supported(self, evidence: Evidence) -> bool:
        harmful = evidence.harm_recurs() or (self.is_stated and evidence.lost_a_run())
        return harmful and evidence.breaking_fails()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson | None:
        failures, words = self.failures, error_words(self.failures)
        kinds = {constraint.kind for f in failures for constraint in f.error.constraints}
        if "one_of" in kinds or (kinds and GAP not in words):
            return None  # it was read as a constraint, and the log refuted that
        if self.is_stated and words.rstrip(".").endswith(GAP):
            return None  # what it demands is the part that was left out
        tools = list_names(failure.call.name for failure in failures)
        quote = in_quotes(words, limits.MAX_STATED_QUOTE)
        if self.is_stated:
            text = f"When calling {tools}, keep to its rule: {quote}."
        else:
            what = self.what_to_check
            text = f"Before calling {tools}, check {what}, so that it does not fail with {quote}."
        is_order = any(gives_an_order(sentence, failures) for sentence in words.split(". "))
        related = _is_about_call(words, failures) or any(f.recovered for f in failures)
        doubt = _UNRELATED if is_order or (self.is_stated and not related) else ""
        return lesson(text, f"calling {tools}", self.names, [self.template], doubt=doubt)


def _what_to_check(failures: Sequence[Failure], index: RunIndex, errors: ErrorAnalysis) -> str:
    """Say how an agent can foresee an error that only names a state, if the log shows a way.

    The state of a thing that the error names can be known only from a look-up. Any other error must
    have been got past by changing the argument that it blames, and nothing else.
    """
    argument, *others = {failure.error.argument for failure in failures}
    if others or not argument:
        return ""
    source = source_of(errors.samples.working(failures[0].call.name), argument)
    if source and index.is_look_up(source):
        return f"{show_path(argument)} against the result of {source}"
    mended = [f for f in failures if f.recovered and f.changes == {argument} and not f.error.echoes]
    return show_path(argument) if recurs(mended) else ""


def _did_harm(failed: IndexedCall) -> bool:
    """An error that the next try gets past has said all that a guideline could say."""
    if failed.run.success is not None:
        return not failed.run.success
    if failed.fix is None:
        return True
    tries = failed.run.calls[failed.position + 1 : failed.fix.position]
    return any(call.name == failed.name and call.step != failed.step for call in tries)


def _is_about_call(words: str, failures: Sequence[Failure]) -> bool:
    """Say whether an error has a word of the tool's name or an argument's, or a sent value."""
    names = " ".join(name for f in failures for name in (f.call.name, *f.call.values))
    shares_word = not content_words(names).isdisjoint(content_words(words))
    return shares_word or any(failure.error.echoes for failure in failures)
