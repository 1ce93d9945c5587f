"""A ledger entry, and how messages are split into entries.

The split goes by layout and punctuation only. Nothing here decides what a sentence means.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from memdose_distill.session import settings
from memdose_dosing.text import content_words, identifiers, numbers, split_sentences

Speaker = Literal["user", "agent", "tool"]
Kind = Literal["statement", "finding", "decision", "constraint", "question"]

RECALLED_LINE = re.compile(r"\[turn \d+, (?:user|agent|tool output)[, a-z]*\] .*\s*")
"""Matches `MemoryEntry.line`, so that recalled text in a message is not stored again."""

_CODE_FENCE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.M | re.S)
_LIST_MARKER = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])\s+(?:\[[ xX]\] )?")
_NUMBERED_NAME = re.compile(r"\b([a-z]{3,}) #?(\d\d?)\b(?![.,]\d)")
_CAPITALISED_MID_SENTENCE = re.compile(r"(?<=[\w,;] )[A-Z]\w+")
_TWO_WORDS = re.compile(r"\w\W+\w")


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryEntry:
    """One thing that was said in a run, in its original words."""

    id: int
    """Its position in the ledger, from 0."""
    turn: int
    """From 1. Each message of the user begins a turn."""
    speaker: Speaker
    kind: Kind
    """`statement` for prose and `finding` for output or code, unless a teacher labels it."""
    text: str
    context: str = ""
    """The question that it answers, or the heading of the list that it is in."""
    answer: str = ""
    """The reply to `text`. Only entries that were saved in format 1 have one."""
    superseded_by: int | None = None
    """The entry that replaces it, according to a teacher or a file in format 1."""

    @property
    def line(self) -> str:
        """The entry as recall shows it."""
        source = "tool output" if self.speaker == "tool" else self.speaker
        note = ", question" if self.kind == "question" else ""
        if self.superseded_by is not None:
            note = ", superseded"
        return f"[turn {self.turn}, {source}{note}] {self.words}"

    @property
    def words(self) -> str:
        """The text with its context and its answer, on one line."""
        context = self.context and f"[on: {self.context}]"
        answer = self.answer and f"[answer] {self.answer}"
        return " ".join(f"{context} {self.text} {answer}".split())

    @property
    def search_text(self) -> str:
        return f"{self.context} {self.text} {self.answer}".strip()


@dataclass(frozen=True, slots=True)
class Passage:
    """A part of a message that is about to become an entry."""

    text: str
    kind: Kind = "statement"
    context: str = ""
    quoted: bool = False
    """It is output, code or a quotation, and not the speaker's own words."""
    replaces: int | None = None
    """The id of the entry that a teacher says it replaces."""


def search_terms(text: str) -> set[str]:
    """Return the word stems and exact names by which a text is found."""
    return content_words(text) | exact_names(text)


def exact_names(text: str) -> set[str]:
    """Return what must match exactly: identifiers, long numbers, and names like "worker 7"."""
    numbered = _NUMBERED_NAME.findall(text.casefold())
    return identifiers(text) | numbers(text) | set(map(" ".join, numbered))


def proper_names(text: str) -> set[str]:
    """Return the stems of words that have a capital letter in mid-sentence."""
    return content_words(" ".join(_CAPITALISED_MID_SENTENCE.findall(text)))


def is_short(text: str) -> bool:
    """Whether a message says so little that it may depend on the one before it."""
    return len(text.split()) <= settings.MAX_SHORT_REPLY_WORDS


def closing_question(message: str) -> str:
    """Return the question at the end of a message, or "" if it ends with none."""
    last = "".join(split_sentences(message.strip().rpartition("\n")[2])[-1:])
    asks = last.rstrip("*\"')").endswith(("?", "\uff1f"))
    return last if asks and len(last) <= settings.MAX_CONTEXT_LENGTH else ""


def split_message(text: str) -> Iterator[Passage]:
    """Split a message of the user or the agent into paragraphs, list items and lines of code."""
    position = 0
    for fence in _CODE_FENCE.finditer(text):
        yield from _split_prose(text[position : fence.start()])
        yield from _quote_lines(fence[0].splitlines())
        position = fence.end()
    yield from _split_prose(text[position:])


def split_output(text: str, failed: bool) -> list[Passage]:
    """Keep all of a short tool result, the end of an error, and other lines with an identifier."""
    lines = text.strip().splitlines()
    if len(text) <= settings.MAX_SENTENCE_LENGTH:
        return _quote_lines(lines, keep_all=True)
    end = max(len(lines) - settings.ERROR_LINES, 0) if failed else len(lines)
    return _quote_lines(lines[:end]) + _quote_lines(lines[end:], keep_all=True)


def _quote_lines(lines: list[str], keep_all: bool = False) -> list[Passage]:
    pieces = dict.fromkeys(piece for line in lines for piece in _split_long(line.strip()))
    kept = [p for p in pieces if (_TWO_WORDS.search(p) if keep_all else identifiers(p))]
    if len(kept) > settings.MAX_OUTPUT_LINES:
        half = settings.MAX_OUTPUT_LINES // 2
        kept = kept[:half] + kept[-half:]
    return [Passage(piece, "finding", quoted=True) for piece in kept]


def _split_prose(text: str) -> Iterator[Passage]:
    """An item keeps its list's heading, because "Never touch:" reverses what the item says."""
    heading = ""
    for block in _blocks(text):
        if block.startswith((">", "|")):
            yield from _quote_lines([block], keep_all=True)
        elif marker := _LIST_MARKER.match(block):
            yield from (Passage(part, context=heading) for part in _parts(block[marker.end() :]))
        else:
            last = split_sentences(block)[-1]
            introduces = block.startswith("#") or last.rstrip("*").endswith(":")
            heading = last if introduces and len(last) <= settings.MAX_CONTEXT_LENGTH else ""
            yield from map(Passage, _parts(block))


def _blocks(text: str) -> list[str]:
    """Return the non-empty lines, with wrapped lines joined."""
    blocks: list[list[str]] = []
    previous = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        unfinished = len(previous) >= settings.WRAPPED_LINE_LENGTH and previous[-1] not in ".!?:*"
        starts_block = _LIST_MARKER.match(line) or line[0] in "#|>" or previous[:1] in "#|>"
        if unfinished and not starts_block:
            blocks[-1].append(line)
        else:
            blocks.append([line])
        previous = line
    return [" ".join(lines) for lines in blocks]


def _parts(paragraph: str) -> list[str]:
    """Group sentences up to the length of an entry, so that a choice stays with its reason."""
    if len(paragraph) <= settings.MAX_ENTRY_LENGTH:
        return [paragraph] if any(map(str.isalnum, paragraph)) else []
    parts: list[str] = []
    for sentence in split_sentences(paragraph):
        if parts and len(parts[-1]) + len(sentence) < settings.MAX_ENTRY_LENGTH:
            parts[-1] += f" {sentence}"
        else:
            parts += _split_long(sentence)
    return parts


def _split_long(text: str) -> list[str]:
    limit = settings.MAX_SENTENCE_LENGTH
    if len(text) <= limit:
        return [text]
    # textwrap takes quadratic time on one very long word, so such words are cut first.
    words = (word[at : at + limit] for word in text.split() for at in range(0, len(word), limit))
    return textwrap.wrap(" ".join(words), limit, break_on_hyphens=False)
