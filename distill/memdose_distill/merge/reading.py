"""Reads advice into what a comparison needs: its terms, what it denies, its amounts and order."""

import re
import sys
import unicodedata
from dataclasses import dataclass, field

from memdose_distill.merge import lexicon

_TOKEN = re.compile(
    r"(?<![\w-])-?\d+(?:[.,:]\d+)*(?:(?=[a-z]{1,3}\b)|\b)|(?<![\w-])--?[a-z][\w-]*"
    r"|\w+(?:[.']\w+)*|[<>!=]=|[<>$€£¢%|*+=~^#@\\]|(?<=[`'\"])[^\w\s](?=[`'\"])",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?\d[\d.,:]*")
_IDENTIFIER = re.compile(r"^-|_|\w\.\w|[a-z][A-Z]|[^\W\d]\d")
_QUOTED = re.compile(r"`([\w.-]+)[`(]|\b([\w.]+)\(")
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_CLAUSE_END = re.compile(r"[,:;()](?:\s|$)|\s\(|\s[-\u2013\u2014]\s|\bbut\b", re.IGNORECASE)
_REWRITES = tuple(
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\u2019", "'"),
        (
            r"\(e\.g\.[^()\d_`]{0,200}\)",
            "",
        ),  # an example is not the advice, unless it names or counts
        (r"\b(?:e\.g|i\.e|etc)\.|(?<!\S)\d\d?\)|\(\)", " "),
        (r"\b(?:can't|won't|\w+n't|dont)\b", "do not"),
        (r"\b(?:do not|never) (?:(?:forget|fail|neglect)(?: to)?|miss|leave out|go without)\b", ""),
        (r"\b(?:instead of|rather than)\b", ", not"),
        (r"\b(prefer\b[^.;]{1,80}?) over\b", r"\1, not"),
        (r"\bprior to\b", "before"),
        (r"\bonly after\b", "after"),
        (r"\b(?:never|do not)\b([^,.;]{1,120}?)\b(?:without|until|before first)\b", r"\1 after"),
    )
)
_LEADING_CONDITION = re.compile(
    r"(?:if|when|whenever|for|on)\b([^.:]{1,200}(?=:\s)|.{1,200}?)[,:]\s", re.IGNORECASE
)
_TRAILING_CONDITION = re.compile(r"(?<!check)(?<!verify)\s(?:if|when|whenever)\s", re.IGNORECASE)
_CONDITION_WORD = re.compile(r"^\s*(?:if|when|whenever)\b", re.IGNORECASE)
_REASON = re.compile(r"\b(?:because|so that|otherwise|to avoid|to prevent)\b", re.IGNORECASE)
_ORDER = re.compile(r"\b(before|after|then)\b", re.IGNORECASE)


@dataclass(slots=True)
class Part:
    """The terms of a condition or of the advice proper, with what is said about them."""

    terms: list[str] = field(default_factory=list)
    asserted: set[str] = field(default_factory=set)
    denied: set[str] = field(default_factory=set)
    denials: list[set[str]] = field(default_factory=list)
    """The denied terms, clause by clause."""
    numbers: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)

    @property
    def subject(self) -> set[str]:
        """What it is about, whatever it says of it."""
        return (self.asserted | self.denied).difference(self.numbers, self.units)


@dataclass(slots=True)
class Reading:
    key: str
    """Equal for texts that differ only in letter case, spacing and punctuation."""
    tools: frozenset[str]
    words: list[str] = field(default_factory=list)
    """All but the articles, in order."""
    condition: Part = field(default_factory=Part)
    advice: Part = field(default_factory=Part)
    reason: Part = field(default_factory=Part)
    identifiers: set[str] = field(default_factory=set)
    order: list[tuple[set[str], set[str]]] = field(default_factory=list)
    """Terms that come earlier, with those that come later."""

    @property
    def terms(self) -> list[str]:
        return self.condition.terms + self.advice.terms + self.reason.terms


