"""Small words that turn advice round, though they are too common to count as its terms."""

from difflib import SequenceMatcher

from memdose_distill.merge import lexicon
from memdose_distill.merge.reading import Reading


def exchanged(a: Reading, b: Reading) -> list[tuple[str, str]]:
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
    if a in lexicon.FILLER and b in lexicon.FILLER:
        return a in lexicon.POINTING and b in lexicon.POINTING
    return lexicon.term(a) != lexicon.term(b)


def one_small_word_apart(a: Reading, b: Reading) -> bool:
    """The same words but for one, and that one small: "to" for "by", or an added "off"."""
    differing = set(a.words) ^ set(b.words)
    if not 0 < len(differing) <= 2:
        return False
    pointed = any(not lexicon.POINTING.isdisjoint(pair) for pair in exchanged(a, b))
    return pointed or not differing.isdisjoint(lexicon.TURNING)


def switched(a: Reading, b: Reading) -> bool:
    """Whether the advice is the same but for "on" and "off", or "first" and "last"."""
    differing = frozenset(a.words) ^ frozenset(b.words)
    in_advice = {*a.advice.terms, *b.advice.terms}
    # "The first name" and "the last name" are two things, and not two orders.
    named = any(f"the {word}" in reading.key for word in differing for reading in (a, b))
    return differing in lexicon.SWITCHES and not differing.isdisjoint(in_advice) and not named
