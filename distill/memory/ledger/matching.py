"""Whether two statements are about the same matter.

In doubt they are not: both then stay, in order, where a wrong match would hide what still holds.
"""

import functools

from distill.memory.ledger.claims import Claim, Terms
from dosing.retrieval.embed import Embedder, Rows

NAMED = 2
"""From this firmness on, the new statement names the value that it withdraws."""
_SYNONYMS = 0.62
_ALTERNATIVES = 0.35
"""Cosines: of two words for one subject, and of two values that could stand for each other."""


class Matcher:
    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self._vector = functools.lru_cache(maxsize=4096)(self._embed)

    def same_matter(self, new: Claim, old: Claim, recent: bool) -> float:
        """How firmly `new` gives another value to what `old` settled, or takes its value away."""
        if old.forbids or (old.permits and new.forbids):
            return self._same_limit(new, old) or _lifts(new, old)
        if new.adds and not new.changes:
            return 0
        shared = {term for term in new.terms & old.terms if not term[0].isdigit()}
        shared |= new.subject & old.subject
        ours, theirs = self._apart(new, old, synonyms=bool(shared) or new.changes)
        overlap = len(shared - (new.hints & old.hints)) + len(new.subject - shared - ours)
        fit = (overlap + len(shared) / 4) / (1 + overlap + len(ours) + len(theirs))
        given_up, fresh = old.values - new.values - new.subject, new.values - old.terms
        if firmness := self._withdraws(new, old, bool(overlap), bool(ours and theirs)):
            return firmness + fit
        if new.forbids or not fresh or (ours and theirs):
            return 0
        if not given_up:  # unless the wrong plain word was taken for the old value
            swapped = old.shape == "word" and overlap > 1 and len(theirs) == 1
            return 1 + fit if swapped and new.changes else 0
        if (new.shape == "quantity") != (old.shape == "quantity") and (ours or theirs):
            return 0
        if not overlap:
            return self._unnamed(new, old, recent, bool(shared))
        if new.changes:
            return 1 + fit
        if ours or (theirs and not new.chooses):
            return 0
        return 1 + fit if new.shape != "word" or (new.chooses and not theirs) else 0

    def _withdraws(self, new: Claim, old: Claim, overlap: bool, rivals: bool) -> float:
        """`new` names the old value, as in "instead of 8080" or "8080 is taken, so"."""
        given_up = old.values - new.values - new.subject
        # A small number or an everyday word may recur by chance.
        plain = old.shape == "word" or all(len(term) < 3 for term in given_up)
        if any(_among(term, new.rejected) for term in given_up):
            return 0 if rivals and (plain or overlap) else NAMED + 1
        if new.forbids or not any(_among(term, new.mentioned) for term in given_up):
            return 0
        if overlap and not rivals:
            return NAMED * (new.changes or new.shape == old.shape)
        if not new.changes or (plain and not (old.chooses and old.shape == "word")):
            return 0
        return NAMED * (not rivals or (not overlap and self._alternatives(new, old)))

    def repeats(self, new: Claim, old: Claim, recent: bool) -> bool:
        """Whether `new` says again what `old` settled, as an agent does when it agrees."""
        if not old.values or new.forbids != old.forbids:
            return False
        ours, theirs = self._apart(new, old, synonyms=False)
        if new.values == old.values and not (ours and theirs):
            return recent or bool(new.subject & old.terms)
        return recent and old.values <= new.terms and not ours and new.values <= old.terms

    def rivals(self, one: Claim, other: Claim) -> bool:
        """Each names something in its subject that the other does not."""
        return all(self._apart(one, other, synonyms=False))

    def _unnamed(self, new: Claim, old: Claim, recent: bool, same_verb: bool) -> float:
        """ "Make that 9090" names no subject. It means what was just said, or a like value."""
        if not new.changes:
            bare = not (new.subject or old.subject) and new.chooses and old.chooses
            return 0.5 * (bare and same_verb and new.shape == old.shape)
        alike = self._alternatives(new, old)
        if new.subject:
            return 0.4 * (alike and not old.subject and new.shape != "quantity")
        alike &= recent or new.shape != "quantity"
        return (
            0.3 * (recent and old.shape == new.shape)
            + 0.4 * alike
            + same_verb * (0.5 if old.subject else 1.1)
        )

    def _same_limit(self, new: Claim, old: Claim) -> float:
        limits = new.shape == old.shape == "quantity" and new.values != old.values
        return 1.5 * (limits and bool(new.subject) and new.subject == old.subject)

    def _apart(self, new: Claim, old: Claim, synonyms: bool) -> tuple[Terms, Terms]:
        """The words of each subject that the other statement has no word for."""
        ours = frozenset(t for t in new.subject if not _among(t, old.terms))
        theirs = frozenset(t for t in old.subject if not _among(t, new.terms))
        single = synonyms and len(ours) == len(theirs) == 1 and not new.subject & old.subject
        if single and self._cosine(new, ours, old, theirs) >= _SYNONYMS:
            return frozenset(), frozenset()
        return ours, theirs

    def _alternatives(self, new: Claim, old: Claim) -> bool:
        if "quantity" in (new.shape, old.shape):
            return new.shape == old.shape
        return self._cosine(new, new.values, old, old.values) >= _ALTERNATIVES

    def _cosine(self, new: Claim, ours: Terms, old: Claim, theirs: Terms) -> float:
        if not (self._embedder and ours and theirs):
            return 0.0
        first, second = (
            self._vector(" ".join(dict(claim.spellings).get(t, t) for t in sorted(terms)))
            for claim, terms in ((new, ours), (old, theirs))
        )
        return float(first.dot(second))

    def _embed(self, words: str) -> Rows:
        assert self._embedder
        vector: Rows = self._embedder.embed([words])[0]
        return vector


def _among(term: str, terms: Terms) -> bool:
    return term in terms or any(_forms(*sorted((term, other), key=len)) for other in terms)


def _forms(short: str, long: str) -> bool:
    """Of one word: "deploy" and "deployment", "db" and "database"."""
    if not (short.isalpha() and long.isalpha() and short[0] == long[0]):
        return False
    if len(short) + 3 <= len(long) and set(short).isdisjoint("aeiouy"):
        letters = iter(long)
        return all(letter in letters for letter in short)
    return len(short) >= 4 and long.startswith(short)


def _lifts(new: Claim, old: Claim) -> float:
    """ "You may edit the migrations" after "Never touch the migrations", or the reverse."""
    if new.forbids == old.forbids or not (new.permits or new.changes or new.forbids):
        return 0
    ours, theirs = (claim.subject | claim.values | claim.rejected for claim in (new, old))
    missing = theirs - new.terms - new.rejected
    if not theirs or (missing and (len(missing) > 1 or len(theirs) < 3 or ours - theirs)):
        return 0
    return 2.5 if new.permits or old.permits or old.rejected & new.values else 0
