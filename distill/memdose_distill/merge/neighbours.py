"""Finds the few guidelines whose words are most like a lesson's, at a cost that does not grow."""

from collections import Counter, defaultdict
from itertools import pairwise

from memdose_distill.merge.reading import Reading

_POSTINGS = 400
"""Index entries read for one lesson. The rarest keys come first, as they tell the most."""
_NEIGHBOURS = 12


class WordIndex:
    def __init__(self) -> None:
        self._postings: defaultdict[object, list[str]] = defaultdict(list)

    def add(self, id: str, reading: Reading) -> None:
        for key in _sure_keys(reading) + _keys(reading):
            self._postings[key].append(id)

    def near(self, reading: Reading) -> list[str]:
        """Nearest first."""
        sure = [
            id for key in _sure_keys(reading) for id in self._postings.get(key, [])[-_NEIGHBOURS:]
        ]
        shared: Counter[str] = Counter()
        room = _POSTINGS
        for ids in sorted(filter(None, map(self._postings.get, _keys(reading))), key=len):
            shared.update(ids[-room:])
            room -= len(ids)
            if room <= 0:
                break
        return list(dict.fromkeys(sure + [id for id, _ in shared.most_common(_NEIGHBOURS)]))


def _sure_keys(reading: Reading) -> list[object]:
    """The same text, or the same subject, is found however common its words are."""
    subject = " ".join(sorted(reading.advice.subject | reading.condition.subject))
    return [("text", reading.key, reading.tools), ("subject", subject)]


def _keys(reading: Reading) -> list[object]:
    terms = reading.terms
    return list(dict.fromkeys([*terms, *map(" ".join, pairwise(terms))]))
