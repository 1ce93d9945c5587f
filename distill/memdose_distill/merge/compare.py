"""Whether two pieces of advice repeat or contradict each other. When unsure, they do neither.

A wrong merge loses advice for good, while a missed one only costs tokens.
"""

import re
from collections.abc import Sequence, Set
from difflib import SequenceMatcher
from itertools import combinations
from typing import NamedTuple

from memdose_distill.merge import lexicon
from memdose_distill.merge.reading import Part, Reading
from memdose_distill.merge.small_words import exchanged, one_small_word_apart, switched

_LONG = 20
"""Terms. In a shorter text every word, and its place, counts."""
_CLAUSE = 8
"""Terms. More than this, added in the middle, is another step and not another wording."""
_IN_COMMON = 3
"""Terms that advice about different tools must share, to be one rule."""
_FORBIDDING = re.compile(r"^(?:never|do not|don't) ")
_NEVER_EXTRA = {lexicon.stem(word) for word in lexicon.RESTRICTIONS | lexicon.TURNING} | {"not"}
_HAS_OPPOSITE = {word for word, _ in lexicon.OPPOSITES}


class _Edit(NamedTuple):
    start: int
    end: int
    old: set[str]
    new: list[str]


def repeats(a: Reading, b: Reading) -> bool:
    """One says what the other does, and little more."""
    if a.key == b.key:
        return not _other_tools(a, b)
    a, b = sorted((a, b), key=lambda reading: len(reading.terms))
    short, long = a.terms, b.terms
    extra = len(long) - len(short)
    if len(short) < _LONG:
        alike = bool(short) and 5 * extra <= len(short) and _within(short, long)
    else:
        alike = 3 * extra <= len(short) and _lightly_edited(a, b)
    return (
        alike
        and all(short.count(word) == long.count(word) for word in _NEVER_EXTRA)
        and _amounts(a) == _amounts(b)
        and not _other_tools(a, b)
        and not opposition(a, b)
        and not exchanged(a, b)
    )


def _lightly_edited(short: Reading, long: Reading) -> bool:
    """Words were added, moved or, rarely, dropped. None was exchanged for another."""
    ours, theirs = short.terms, long.terms
    lost, gained = set(ours) - set(theirs), set(theirs) - set(ours)
    narrowed = len(gained.intersection(long.condition.terms)) > 2
    if 12 * len(lost) > len(set(ours)) or narrowed or unknown_names(short, long):
        return False
    edits = [
        _Edit(start, end, set(ours[start:end]), theirs[first:last])
        for change, start, end, first, last in SequenceMatcher(
            None, ours, theirs, autojunk=False
        ).get_opcodes()
        if change != "equal"
    ]
    return (
        5 * sum(edit.end - edit.start for edit in edits) <= len(ours)
        and not any(edit.old and gained.intersection(edit.new) for edit in edits)
        and not any(len(edit.new) > _CLAUSE and edit.end < len(ours) for edit in edits)
        and not any(_swapped(*pair) for pair in combinations(edits, 2))
    )


def _swapped(a: _Edit, b: _Edit) -> bool:
    """Whether "from x to y" became "from y to x"."""
    forth, back = a.old.intersection(b.new), b.old.intersection(a.new)
    return bool(forth and back) or (bool(forth or back) and b.start - a.end <= 2)


def conflict(a: Reading, b: Reading) -> str:
    """How the two contradict each other about the same situation, or nothing."""
    same = _same_subject(a.advice.subject, b.advice.subject) or switched(a, b)
    if not same or about_different_things(a, b):
        return ""
    first, second = a.condition, b.condition
    if first.terms and second.terms:
        alike = _same_subject(first.subject, second.subject)
        if not alike or _opposed_parts(first, second):
            return ""
    return _opposed_advice(a, b)


def opposition(a: Reading, b: Reading) -> str:
    """A difference that rules out a merge, whether or not the situation is the same."""
    return _opposed_advice(a, b) or _opposed_parts(a.condition, b.condition)


