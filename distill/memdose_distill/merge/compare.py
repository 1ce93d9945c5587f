"""Whether two pieces of advice repeat or contradict each other. When unsure, they do neither.

A wrong merge loses advice for good, while a missed one only costs tokens.
"""

import re
from collections.abc import Sequence, Set
from difflib import SequenceMatcher
from itertools import combinations
from typing import NamedTuple

from memdose_distill.merge import parse, settings
from memdose_distill.merge.parse import AdvicePart, ParsedAdvice
from memdose_dosing.text import stem

_FORBIDDING = re.compile(r"^(?:never|do not|don't) ")
_NEVER_EXTRA = {stem(word) for word in parse.RESTRICTIONS | parse.QUALIFIERS} | {"not"}
_HAS_OPPOSITE = {word for word, _ in parse.OPPOSITES}


class _Edit(NamedTuple):
    start: int
    end: int
    old: set[str]
    new: list[str]


def repeats(a: ParsedAdvice, b: ParsedAdvice) -> bool:
    """Whether one text says what the other does, and little more."""
    if a.key == b.key:
        return not _other_tools(a, b)
    a, b = sorted((a, b), key=lambda parsed: len(parsed.terms))
    short, long = a.terms, b.terms
    extra = len(long) - len(short)
    if len(short) < settings.LONG_TEXT_TERMS:
        adds_little = settings.TERMS_PER_EXTRA_TERM_SHORT * extra <= len(short)
        alike = bool(short) and adds_little and _is_subsequence(short, long)
    else:
        alike = settings.TERMS_PER_EXTRA_TERM_LONG * extra <= len(short) and _lightly_edited(a, b)
    return (
        alike
        and all(short.count(word) == long.count(word) for word in _NEVER_EXTRA)
        and _amounts(a) == _amounts(b)
        and not _other_tools(a, b)
        and not opposition(a, b)
        and not _replaced_words(a, b)
    )


def _lightly_edited(short: ParsedAdvice, long: ParsedAdvice) -> bool:
    """Words were added, moved or, rarely, dropped. None was exchanged for another."""
    ours, theirs = short.terms, long.terms
    lost, gained = set(ours) - set(theirs), set(theirs) - set(ours)
    narrowed = len(gained.intersection(long.condition.terms)) > settings.MAX_NEW_CONDITION_TERMS
    loses_much = settings.TERMS_PER_LOST_TERM * len(lost) > len(set(ours))
    if loses_much or narrowed or unknown_names(short, long):
        return False
    edits = [
        _Edit(start, end, set(ours[start:end]), theirs[first:last])
        for change, start, end, first, last in SequenceMatcher(
            None, ours, theirs, autojunk=False
        ).get_opcodes()
        if change != "equal"
    ]
    return (
        settings.TERMS_PER_EDITED_TERM * sum(edit.end - edit.start for edit in edits) <= len(ours)
        and not any(edit.old and gained.intersection(edit.new) for edit in edits)
        and not any(
            len(edit.new) > settings.MAX_INSERTED_TERMS and edit.end < len(ours) for edit in edits
        )
        and not any(_swapped(*pair) for pair in combinations(edits, 2))
    )


def _swapped(a: _Edit, b: _Edit) -> bool:
    """Whether "from x to y" became "from y to x"."""
    forth, back = a.old.intersection(b.new), b.old.intersection(a.new)
    return bool(forth and back) or (
        bool(forth or back) and b.start - a.end <= settings.MAX_SWAP_DISTANCE
    )


def conflict(a: ParsedAdvice, b: ParsedAdvice) -> str:
    """Name how two texts contradict each other in the same situation, or give an empty string."""
    same = _same_subject(a.advice.subject, b.advice.subject) or _is_switched(a, b)
    if not same or about_different_things(a, b):
        return ""
    first, second = a.condition, b.condition
    if first.terms and second.terms:
        alike = _same_subject(first.subject, second.subject)
        if not alike or _opposed_parts(first, second):
            return ""
    return _opposed_advice(a, b)


def opposition(a: ParsedAdvice, b: ParsedAdvice) -> str:
    """Name a difference that rules out a merge, whether or not the situation is the same."""
    return _opposed_advice(a, b) or _opposed_parts(a.condition, b.condition)


def mergeable(a: ParsedAdvice, b: ParsedAdvice) -> bool:
    """Whether a judge may be believed that they say the same."""
    if opposition(a, b) or _one_small_word_apart(a, b):
        return False
    if not about_different_things(a, b):
        return True
    # One rule may serve several tools. But one sentence about another name is another rule.
    ours, theirs = (set(parsed.terms) - parsed.identifiers for parsed in (a, b))
    shared = (ours & theirs) - {"not", "then"}
    return (
        len(shared) >= settings.MIN_TERMS_ACROSS_TOOLS
        and overlap(ours, theirs) < settings.MAX_OVERLAP_ACROSS_TOOLS
    )


def about_different_things(a: ParsedAdvice, b: ParsedAdvice) -> bool:
    """Whether each names a tool or an identifier that the other does not."""
    return _other_tools(a, b) or bool(unknown_names(a, b) and unknown_names(b, a))


def unknown_names(a: ParsedAdvice, b: ParsedAdvice) -> set[str]:
    """Find the identifiers of `a` that `b` lacks. `login` is `apis.mail.login`, written short."""
    terms = set(b.terms)
    return {
        name
        for name in a.identifiers - terms
        if stem(name) not in terms and not any(_same_name(name, t) for t in b.identifiers)
    }


