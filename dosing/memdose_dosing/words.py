"""The words and identifiers of a text, as retrieval compares them."""

import functools
import re

_TOKEN = re.compile(r"\w+(?:[-.]\w+)*")
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_IDEOGRAPHS = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{2,}")
_QUANTITY = re.compile(r"[\d.-]+(?:st|nd|rd|th|am|pm|[kmg]b|ms|kg|km|[hkmsx]|-[a-z-]+)?", re.I)
_CODE_LIKE = re.compile(
    r"""_ | \d
    | ^[a-z]{2,}[A-Z] | [a-z](?:Error|Exception)$ | (?:[A-Z][a-z]+){3}  # but not PayPal
    | [a-zA-Z]{2}\.(?!com$|org$|net$)[a-zA-Z]{2}
    | ^(?:E[A-Z]{2}|SIG)[A-Z]{3,}$  # ENOENT, but not IMPORTANT""",
    re.VERBOSE,
)
_LONGEST_TOKEN = 200
_COMMON = """
a about after all also always am an and any are as at be because been before being but by can
could did do does each for from had has have he hello her here hi him his how i if in into is it
its just like ll m me must my need of on one only or our please re s she should so some such t than
thank thanks that the their them then there these they this those to up us use ve want was we were
what when whenever where which while who why will with would you your call calling apis api
"""
_STOP_WORDS = frozenset(_COMMON.split())


def content_words(text: str) -> set[str]:
    """Stems of the words that carry meaning. `book_reservation` gives `book` and `reservation`."""
    words = {word for token in _TOKEN.findall(text) for word in _words(token[:_LONGEST_TOKEN])}
    for run in _IDEOGRAPHS.findall(text):  # written without spaces, so pairs stand in for words
        words.update(run[i : i + 2] for i in range(len(run) - 1))
    return words


def identifiers(text: str) -> set[str]:
    """What a person would paste rather than write: tool names, error codes, hashes, file names."""
    return {name for token in _TOKEN.findall(text) for name in _names(token[:_LONGEST_TOKEN])}


def numbers(text: str) -> set[str]:
    """Numbers long enough to be a code, though they may as well be an amount or a year."""
    return set(re.findall(r"(?<![\w$€£])\d{3,}\b", text))


@functools.lru_cache(maxsize=50_000)
def _words(token: str) -> tuple[str, ...]:
    pieces = [token] if token.isupper() and token.isalpha() else _PIECE.findall(token)
    lowered = (piece.casefold() for piece in pieces)
    return tuple(_stem(word) for word in lowered if word not in _STOP_WORDS and len(word) > 1)


@functools.lru_cache(maxsize=50_000)
def _names(token: str) -> tuple[str, ...]:
    # `apis.phone.send_text` is also named by `send_text`.
    names = (token, *token.split("."), *re.split("[-.]", token))
    return tuple(
        name.casefold()
        for name in names
        if len(name) > 2 and _CODE_LIKE.search(name) and not _QUANTITY.fullmatch(name)
    )


def _stem(word: str) -> str:
    if word.endswith(("ies", "ied")) and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith("s") and not word.endswith(("ss", "us")) and len(word) > 3:
        word = word[:-1]
    for ending in ("ing", "ed", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word[: -len(ending)]
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] and word.isalpha() else word
