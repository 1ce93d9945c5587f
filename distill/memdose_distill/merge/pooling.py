"""Puts merged lessons into one text that loses none of their advice."""

import re
from collections.abc import Sequence
from functools import lru_cache

from memdose_distill.merge.compare import repeats
from memdose_distill.merge.reading import read
from memdose_dosing.words import content_words, identifiers

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+")
_CLAUSE_END = re.compile(r"[.!?,;:](?:\s+|$)")
_COVERED = 0.5
"""The share of a clause's words that a text must exceed, to have said it."""


def facts(text: str) -> set[str]:
    """Identifiers, numbers and quoted words: what no rewording may add or drop."""
    quoted = re.findall(r"(?<!\w)[`'\"]([\w-]+)[`'\"](?!\w)", text)
    return identifiers(text) | set(re.findall(r"\d+", text)) | {q for q in quoted if q.isalpha()}


@lru_cache(maxsize=4096)
def pooled(text: str, when: str, others: tuple[str, ...], reworded: bool) -> str:
    """`text`, followed by each sentence of the `others` that says something more.

    `reworded`: they were found to say the same, so the clause of each that is most like `text`
    needs none of its words, only its facts.
    """
    first = read(text)
    for other in others:
        if repeats(first, read(other)) and (reworded or len(other) <= len(text)):
            continue
        said = f"{text} {when}"
        gist = max(
            _CLAUSE_END.split(other), key=lambda c: len(content_words(c) & content_words(said))
        )
        for sentence in _SENTENCE_END.split(other.strip()):
            clauses = [c for c in _CLAUSE_END.split(sentence) if not (reworded and c == gist)]
            if facts(sentence) - facts(said) or any(_share(c, said) <= _COVERED for c in clauses):
                text = _followed(text, sentence)
    return text


def completed(wording: str, when: str, lessons: Sequence[str]) -> str:
    """A judge's wording for the lessons, followed by each sentence of theirs that it left out."""
    for sentence in (s for lesson in lessons for s in _SENTENCE_END.split(lesson.strip())):
        said = f"{wording} {when}"
        if facts(sentence) - facts(said) or _share(sentence, said) < _COVERED:
            wording = _followed(wording, sentence)
    return wording


def _followed(text: str, sentence: str) -> str:
    return f"{text} {sentence}" if text.endswith((".", "!", "?")) else f"{text}. {sentence}"


def situations(whens: Sequence[str]) -> str:
    """The first few that differ, as alternatives."""
    kept: list[str] = []
    for when in whens:
        if when and (not kept or _share(when, " ".join(kept)) < 1):
            kept.append(when.rstrip("."))
    return "; or ".join(kept[:3])


def _share(sentence: str, text: str) -> float:
    words = content_words(sentence)
    return len(words & content_words(text)) / len(words) if words else 1
