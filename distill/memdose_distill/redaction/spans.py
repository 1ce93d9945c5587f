"""What all finders of secrets share: fast searches of a text, and the marks that replace a find."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import ahocorasick

Span = tuple[int, int]
"""The start and the end of a find in a text."""

MARK = "[REDACTED]"
MARKS = re.compile(r"\[(?:REDACTED|EMAIL|CARD|IBAN|SSN|PHONE)\]")

MIN_ECHO = 6
"""A shorter secret is probably an ordinary word or number wherever else it stands."""
MIN_MIXED_ECHO = 4
"""The same for one that mixes letters with digits or punctuation."""
MIN_ECHO_INSIDE_WORD = 10
"""A shorter secret may be part of a longer word by chance."""
_DEFAULT_PASSWORDS = frozenset(
    {"postgres", "password", "secret", "example", "changeme", "docker", "rabbitmq", "testing"}
)
"""Public already, and elsewhere in a run they are the names of programs and fields."""

_ASCII_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")
_PLAIN = bytes.maketrans(b"123456789\",{}[]'", b"000000000       ")


class Text:
    """A text to search. A hint is a string that every match of a costly pattern must hold."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lowered = _lowered(text)
        # Logs repeat their words, so the distinct ones rule out most hints much sooner.
        self._words = b" ".join(set(_words(self.lowered))).decode()

    def having(self, hints: tuple[str, ...]) -> list[str]:
        """Give those of these lower-case hints that the text holds."""
        words, lowered = self._words, self.lowered
        return [hint for hint, word in _longest_words(hints) if word in words and hint in lowered]


class Echoes:
    """Finds known secrets wherever they come again, in one pass however many there are."""

    def __init__(self, secrets: Iterable[str], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        self._automaton = ahocorasick.Automaton()
        for secret in secrets:
            self._automaton.add_word(_lowered(secret) if ignore_case else secret, secret)
        self._automaton.make_automaton()

    def any_in(self, text: str) -> bool:
        """Whether the text holds one of the secrets, even one that `spans` would leave."""
        return next(self._occurrences(text), None) is not None

    def spans(self, text: str) -> Iterator[Span]:
        """Find the secrets, except where they may be ordinary words."""
        for last, secret in self._occurrences(text):
            start, end = last + 1 - len(secret), last + 1
            mixed = not (secret.isalpha() or secret.isdigit())
            if (
                len(secret) < (MIN_MIXED_ECHO if mixed else MIN_ECHO)
                or secret in _DEFAULT_PASSWORDS
            ):
                continue
            inside_word = text[max(start - 1, 0) : start].isalnum() or text[end : end + 1].isalnum()
            if len(secret) >= MIN_ECHO_INSIDE_WORD or not inside_word:
                yield start, end

    def _occurrences(self, text: str) -> Iterator[tuple[int, str]]:
        if len(self._automaton):
            yield from self._automaton.iter(_lowered(text) if self._ignore_case else text)


def replace_spans(text: str, marks: Iterable[tuple[Span, str]]) -> str:
    """Put each mark in place of its span. Spans that overlap get one mark."""
    ordered = sorted(marks)
    if not ordered:
        return text
    marked = {at for found in MARKS.finditer(text) for at in range(*found.span())}
    pieces, done = [], 0
    for (start, end), mark in ordered:
        if start in marked and end - 1 in marked and end - start <= len(MARK):
            continue  # part of an earlier redaction's mark
        if start >= done:
            pieces += [text[done:start], "" if text.endswith(MARK, 0, start) else mark]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _lowered(text: str) -> str:
    lowered = text.lower()
    # A few letters grow when lowered, which would shift every place after them.
    return lowered if len(lowered) == len(text) else text.translate(_ASCII_LOWER)


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_PLAIN).split()


@cache
def _longest_words(hints: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(hint, max(_words(hint), key=len).decode()) for hint in hints]
