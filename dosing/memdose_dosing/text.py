"""Helpers for text: sentences, clipping, token estimates, words, and removing what is local."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from memdose_dosing.checks import Check

_SENTENCE_END = re.compile(
    r"""(?<!\b[eE]\.g)(?<!\b[iI]\.e)(?<!\bvs)(?<![.!?]) [.!?]++ ["')*]*+ (?=\s)
    | [\u3002\uff01\uff1f]  # the full stop, ! and ? of Chinese and Japanese""",
    re.VERBOSE,
)


def split_sentences(text: str) -> list[str]:
    """Split text after each sentence's final punctuation. No word is lost or changed."""
    ends = [found.end() for found in _SENTENCE_END.finditer(text)]
    parts = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, None], strict=True))
    return [part for part in parts if part]


def clip(text: str, length: int) -> str:
    """Put text on one line of at most `length` characters. A cut is marked with an ellipsis."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1].rstrip()}…"


def clip_middle(text: str, length: int) -> str:
    """Like `clip`, but keep both the start and the end of the text."""
    text = " ".join(text.split())
    half = (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]} … {text[len(text) - half :]}"


_CHARACTERS_PER_TOKEN = 4
_CHARACTERS_PER_EXTRA_BYTE = 1.5
"""This makes a Chinese character one token, and a Cyrillic or Arabic letter 0.6 of one. Older
tokenizers come near that; the newest need about half."""
_TYPOGRAPHY = re.compile("[\u2010-\u2027]")
"""Dashes, curly quotes and the ellipsis, which English text has too."""


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens for a budget. Measured counts come from the provider.

    Four ASCII characters count as one token, and other scripts count for more by their length in
    UTF-8. This needs no tokenizer, and is the same for every model.
    """
    size: float = len(text)
    if not text.isascii():
        plain = _TYPOGRAPHY.sub("", text)
        size += _CHARACTERS_PER_EXTRA_BYTE * (len(plain.encode(errors="replace")) - len(plain))
    return math.ceil(size / _CHARACTERS_PER_TOKEN)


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
"""Anything longer is data, such as base64, and is cut so that it stays cheap."""
_CACHED_TOKENS = 50_000
"""More than the vocabulary of a large log, in a few megabytes."""
_COMMON = """
a about after all also always am an and any are as at be because been before being but by can
could did do does each for from had has have he hello her here hi him his how i if in into is it
its just like ll m me must my need of on one only or our please re s she should so some such t than
thank thanks that the their them then there these they this those to up us use ve want was we were
what when whenever where which while who why will with would you your call calling apis api
"""
_STOP_WORDS = frozenset(_COMMON.split())


def content_words(text: str) -> set[str]:
    """Return the stems of the words that carry meaning. `book_trip` gives `book` and `trip`."""
    words = {word for token in _TOKEN.findall(text) for word in _words(token[:_LONGEST_TOKEN])}
    for run in _IDEOGRAPHS.findall(text):  # written without spaces, so pairs stand in for words
        words.update(run[i : i + 2] for i in range(len(run) - 1))
    return words


def identifiers(text: str) -> set[str]:
    """Return the names that a person would paste: tools, error codes, hashes and files."""
    return {name for token in _TOKEN.findall(text) for name in _names(token[:_LONGEST_TOKEN])}


def numbers(text: str) -> set[str]:
    """Return the numbers that are long enough to be a code, though some are amounts or years."""
    return set(re.findall(r"(?<![\w$€£])\d{3,}\b", text))


@functools.lru_cache(maxsize=_CACHED_TOKENS)
def _words(token: str) -> tuple[str, ...]:
    pieces = [token] if token.isupper() and token.isalpha() else _PIECE.findall(token)
    lowered = (piece.casefold() for piece in pieces)
    return tuple(stem(word) for word in lowered if word not in _STOP_WORDS and len(word) > 1)


@functools.lru_cache(maxsize=_CACHED_TOKENS)
def _names(token: str) -> tuple[str, ...]:
    # `apis.phone.send_text` is also named by `send_text`.
    names = (token, *token.split("."), *re.split("[-.]", token))
    return tuple(
        name.casefold()
        for name in names
        if len(name) > 2 and _CODE_LIKE.search(name) and not _QUANTITY.fullmatch(name)
    )


def stem(word: str) -> str:
    """Remove a lower-case English word's ending, so that its forms compare as equal."""
    if word.endswith(("ies", "ied")) and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith("s") and not word.endswith(("ss", "us")) and len(word) > 3:
        word = word[:-1]
    for ending in ("ing", "ed", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word[: -len(ending)]
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] and word.isalpha() else word


T = TypeVar("T")

HOME = re.compile(
    r"(?<![\w.~-])(?:(?:/var|/usr|/export)?/home|(?:(?:/mnt)?/[a-z])?/Users|[A-Za-z]:[\\/]+[Uu]sers)"
    r"[\\/]+(?P<user>\w[\w.-]*(?: [A-Z]\w*(?=[\\/]))?)(?<!\.)"
)
_NOBODY = frozenset(
    {"user", "username", "me", "you", "agent", "app", "ubuntu", "runner", "node", "vscode"}
    | {"sandbox", "linuxbrew", "shared", "public", "default"}
)
"""Accounts of containers and sandboxes. They name nobody, and tools there may need the path."""
_CONTROLS = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # whole ANSI sequences
    r"|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff"
    r"\U000e0000-\U000e007f]"
)


def without_home(text: str) -> str:
    """Replace each person's home folder with `~`, whichever system it was on."""
    if "/" not in text and "\\" not in text:
        return text
    own = Path.home()
    if len(own.parts) > 2 and not HOME.fullmatch(str(own)):  # in an unusual place
        text = re.sub(rf"(?<![\w.~-]){re.escape(str(own))}(?![\w-])", "~", text)
    return HOME.sub(lambda found: found[0] if found["user"].lower() in _NOBODY else "~", text)


def without_controls(text: str) -> str:
    """Remove what a terminal would obey or a reviewer could not see. Tabs and lines stay."""
    return re.sub(r"\r\n?|[\v\f\x85]", "\n", _CONTROLS.sub("", text))


def map_text(change: Callable[[str], str], value: T) -> T:
    """Apply `change` to every string in a record, however deep. A check is left as it is."""
    changed: Any = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, list | tuple):
        changed = type(value)(map_text(change, item) for item in value)
    elif isinstance(value, Mapping):
        changed = {map_text(change, key): map_text(change, item) for key, item in value.items()}
    elif is_dataclass(value) and not isinstance(value, type | Check):
        parts = {
            field.name: map_text(change, getattr(value, field.name)) for field in fields(value)
        }
        changed = replace(value, **parts)
    return cast(T, changed)
