"""Splitting text into sentences, and shortening it."""

import re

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