def overlap(a: Set[str], b: Set[str]) -> float:
    """Give the share of all their terms that both sets have: the Jaccard index."""
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared) if shared else 0.0


def _same_name(a: str, b: str) -> bool:
    return a == b or a.endswith("." + b) or b.endswith("." + a)


def _other_tools(a: ParsedAdvice, b: ParsedAdvice) -> bool:
    return bool(a.tools and b.tools) and not any(_same_name(x, y) for x in a.tools for y in b.tools)


def _amounts(parsed: ParsedAdvice) -> list[list[str]]:
    parts = (parsed.condition, parsed.advice, parsed.reason)
    return [[n for p in parts for n in p.numbers], [unit for p in parts for unit in p.units]]


def _is_subsequence(short: Sequence[str], long: Sequence[str]) -> bool:
    rest = iter(long)
    return all(term in rest for term in short)


def _same_subject(a: set[str], b: set[str]) -> bool:
    opposites = {term for pair in _opposites(a, b) for term in pair}
    a, b = a - opposites, b - opposites
    # One word in place of another ("economy", "business") is usually another situation.
    nested = a <= b or b <= a
    needed = settings.MIN_NESTED_SUBJECT_OVERLAP if nested else settings.MIN_SUBJECT_OVERLAP
    return a == b or overlap(a, b) >= needed


def _opposites(a: set[str], b: set[str]) -> list[tuple[str, str]]:
    ours, theirs = (a - b) & _HAS_OPPOSITE, (b - a) & _HAS_OPPOSITE
    return [(x, y) for x in ours for y in theirs if (x, y) in parse.OPPOSITES]


def _opposed_advice(a: ParsedAdvice, b: ParsedAdvice) -> str:
    # Holds however the rest reads: "never X until Y" alone would be taken for an order.
    for one, other in ((a, b), (b, a)):
        if _FORBIDDING.sub("", one.key) == other.key.removeprefix("always ") != one.key:
            return "negation"
    if _is_switched(a, b):
        return "opposite word"
    for earlier, later in a.order:
        if any(earlier & last and later & first for first, last in b.order):
            # "Never B before A" agrees with "A before B".
            agree = bool(a.advice.denied & earlier) != bool(b.advice.denied & earlier)
            return "" if agree else "order"
    return _opposed_parts(a.advice, b.advice)


def _opposed_parts(a: AdvicePart, b: AdvicePart) -> str:
    for name, ours, theirs in (("number", a.numbers, b.numbers), ("unit", a.units, b.units)):
        ours, theirs = _asserted(ours, a), _asserted(theirs, b)
        if not (_is_subsequence(ours, theirs) or _is_subsequence(theirs, ours)):
            return name
    if _opposites(a.asserted, b.asserted) or _opposites(a.denied, b.denied):
        return "opposite word"
    if _denies(a, b) or _denies(b, a):
        return "negation"
    return ""


def _asserted(terms: list[str], part: AdvicePart) -> list[str]:
    """In "cents, not dollars" only cents count. In "never over 5" the 5 does."""
    return [term for term in terms if term in part.asserted] or terms


def _denies(a: AdvicePart, b: AdvicePart) -> bool:
    """Whether `b` asserts what a clause of `a` denies, and not just some of its words."""
    if "not" in a.terms[-1:] and "not" not in b.terms:  # "Retrying is forbidden"
        return True
    for denial in a.denials:
        denied = denial - a.asserted
        flipped = denied & b.asserted
        # "Never disable it" agrees with "Enable it".
        if flipped and denial.isdisjoint(b.denied) and not _opposites(denial, b.asserted):
            # "Never send drafts" does not deny "Send finals": each has a word of its own.
            replaced = denied - b.asserted and b.asserted - a.asserted - a.denied
            if not replaced or len(flipped) >= settings.MIN_DENIED_SHARE * len(denied):
                return True
    return False


# Small words can reverse advice, though they are too common to count as its terms.


def _replaced_words(a: ParsedAdvice, b: ParsedAdvice) -> list[tuple[str, str]]:
    """Each word of `a` in whose very place `b` has one that means something else."""
    first, second = sorted((a.words, b.words))  # the alignment depends on the order
    edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    pairs = (
        (first[start], second[other])
        for change, start, end, other, last in edits
        if change == "replace" and end - start == last - other == 1
    )
    return [pair for pair in pairs if _differ(*pair)]


def _differ(a: str, b: str) -> bool:
    if a in parse.FILLER and b in parse.FILLER:
        return a in parse.RELATION_WORDS and b in parse.RELATION_WORDS
    return parse.canonical(a) != parse.canonical(b)


def _one_small_word_apart(a: ParsedAdvice, b: ParsedAdvice) -> bool:
    """The same words but for one, and that one small: "to" for "by", or an added "off"."""
    differing = set(a.words) ^ set(b.words)
    if not 0 < len(differing) <= 2:
        return False
    pointed = any(not parse.RELATION_WORDS.isdisjoint(pair) for pair in _replaced_words(a, b))
    return pointed or not differing.isdisjoint(parse.QUALIFIERS)


def _is_switched(a: ParsedAdvice, b: ParsedAdvice) -> bool:
    """Whether the advice is the same but for "on" and "off", or "first" and "last"."""
    differing = frozenset(a.words) ^ frozenset(b.words)
    in_advice = {*a.advice.terms, *b.advice.terms}
    # "The first name" and "the last name" are two things, and not two orders.
    named = any(f"the {word}" in parsed.key for word in differing for parsed in (a, b))
    return differing in parse.SWITCHES and not differing.isdisjoint(in_advice) and not named
