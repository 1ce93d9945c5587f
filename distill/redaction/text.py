"""A text that is searched for many hints, each of which is far cheaper than its pattern."""

from functools import cache

_ASCII_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")
_PLAIN = bytes.maketrans(b"123456789\",{}[]'", b"000000000       ")


class Text:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lowered = text.lower()
        if len(self.lowered) != len(text):  # a few letters grow when lowered, which shifts places
            self.lowered = text.translate(_ASCII_LOWER)
        # Logs repeat their words, so the distinct ones rule out most hints much sooner.
        self._words = b" ".join(set(_words(self.lowered))).decode()

    def having(self, hints: tuple[str, ...]) -> list[str]:
        """Those of these lower-case hints that the text holds."""
        words, lowered = self._words, self.lowered
        return [hint for hint, word in _longest_words(hints) if word in words and hint in lowered]


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_PLAIN).split()


@cache
def _longest_words(hints: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(hint, max(_words(hint), key=len).decode()) for hint in hints]
