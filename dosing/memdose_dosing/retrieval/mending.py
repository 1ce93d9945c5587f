"""Which guidelines know the error in a tool's result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from memdose_dosing.guideline import GAP, Guideline

_ENDS = 3000
"""Characters read at each end of a long result. An error stands at one of them."""
_GAP_WORDS = 24
_WRAPPING_WORDS = 12
_LONGEST_TEMPLATE = 400  # the miner cuts one here, perhaps inside a word
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")


@dataclass(frozen=True, slots=True)
class _Template:
    guideline: int
    words: frozenset[str]
    clauses: tuple[str, ...]
    """Patterns over a result's words. Not in order, as JSON may put a field after its message."""
    longest: int
    """The most words that a result can have and be no more than this error."""


class ErrorIndex:
    def __init__(self, guidelines: Sequence[Guideline]) -> None:
        templates = (_template(i, text) for i, g in enumerate(guidelines) for text in g.errors)
        known = (template for template in templates if template.words)
        self._templates = sorted(known, key=lambda template: -len(template.words))

    def matches(self, result: str, failed: bool, least_words: int = 1) -> list[int]:
        """Positions of the guidelines, the closest match first.

        An error may stand anywhere in a result that is known to have `failed`. Any other result
        has to be little more than the error.
        """
        words = _words(_ends(result)) if self._templates else []
        present, line = set(words), f" {' '.join(words)} "
        found = (
            template.guideline
            for template in self._templates
            if (failed or len(words) <= template.longest)
            and len(template.words) >= least_words
            and template.words <= present
            and all(re.search(clause, line) for clause in template.clauses)
        )
        return list(dict.fromkeys(found))


def _template(guideline: int, text: str) -> _Template:
    if len(text) == _LONGEST_TEMPLATE:
        text = text.rpartition(" ")[0] + GAP
    words = _words(text)
    clauses = (
        # Each stretch is taken where it first fits, so that many gaps cannot make matching slow.
        " " + "".join(rf"(?>{_skip(n)}{' '.join(stretch)} )" for n, stretch in enumerate(stretches))
        for clause in re.split(r"[;:] |\[\]", text)
        if (stretches := [found for piece in clause.split(GAP) if (found := _words(piece))])
    )
    longest = len(words) + _GAP_WORDS * text.count(GAP) + _WRAPPING_WORDS
    return _Template(guideline, frozenset(words), tuple(clauses), longest)


def _skip(stretches_before: int) -> str:
    return rf"(?:\S+ ){{0,{_GAP_WORDS}}}?" if stretches_before else ""


def _words(text: str) -> list[str]:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return re.findall(r"\w+", plain.casefold())


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"
