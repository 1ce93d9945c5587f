"""Where the log proves only that an error recurs: the requirement that it states, if any."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from distill.calls.shell import EVERYDAY
from distill.calls.templates import GAP
from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.errors.quotes import (
    aside,
    is_an_order,
    quoted,
    sounds_passing,
    states_a_rule,
    wording_of,
)
from distill.miners.evidence.errors.survey import Case, spread
from distill.miners.evidence.learned import Advice, Learned, series
from distill.miners.evidence.log.faults import NOT_FOUND
from distill.miners.evidence.log.log import Log
from dosing.words import content_words

_CLAUSE_END = re.compile(r"[;,(]|\. |\.$|: (?=.{0,12}$)")
_GAP = re.compile(rf"(?: (?:of|on|in|for|at|by|to|with)(?: id)?)? ?{GAP}|['\"`]")
_LACK = re.compile(r"(?:not enough|insufficient) (.+)")
_DENIAL = re.compile(
    r"(?:the |this |your )?(.+?) (?:(is|are|has|have|does|do) )?(not|already) "
    r"(?!valid|provided|recogni|implemented)(.+)"
)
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
            by_words[error if states_a_rule(error) else _turned(error)] += cases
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
    return Advice(text, f"calling {tools}", sorted(set(names)), "strategy", errors, stated, doubt)


def _is_about(said: str, cases: Sequence[Case]) -> bool:
    """It shares a word with the tool's name or an argument's, or repeats a value that was sent."""
    own = {
        word for c in cases for name in (c.use.name, *c.use.values) for word in content_words(name)
    }
    return not own.isdisjoint(content_words(said)) or any(case.fault.echoes for case in cases)


def _mended(cases: Sequence[Case]) -> bool:
    return any(case.recovered for case in cases)


def _turned(error: str) -> str:
    """What would have to be true instead: "the seat is not free" asks that "the seat is free"."""
    clause = _CLAUSE_END.split(error.rpartition(": ")[2] if len(error) > 90 else error)[0]
    clause = re.sub(rf"\b(on|in|for) (?!the |an? )([a-z ]+?) {GAP}", r"\1 the \2", clause)
    clause = _GAP.sub("", clause.rpartition(": ")[2]).strip(" .!").lower()
    if NOT_FOUND.search(error) or sounds_passing(error) or len(clause.split()) > 12:
        return ""
    if found := _LACK.fullmatch(clause):
        many = found[1].split(" on ")[0].split(" in ")[0].split(" for ")[0].endswith("s")
        return f"there {'are' if many else 'is'} enough {found[1]}"
    if not (found := _DENIAL.fullmatch(clause)) or found[1].split()[-1] in ("could", "can", "did"):
        return ""
    subject = found[1] if found[1] == "you" else f"the {found[1]}"
    verb = found[2] or "is"
    if found[3] == "not" and verb.startswith("do"):
        action, _, rest = found[4].partition(" ")
        ending = "es" if action.endswith(("s", "ch", "sh", "x")) else "s"
        action = action if verb == "do" else "has" if action == "have" else action + ending
        return f"{subject} {action} {rest}".strip()
    if found[3] == "not":
        return f"{subject} {verb} {found[4]}"
    if found[4].startswith("exists"):
        return f"{subject} does not exist already"
    return f"{subject} {verb} not already {found[4]}"
