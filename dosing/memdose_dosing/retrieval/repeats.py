"""When one guideline in a dose leaves no place for another."""

import functools
import re

from memdose_dosing.guideline import Guideline
from memdose_dosing.retrieval.tuning import TUNING
from memdose_dosing.words import content_words, identifiers

_SPECIFIC = re.compile(r"`[^`]+`|\"[^\"]+\"|(?<!\w)'[^']+'|\d+|(?<=[a-z,] )[A-Z]\w+")
_NEGATION = re.compile(r"\b(?:no|not|never|avoid|without|cannot)\b|n't", re.I)


def excludes(chosen: Guideline, other: Guideline, cosine: float = 0.0) -> bool:
    """Whether `other` contradicts `chosen` or says the same again.

    Rules from one template are close in meaning and in words, so a repeat must also agree in
    its tools, identifiers, names, quoted values, figures and negation.
    """
    if other.id in chosen.conflicts or chosen.id in other.conflicts:
        return True
    if chosen.tools and other.tools and set(chosen.tools) != set(other.tools):
        return False
    (specifics, words), (other_specifics, other_words) = _parts(chosen.text), _parts(other.text)
    overlap = len(words & other_words) / max(len(words | other_words), 1)
    alike = cosine >= TUNING.repeat_meaning or overlap >= TUNING.repeat_words
    return alike and specifics == other_specifics


@functools.lru_cache(maxsize=4096)
def _parts(text: str) -> tuple[set[str], set[str]]:
    negation = ["not"] if _NEGATION.search(text) else []
    return {*identifiers(text), *_SPECIFIC.findall(text), *negation}, content_words(text)