def plain_key(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(_TOKEN.findall(folded)) or folded


def read(text: str, when: str = "", tools: tuple[str, ...] = ()) -> Reading:
    reading = Reading(plain_key(text), frozenset(tools))
    words = _TOKEN.findall(_rewritten(text).casefold())
    reading.words = [word for word in words if word not in lexicon.ARTICLES]
    reading.identifiers = {(a or b).casefold() for a, b in _QUOTED.findall(f"{when} {text}")}
    _take(reading, reading.condition, _CONDITION_WORD.sub("", _rewritten(when)))
    text = _rewritten(text).strip()
    if leading := _LEADING_CONDITION.match(text):
        _take(reading, reading.condition, leading[1])
        text = text[leading.end() :]
    sentences = _SENTENCE_END.split(text)
    for sentence in sentences:
        advice, *reasons = _REASON.split(sentence)
        if len(sentences) == 1 and not leading:
            advice, *conditions = _TRAILING_CONDITION.split(advice, maxsplit=1)
            _take(reading, reading.condition, "".join(conditions))
        _take_in_order(reading, advice)
        _take(reading, reading.reason, ", ".join(reasons))
    return reading


def _rewritten(text: str) -> str:
    for pattern, replacement in _REWRITES if text else ():
        text = pattern.sub(replacement, text)
    return text


def _take_in_order(reading: Reading, sentence: str) -> None:
    """Takes the earlier step first, so that "B after A" reads like "A before B"."""
    found = _ORDER.search(sentence)
    if not found:
        _take(reading, reading.advice, sentence)
        return
    left, right = sentence[: found.start()], sentence[found.end() :]
    word = found[1].casefold()
    if word != "then" and not left.strip():  # "Before B, do A"
        right, _, left = right.partition(",")
    earlier, later = (right, left) if word == "after" else (left, right)
    # "Never A before B" also denies B, whichever of the two is read first.
    negations = sum(w in lexicon.NEGATIONS for w in _CLAUSE_END.split(left)[-1].casefold().split())
    flip = negations % 2 == 1 and word != "then"
    first = _take(reading, reading.advice, earlier, flip and word == "after")
    reading.advice.terms.append("then")
    second = _take(reading, reading.advice, later, flip and word == "before")
    reading.order.append((first - second, second - first))


def _take(reading: Reading, part: Part, text: str, denied: bool = False) -> set[str]:
    """Adds the terms of `text` to `part`, and returns them."""
    start, mixed_case = len(part.terms), not text.isupper()
    for clause in _CLAUSE_END.split(text) if text else ():
        previous, denial = "", set[str]()
        tokens = _TOKEN.findall(clause)
        for position, token in enumerate(tokens):
            word = token.casefold()
            a_name = token == "A" and (position == len(tokens) - 1 or (position and mixed_case))
            if word in lexicon.NEGATIONS:
                denied = not denied or word == "nor"
                if not denied and part.terms[start:][-1:] == ["not"]:  # "never skip" is "do"
                    part.terms.pop()
                else:
                    part.terms.append("not")
            elif word not in lexicon.FILLER or a_name:
                term = _term(reading, part, token, previous)
                part.terms.append(term)
                (denial if denied else part.asserted).add(term)
            previous = word
        if denial:
            part.denials.append(denial)
            part.denied |= denial
        denied = False
    return set(part.terms[start:]) - {"not"}


def _term(reading: Reading, part: Part, token: str, previous: str) -> str:
    word = token.casefold().removesuffix("'s")
    word = lexicon.NUMBER_WORDS.get(word, word)
    if _NUMBER.fullmatch(word):
        if previous in lexicon.CODE_LABELS:
            reading.identifiers.add(word)
        else:
            part.numbers.append(word)
        return word
    if word in reading.identifiers or _IDENTIFIER.search(token.removesuffix("'s")):
        reading.identifiers.add(word)
        return word
    stem = lexicon.stem(word)
    if unit := lexicon.UNITS.get(stem):
        part.units.append(unit)
    return sys.intern(unit or lexicon.SYNONYMS.get(stem, stem))
