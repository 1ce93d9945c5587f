"""An error that agents keep getting past in one way: "If print fails with E12, call heat_drum"."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import takewhile
from math import inf
from typing import Literal, NamedTuple

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import Constraint, Sized, as_text, phrase
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Failure, changed_paths
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, count_scenarios
from memdose_distill.miners.rules.kinds.failed_repeat import repeats_after_error
from memdose_distill.miners.rules.parsed_errors import is_identity, says_not_found
from memdose_distill.miners.rules.rule import Key, Rule, error_topic, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import (
    error_in_brackets,
    quote_error,
    shared_words,
    show_call,
    show_path,
)
from memdose_distill.records import Lesson
from memdose_distill.tool_calls.effects import destroys, disarms
from memdose_distill.tool_calls.error_text import GAP
from memdose_dosing.checks import Check
from memdose_dosing.text import content_words

_EDITING = frozenset(content_words("edit write patch replace sed"))


class Fix(NamedTuple):
    """What may have got an agent past an error."""

    kind: Literal["option", "step", "instead"]
    """An option added to the call, a step taken before a retry, or another call in its place."""
    name: str
    detail: str = ""
    """The option's value, or the words that the other command adds."""


@dataclass(frozen=True)
class RecoveryRule(Rule):
    """After one error of one tool, or of the subcommands of one program, this fix works."""

    failures: tuple[Failure, ...]
    fix: Fix
    fix_calls: tuple[IndexedCall, ...]
    same_advice: tuple["RecoveryRule", ...] = ()
    """A command that is to be replaced may fail in several ways, which are all one rule."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["RecoveryRule"]:
        groups = defaultdict(list)
        for failure in errors.unexplained:
            if failure.error.kind != "no_tool" or failure.call.form == "shell":
                groups[failure.call.tool, failure.error.template].append(failure)
        rules = [rule for failures in groups.values() if (rule := _best_rule(failures, index))]
        by_advice = defaultdict(list)
        for rule in sorted(rules, key=lambda rule: (-count_scenarios(rule.failures), rule.key)):
            by_advice[rule.replacement(index) or rule.key].append(rule)
        return (replace(first, same_advice=tuple(rest)) for first, *rest in by_advice.values())

    @property
    def key(self) -> Key:
        return "cure", self.failures[0].call.tool, self.template

    @property
    def topics(self) -> Set[Key]:
        rules = (self, *self.same_advice)
        return {error_topic(name, rule.template) for rule in rules for name in rule.names}

    @property
    def demand(self) -> Fix:
        return self.fix

    @property
    def checks(self) -> Sequence[Check]:
        """Hold a command that is to be replaced, where it starts a line or follows an operator."""
        shells = {tuple(failure.call.shell) for failure in self.failures} - {()}
        words = list(takewhile(lambda word: word != GAP, self._failing_words()))
        if self.fix.kind != "instead" or not words:
            return ()
        start, end = r"(^|[;&|(\n])\s*", r"($|[\s;&|)])"
        failing = start + r"\s+".join(map(re.escape, words)) + end
        added = [rf"(^|\s){re.escape(word)}{end}" for word in self.fix.detail.split()]
        # The same program with one more option still starts with the failing words.
        mended = added[:1] if self.fix.name == self.failures[0].call.tool else []
        return [
            Check.from_json(
                {
                    "before": tool,
                    "if": [
                        {"arg": argument, "matches": failing},
                        *({"arg": argument, "matches": each, "not": True} for each in mended),
                    ],
                }
            )
            for tool, argument in sorted(shells)
        ]

    @property
    def names(self) -> list[str]:
        return sorted({failure.call.name for failure in self.failures})

    @property
    def template(self) -> str:
        return self.failures[0].error.template

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        return (each for rule in (self, *self.same_advice) for each in rule.outcomes(index))

    def outcomes(self, index: RunIndex) -> Iterator[RuleOutcome]:
        """The rule counts as broken with no harm where an agent got past the error another way."""
        for call in index.failed_calls(self.names, self.template):
            fixes = fixes_for(call)
            # That an edit can also fix it does not speak against a command that does.
            if fixes or not any(map(_is_edit, call.between)):
                yield RuleOutcome(call, False, self.fix not in fixes and bool(fixes or call.fix))
            if self.fix in fixes:
                yield RuleOutcome(fixes[self.fix], True, True)

    def is_supported(self, evidence: Evidence) -> bool:
        counts = evidence.counts
        return (
            evidence.harm_recurs()
            and counts.kept_worked >= limits.MIN_FIX_RATIO * counts.broke_worked
        )

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        fix, failing = self.fix, self._failing_call()
        tools = [self.failures[0].call.tool, *([] if fix.kind == "option" else [fix.name])]
        errors = [rule.template for rule in (self, *self.same_advice)]
        held = {"doubt": self._doubt(), "superseded": self._why_superseded(index)}
        if replacement := self.replacement(index):
            text = f"{replacement}{error_in_brackets(self.failures)}."
            return lesson(text, f"running {failing}", tools, errors, **held)
        verb = "run" if self.fix_calls[0].form == "shell" else "call"
        if fix.kind == "option":
            value = phrase(Constraint.of("one_of", fix.detail))
            then = (
                f"call it again with {show_path(fix.name)} {value}, if that is what the task needs"
            )
        elif fix.kind == "step":
            step = show_call(self.fix_calls, [failure.call for failure in self.failures])
            caution = " if that is what the task needs" if destroys(fix.name) else ""
            then = f"{verb} {step}{caution}, then try it again"
        else:
            then = f"{verb} {show_call(self.fix_calls)} instead"
        text = f"If {failing} fails with {quote_error(self.failures)}, {then}."
        return lesson(text, f"{failing} fails", tools, errors, kind="recovery", **held)

    def replacement(self, index: RunIndex) -> str:
        """Return "Run X, not Y" if the command, as it was typed, nearly always fails."""
        if self.fix.kind != "instead" or self.failures[0].call.form != "shell":
            return ""
        words = {part for word in self._failing_words() for part in word.split()} - {GAP}
        added = set(self.fix.detail.split())
        typed = [c for c in index.calls(*self.names) if words <= set(c.words)]
        typed = [call for call in typed if added.isdisjoint(call.words)]
        worked = count_scenarios(call for call in typed if call.worked)
        if count_scenarios(c for c in typed if c.failed) < limits.MIN_FAILURE_RATIO * worked:
            return ""
        return f"Run {show_call(self.fix_calls)}, not {self._failing_call()}"

    def scenarios_needed(self, index: RunIndex) -> float:
        """Return the number of scenarios in which the fix must have worked."""
        if self._is_offered():
            return limits.MIN_SCENARIOS
        if self.fix.kind == "option":
            repeats = Evidence(repeats_after_error(self.names[0], self.template, index))
            if not repeats.breaking_fails():
                # A plain retry might have done as well, above all after an error that says nothing.
                says_enough = len(content_words(self.template)) > 3
                return limits.MIN_SCENARIOS_UNSTATED if says_enough else inf
        edited = all(any(map(_is_edit, failure.call.between)) for failure in self.failures)
        if edited and self.fix.kind == "step":
            return limits.MIN_SCENARIOS_UNSTATED
        return limits.MIN_SCENARIOS

    def _failing_words(self) -> list[str]:
        return shared_words([failure.call for failure in self.failures])

    def _failing_call(self) -> str:
        if self.failures[0].call.form != "shell":
            return self.failures[0].call.tool
        return f"`{' '.join(self._failing_words()).removesuffix(f' {GAP}')}`"

    def _is_offered(self) -> bool:
        """Say whether the error itself names the option or the step."""
        words, said = content_words(self.fix.name), content_words(self.failures[0].error.text)
        return self.fix.kind != "instead" and bool(words) and words <= said

    def _doubt(self) -> str:
        """That a fix works does not show that anyone would want it."""
        call = self.fix_calls[0]
        if self._is_offered() and call.form != "shell":
            return ""
        if disarms(f"{self.fix.name} {self.fix.detail}"):
            return "gets past an error by switching off a safeguard"
        removes = destroys(call.name) and not destroys(self.failures[0].call.name)
        return "gets past an error by removing something" if removes else ""

    def _why_superseded(self, index: RunIndex) -> str:
        calls = index.calls(self.fix_calls[0].name)
        last_use = max(call.run.order for call in calls if not call.failed)
        later = [call for call in calls if call.run.order > last_use]
        gone = [call for call in later if any(error.kind == "no_tool" for error in call.errors)]
        if count_scenarios(gone) < limits.MIN_SCENARIOS:
            return ""
        return f"later runs no longer have {self.fix.name}"


def _best_rule(failures: Sequence[Failure], index: RunIndex) -> RecoveryRule | None:
    """Return the commonest fix of one error that the log bears out."""
    error = failures[0].error
    # A file that is not there is one task's affair, wherever the agent looked next.
    only_looked = all(failure.call.words and failure.call.reads for failure in failures)
    if only_looked and error.kind != "no_tool" and says_not_found(error.template):
        return None
    if count_scenarios(failures) < limits.MIN_SCENARIOS:
        return None
    tried = defaultdict(list)
    for failure in failures:
        for fix, call in fixes_for(failure.call).items():
            tried[fix].append(call)
    ranked = sorted(tried, key=lambda fix: (-count_scenarios(tried[fix]), fix.kind != "step", fix))
    for fix in ranked[: limits.MAX_FIX_CANDIDATES]:
        rule = RecoveryRule(tuple(failures), fix, tuple(tried[fix]))
        evidence = Evidence(rule.outcomes(index))
        shown = evidence.counts.kept_worked >= rule.scenarios_needed(index)
        can_be_worded = quote_error(failures) or rule.replacement(index)
        if shown and can_be_worded and rule.is_supported(evidence):
            return rule
    return None


def fixes_for(failed: IndexedCall) -> dict[Fix, IndexedCall]:
    """Return what may have got the agent past one failure, each with the call that shows it."""
    fix = failed.fix
    changes = [call for call in failed.between if not (call.reads or _is_edit(call))]
    if fix and fix.signature == failed.signature:
        if any(error.kind == "output" for error in failed.errors):
            # The task's own code failed, which an edit is far likelier to have fixed.
            steps = [] if any(map(_is_edit, failed.between)) else changes
        else:
            steps = changes or [call for call in failed.between if not _is_edit(call)]
        return {Fix("step", call.name): call for call in steps}
    if fix and fix.form != "shell":
        return {} if changes else dict.fromkeys(_added_options(failed, fix), fix)
    similar = [call for call in failed.between if call.reads] if failed.reads else changes
    for call in [*similar[: limits.MAX_FIX_CANDIDATES], *filter(None, [fix])]:
        if call.worked and failed.run.success is not False and _does_same_job(failed, call):
            added = " ".join(_added_words(failed, call))
            if added or call.tool != failed.tool:
                return {Fix("instead", call.tool, added): call}
    return {}


def _is_edit(call: IndexedCall) -> bool:
    """Say whether a call carries text that the agent wrote."""
    values = [value for each in call.values.values() for value in each]
    long = any(isinstance(value, Sized) and value.type == "string" for value in values)
    lines = any(isinstance(value, str) and "\n" in value for value in values)
    return long or lines or not _EDITING.isdisjoint(content_words(call.name))


def _added_options(failed: IndexedCall, fix: IndexedCall) -> list[Fix]:
    return [
        Fix("option", path, as_text(value))
        for path in changed_paths(failed, fix) & fix.values.keys()
        if type(value := fix.values[path][0]) in (str, int, bool) and not is_identity(path)
        if path not in failed.values or isinstance(value, bool)
    ]


def _added_words(failed: IndexedCall, other: IndexedCall) -> list[str]:
    """Return the program, subcommand, variables and options that the failed command lacked."""
    names = {*other.name.split(), *other.words[:1]}
    new = [word for word in other.words if word not in failed.words]
    return [word for word in new if word in names or word.startswith("-") or "=" in word]


def _does_same_job(failed: IndexedCall, other: IndexedCall) -> bool:
    if other.form != failed.form:
        return False
    if failed.form == "shell":
        rest = failed.words[len(failed.name.split()) :]
        if operands := [word for word in rest if not word.startswith("-")]:
            return all(word in other.words for word in operands)
        job = content_words(failed.name.split()[-1])
        return bool(job) and job <= content_words(" ".join(other.words))
    given = {str(value) for values in failed.values.values() for value in values}
    return bool(given) and given <= {str(v) for values in other.values.values() for v in values}
