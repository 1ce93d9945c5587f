"""Where the log proves only that an error recurs and does harm: the requirement that it states."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion, check
from memdose_distill.miners.rules.errors.quotes import quoted, wording_of
from memdose_distill.miners.rules.errors.reading import is_an_order, names_a_state, states_a_rule
from memdose_distill.miners.rules.errors.survey import Case
from memdose_distill.miners.rules.learned import Advice, Learned, series, shown
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, recurs
from memdose_distill.tool_calls.shell import EVERYDAY
from memdose_distill.tool_calls.templates import GAP
from memdose_dosing.words import content_words

_UNRELATED = "is a sentence from a tool's output that does not seem to be about that tool"


@dataclass(frozen=True, slots=True)
class Requirement:
    """Only the error can tell that it was broken, so the log can count but never refute it."""

    names: tuple[str, ...]
    error: str

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.failures(self.names, self.error):
            yield Occasion(use, False, use.outlived)


def requirements_of(groups: Sequence[Sequence[Case]], log: Log) -> Iterator[Learned]:
    """Quote the errors that are worth knowing before the call. Several tools may share one."""
    by_error: dict[str, list[Case]] = defaultdict(list)
    for cases in groups:
        use, fault = cases[0].use, cases[0].fault
        everyday = use.words and EVERYDAY.fullmatch(use.name)
        telling = states_a_rule(fault.template) or names_a_state(fault.template)
        if fault.kind == "refusal" and telling and not everyday:
            by_error[fault.template] += cases
    for error, cases in by_error.items():
        harmed = [case.use for case in cases if _did_harm(case.use)]
        # One scenario is enough if the rule is stated whole, and has cost several of its runs.
        lost = {use.trace for use in harmed if use.trace.success is False}
        whole = states_a_rule(error) and GAP not in error and len(lost) > 1
        if not (recurs(harmed) or whole) or 2 * len(harmed) < len(cases):
            continue
        if all(case.fault.instructed for case in cases):
            continue
        rule = Requirement(tuple(sorted({case.use.name for case in cases})), error)
        record = check([rule], log)
        if record.needed and (advice := _advice(error, cases)):
            yield Learned(("refusal", error), [rule], record, advice)


def _did_harm(failure: Use) -> bool:
    """An error that the next try gets past has said all that a guideline could say."""
    if failure.trace.success is not None:
        return not failure.trace.success
    if failure.fix is None:
        return True
    tries = failure.trace.uses[failure.index + 1 : failure.fix.index]
    return any(use.name == failure.name and use.step != failure.step for use in tries)


def _advice(error: str, cases: Sequence[Case]) -> Advice | None:
    names = [case.use.name for case in cases]
    tools, said, stated = series(names), wording_of(cases), states_a_rule(error)
    kinds = {rule.kind for case in cases for rule in case.fault.traits}
    if "one_of" in kinds or (kinds and GAP not in said):
        return None  # it was read as a rule, and the log refuted that
    if stated:
        text = f"When calling {tools}, keep to its rule: {quoted(said, 220)}."
    else:
        blamed = {case.fault.argument for case in cases}
        what = shown(min(blamed)) if len(blamed) == 1 and min(blamed) else "what you pass"
        error_text = quoted(said, 220)
        text = f"Before calling {tools}, check {what}, so that it does not fail with {error_text}."
    order = any(is_an_order(sentence, cases) for sentence in said.split(". "))
    foreign = stated and not (_is_about(said, cases) or any(case.recovered for case in cases))
    return Advice(
        text,
        f"calling {tools}",
        sorted(set(names)),
        errors=[error],
        stated=stated,
        doubt=_UNRELATED if order or foreign else "",
    )


def _is_about(said: str, cases: Sequence[Case]) -> bool:
    """It shares a word with the tool's name or an argument's, or repeats a value that was sent."""
    own = {
        word for c in cases for name in (c.use.name, *c.use.values) for word in content_words(name)
    }
    return not own.isdisjoint(content_words(said)) or any(case.fault.echoes for case in cases)
