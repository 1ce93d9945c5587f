"""The words by which a kind of request is known."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import reduce
from itertools import combinations
from operator import and_

from memdose_distill.miners.rules.log.records import Turn
from memdose_dosing.words import content_words

_PRECISION = 0.75
"""The share of the requests with those words whose right answer must have all the steps."""
_RECALL = 0.25
"""The share of the answers with those steps that the words must pick out."""


class Examples:
    """Requests with the tools that answer them rightly. A set of them is the bits of an integer."""

    def __init__(self, pairs: Sequence[tuple[Turn, tuple[str, ...]]]) -> None:
        self.pairs = pairs
        self._by_step = _bits(right for _, right in pairs)
        self._by_word = _bits(turn.stems for turn, _ in pairs)

    def with_steps(self, steps: Iterable[str]) -> int:
        return reduce(and_, (self._by_step[step] for step in steps))

    def with_words(self, words: Iterable[str]) -> int:
        return reduce(and_, (self._by_word[word] for word in words))

    def among(self, bits: int) -> list[tuple[Turn, tuple[str, ...]]]:
        return [self.pairs[i] for i, bit in enumerate(reversed(f"{bits:b}")) if bit == "1"]

    def cues(self, steps: Set[str]) -> tuple[str, ...]:
        """Up to three stems that pick out the requests with these steps, if any do."""
        having = self.with_steps(steps)
        turns = [turn for turn, _ in self.among(having)[:100]]
        counts, own = Counter(word for turn in turns for word in turn.stems), _own(steps, turns)
        # Two requests share many words by chance, but seldom those of the tools' own names.
        usual = [word for word, count in counts.items() if count > (1 if word[:4] in own else 2)]
        usual.sort(key=lambda word: (-(counts[word] ** 2) / self._by_word[word].bit_count(), word))
        best: tuple[float, tuple[str, ...]] = 0, ()
        for words in (w for length in (1, 2, 3) for w in combinations(usual[:10], length)):
            asked = self.with_words(words)
            hits = (asked & having).bit_count()
            precision, recall = hits / max(asked.bit_count(), 1), hits / having.bit_count()
            merit = precision * recall * 0.7 ** len(words) * (1 + any(w[:4] in own for w in words))
            if precision >= _PRECISION and recall >= _RECALL and merit > best[0]:
                best = merit, words
        # Words that all those requests have narrow it at no cost, where the log has no others.
        picked = self.with_words(best[1]) & having if best[1] else 0
        always = [w for w in usual if picked.bit_count() > 3 and picked & ~self._by_word[w] == 0]
        return tuple(dict.fromkeys([*best[1], *always]))[: max(len(best[1]), 2)]

    def is_habit(self, step: str, others: Set[str]) -> bool:
        """A look-up that is common everywhere, and no surer to come with these other steps."""
        anywhere = self._by_step[step].bit_count() / len(self.pairs)
        if not others or not 0.2 < anywhere < 0.9:
            return False
        there = self.with_steps(others)
        both = (there & self._by_step[step]).bit_count()
        return both < 0.85 * there.bit_count() or anywhere**both > 0.005


def _own(steps: Set[str], turns: Iterable[Turn]) -> set[str]:
    """How the words in the names of these tools, and of their arguments, begin."""
    paths = {
        path for turn in turns for use in turn.uses if use.name in steps for path in use.values
    }
    return {word[:4] for word in content_words(" ".join([*steps, *paths]))}


def _bits(rows: Iterable[Iterable[str]]) -> dict[str, int]:
    bits: dict[str, int] = defaultdict(int)
    for position, names in enumerate(rows):
        for name in names:
            bits[name] |= 1 << position
    return bits
