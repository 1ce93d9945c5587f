"""Where the log proves only that an error recurs: the requirement that it states, if any."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from distill.calls.shell import EVERYDAY
from distill.calls.templates import GAP
from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.errors.quotes import (
    aside,
    quoted,
    wording_of,
)
from distill.miners.evidence.errors.reading import is_an_order, states_a_rule, turned
from distill.miners.evidence.errors.survey import Case, spread
from distill.miners.evidence.learned import Advice, Learned, series
from distill.miners.evidence.log.log import Log
from dosing.words import content_words

_UNRELATED = "is a sentence from a tool's output that does not seem to be about that tool"


@dataclass(frozen=True, slots=True)
class Requirement:
    """Only the error can tell that it was broken, so the log can count but never refute it."""

    errors: frozenset[tuple[str, str]]

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(*sorted({name for name, _ in self.errors})):
            if use.failed and any((use.name, f.template) in self.errors for f in use.faults):
                yield Occasion(use, False, use.outlived)


def requirements_of(groups: Sequence[Sequence[Case]], log: Log) -> Iterator[Learned]:
    """One requirement that several tools state is one rule."""
    by_words: dict[str, list[Case]] = defaultdict(list)
    for cases in groups:
        use, error = cases[0].use, cases[0].fault.template
        if cases[0].fault.kind == "refusal" and not (use.words and EVERYDAY.fullmatch(use.name)):
            by_words[error if states_a_rule(error) else turned(error)] += cases
    by_words.pop("", None)
    for words, cases in by_words.items():
        rule = Requirement(frozenset((case.use.name, case.fault.template) for case in cases))
        record = check([rule], log)
        if record.needed and (advice := _advice(words, cases)):
            yield Learned(("refusal", words), [rule], record, advice)


def _advice(words: str, cases: Sequence[Case]) -> Advice | None:
    names = [case.use.name for case in cases]
    tools, said = series(names), wording_of(cases)
    stated = words == cases[0].fault.template
    if GAP not in said and any(case.fault.traits for case in cases):
        return None  # it was read as a rule, and the log refuted that
    order = any(is_an_order(sentence, cases) for sentence in said.split(". "))
    foreign = order or not (_is_about(said, cases) or _mended(cases))
    # One refusal is enough only where it states a rule whole, with none of its task's values.
    if spread(cases) < 2 and (not stated or foreign or GAP in said or cases[0].use.words):
        return None
    if stated:
        text = f"When calling {tools}, keep to the rule in its error: {quoted(said, 220)}."
    else:
        text = f"Before calling {tools}, make sure that {words}{aside(cases)}."
    errors = [case.fault.template for case in cases]
    doubt = _UNRELATED if foreign and (stated or order) else ""
    # It names no way to keep the rule, and a small model that hears it early goes looking for one.
    return Advice(text, f"calling {tools}", sorted(set(names)), "recovery", errors, stated, doubt)


def _is_about(said: str, cases: Sequence[Case]) -> bool:
    """It shares a word with the tool's name or an argument's, or repeats a value that was sent."""
    own = {
        word for c in cases for name in (c.use.name, *c.use.values) for word in content_words(name)
    }
    return not own.isdisjoint(content_words(said)) or any(case.fault.echoes for case in cases)


def _mended(cases: Sequence[Case]) -> bool:
    return any(case.recovered for case in cases)