def mergeable(a: Reading, b: Reading) -> bool:
    """Whether a judge may be believed that they say the same."""
    if opposition(a, b) or one_small_word_apart(a, b):
        return False
    if not about_different_things(a, b):
        return True
    # One rule may serve several tools. But one sentence about another name is another rule.
    ours, theirs = (set(reading.terms) - reading.identifiers for reading in (a, b))
    return len((ours & theirs) - {"not", "then"}) >= _IN_COMMON and overlap(ours, theirs) < 0.8


def about_different_things(a: Reading, b: Reading) -> bool:
    """Each names a tool or an identifier that the other does not."""
    return _other_tools(a, b) or bool(unknown_names(a, b) and unknown_names(b, a))


def unknown_names(a: Reading, b: Reading) -> set[str]:
    """Identifiers of `a` that `b` lacks. `login` is `apis.mail.login`, written short."""
    terms = set(b.terms)
    return {
        name
        for name in a.identifiers - terms
        if lexicon.stem(name) not in terms and not any(_same_name(name, t) for t in b.identifiers)
    }


def overlap(a: Set[str], b: Set[str]) -> float:
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared) if shared else 0.0


def _same_name(a: str, b: str) -> bool:
    return a == b or a.endswith("." + b) or b.endswith("." + a)


def _other_tools(a: Reading, b: Reading) -> bool:
    return bool(a.tools and b.tools) and not any(_same_name(x, y) for x in a.tools for y in b.tools)


def _amounts(reading: Reading) -> list[list[str]]:
    parts = (reading.condition, reading.advice, reading.reason)
    return [[n for p in parts for n in p.numbers], [unit for p in parts for unit in p.units]]


def _within(short: Sequence[str], long: Sequence[str]) -> bool:
    rest = iter(long)
    return all(term in rest for term in short)


def _same_subject(a: set[str], b: set[str]) -> bool:
    opposites = {term for pair in _opposites(a, b) for term in pair}
    a, b = a - opposites, b - opposites
    # One word in place of another ("economy", "business") is usually another situation.
    return a == b or overlap(a, b) >= (0.5 if a <= b or b <= a else 0.8)


def _opposites(a: set[str], b: set[str]) -> list[tuple[str, str]]:
    ours, theirs = (a - b) & _HAS_OPPOSITE, (b - a) & _HAS_OPPOSITE
    return [(x, y) for x in ours for y in theirs if (x, y) in lexicon.OPPOSITES]


def _opposed_advice(a: Reading, b: Reading) -> str:
    # Holds however the rest reads: "never X until Y" alone would be taken for an order.
    for one, other in ((a, b), (b, a)):
        if _FORBIDDING.sub("", one.key) == other.key.removeprefix("always ") != one.key:
            return "negation"
    if switched(a, b):
        return "opposite word"
    for earlier, later in a.order:
        if any(earlier & last and later & first for first, last in b.order):
            # "Never B before A" agrees with "A before B".
            agree = bool(a.advice.denied & earlier) != bool(b.advice.denied & earlier)
            return "" if agree else "order"
    return _opposed_parts(a.advice, b.advice)


def _opposed_parts(a: Part, b: Part) -> str:
    for name, ours, theirs in (("number", a.numbers, b.numbers), ("unit", a.units, b.units)):
        ours, theirs = _asserted(ours, a), _asserted(theirs, b)
        if not (_within(ours, theirs) or _within(theirs, ours)):
            return name
    if _opposites(a.asserted, b.asserted) or _opposites(a.denied, b.denied):
        return "opposite word"
    if _denies(a, b) or _denies(b, a):
        return "negation"
    return ""


def _asserted(terms: list[str], part: Part) -> list[str]:
    """In "cents, not dollars" only cents count. In "never over 5" the 5 does."""
    return [term for term in terms if term in part.asserted] or terms


def _denies(a: Part, b: Part) -> bool:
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
            if not replaced or len(flipped) >= 0.75 * len(denied):
                return True
    return False
