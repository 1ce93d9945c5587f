"""A sentence taken apart: the matter that it is about, and the value that it gives that matter.

In "Move the API server to 9090, since 8080 is taken", the subject is the API server, the value is
9090, and 8080 is only mentioned. Places in the sentence tell which is which, not a vocabulary.
"""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from distill.memory.ledger import cues
from dosing.words import content_words

Shape = Literal["quantity", "name", "word"]
Terms = frozenset[str]

_TOKEN = re.compile(
    r"`[^`\n]{1,80}`|\"[^\"\n]{1,80}\"|\w+://[^\s,;)]*\w"
    r"|[~./]{0,6}\w+(?:(?:[-.:/@]+|,(?=\d{3}))\w+)*"
    r"(?:['\u2019][a-z]{1,2}\b)?|="
)
_NUMBER = re.compile(r"v?(\d+(?:[.,:/-]\d+)*(?:e-?\d+)?)[a-z]{0,3}", re.IGNORECASE)
_BEFORE_A_VERB = re.compile(
    r"will|shall|should|must|let.?s|\w+['\u2019](?:ll|m|re|ve)|we|i|be|never|not|don.?t|can|may"
)
_ARTICLES = ("a", "an", "the", "our")


@dataclass(frozen=True, slots=True)
class Claim:
    subject: Terms = frozenset()
    hints: Terms = frozenset()
    """Verbs and units: they count if shared, but two wordings of a matter may differ in them."""
    values: Terms = frozenset()
    shape: Shape = "word"
    rejected: Terms = frozenset()
    """As in "instead of 8080"."""
    mentioned: Terms = frozenset()
    """In the reason, and the other clauses."""
    spellings: tuple[tuple[str, str], ...] = ()
    """The word that each term is the stem of."""
    defines: bool = False
    """It says what the subject is."""
    chooses: bool = False
    changes: bool = False
    adds: bool = False
    forbids: bool = False
    permits: bool = False

    @property
    def terms(self) -> Terms:
        return self.subject | self.hints | self.values

    def within(self, context: str) -> "Claim":
        more = terms_of(context) - self.values
        return replace(self, subject=self.subject | more) if more else self

    def with_values_of(self, other: "Claim") -> "Claim":
        spellings = self.spellings + other.spellings
        return replace(self, values=other.values, shape=other.shape, spellings=spellings)


@dataclass(frozen=True, slots=True)
class _Token:
    at: int
    word: str
    term: str
    """Empty for a word that carries no meaning."""
    shape: Shape


@functools.lru_cache(maxsize=4096)
def terms_of(text: str) -> Terms:
    return frozenset(token.term for token in _tokens(text) if token.term)


def word_keys(text: str) -> set[str]:
    """Every guideline speaks of an API, but in a conversation the word names something."""
    return content_words(text) | ({"api"} if re.search(r"(?i)\bapis?\b", text) else set())


def clauses_of(sentence: str) -> list[str]:
    parts = cues.CLAUSE_BREAK.split(sentence.replace("**", ""))
    return [clause for part in parts if (clause := cues.OPENER.sub("", part))]


@functools.lru_cache(maxsize=4096)
def claim_of(sentence: str) -> Claim:
    clauses = clauses_of(sentence) or [""]
    main = max(clauses, key=_weight)
    # "For the cache, use Redis" and "Cache: Redis" put the subject in a clause of its own.
    lead = clauses[at - 1] if (at := clauses.index(main)) else ""
    label = f"{lead}:" in sentence.replace("**", "") and lead.count(" ") < 6
    label &= not re.match(r"(?i)(?:i|we|you|let)\b", lead)
    about = cues.ABOUT.search(lead) if label else cues.ABOUT.match(lead)
    topic = lead[about.end() :] if about else lead * (label and not cues.CHANGES.search(f"{lead}:"))
    if topic and not cues.UNDECIDED.search(topic):
        main = f"{main} for {topic}"
    rejected = frozenset().union(
        *(
            terms_of(found[found.lastgroup or 0])
            for clause in clauses
            for found in cues.REJECTED.finditer(f", {clause}" if clause[:4] == "not " else clause)
        )
    )
    tokens = [replace(t, term="") if t.term in rejected else t for t in _tokens(main)]
    values = _values(tokens, guess=not rejected or not cues.REJECTED.match(main))
    hints = {token.term for token in tokens if _is_hint(token, tokens, values)}
    chosen = frozenset(token.term for token in values)
    subject = frozenset(token.term for token in tokens) - chosen - hints - {""}
    if not subject:  # "The importer is slow, so rewrite it in Rust"
        hints |= {token.term for token in _tokens(lead) if token.shape == "word"} - rejected
    return Claim(
        subject=subject,
        hints=frozenset(hints) - chosen - {""},
        values=chosen,
        shape=values[-1].shape if values else "word",
        rejected=rejected,
        mentioned=terms_of(sentence) - chosen,
        spellings=tuple((token.term, token.word) for token in tokens),
        defines=label or bool(values and tokens[values[0].at - 1].word in ("is", "are", "=")),
        chooses=any(map(cues.CHOOSES.search, [sentence, *clauses])),
        changes=any(map(cues.CHANGES.search, [sentence, *clauses])),
        adds=bool(cues.ADDS.search(sentence)),
        forbids=bool(cues.FORBIDS.search(main)),
        permits=bool(cues.PERMITS.search(sentence)),
    )


def _weight(clause: str) -> tuple[bool, ...]:
    """The main clause is the one that chooses, and failing that the first with a value."""
    tokens = [token for token in _tokens(clause) if token.term]
    marked = any(token.shape != "word" for token in tokens)
    return (
        bool(tokens) and not cues.GIVES_REASON.match(clause),
        not cues.REJECTED.fullmatch(clause.rstrip(".!")),
        bool(cues.CHOOSES.search(clause)),
        bool(cues.FORBIDS.search(clause)),
        any(cue.search(clause) for cue in (cues.INTENDS, cues.REQUIRES, cues.PERMITS)),
        is_imperative(clause),
        marked,
        marked or len(tokens) > 1,
    )


def is_imperative(clause: str) -> bool:
    """A bare first word with its object straight after it: "Route the jobs", "Run 6 replicas"."""
    return bool(_IMPERATIVE.match(clause))


_IMPERATIVE = re.compile(
    r"(?!(?i:is|are|was|in|on|at|for|with|after|before|when|if|all|both|since|because|as|here"
    r"|there|what|how|given|from|to|by|of|thank)\b)[A-Za-z][a-z-]*(?:[^\Wsdg]|ss|eed|end|ild|oad)"
    r" (?:the|an?|it|them|all|every|our|my|with|on|to|\d+ (?!is|was)[a-z]+s)\b"
)


def _tokens(text: str) -> list[_Token]:
    words = _TOKEN.findall(text)
    # A capital at the start makes no name, except in "Georgia for captions".
    first = -1 if words[1:2] == ["for"] else 0
    return [_Token(at, *_read(word, at == first)) for at, word in enumerate(words)]


@functools.lru_cache(maxsize=50_000)
def _read(written: str, first: bool) -> tuple[str, str, Shape]:
    word = written.strip('`"').casefold()
    if number := _NUMBER.fullmatch(word):
        return word, number[1].replace(",", ""), "quantity"
    if word in cues.QUANTITIES:
        return word, word, "quantity"
    bare = re.sub(r"n?['\u2019][a-z]{1,2}$", "", word)
    if written[0] in '`"' and not bare.isalpha():
        return word, word, "name"
    if not bare.replace("-", "").isalpha():
        return word, "" if word == "=" else bare, "name"
    stems = ["".join(sorted(word_keys(piece))) for piece in bare.split("-")]
    if not any(stems) or cues.EMPTY.fullmatch(bare) or word.endswith(("n't", "n\u2019t")):
        return word, "", "word"
    named = written[0] in '`"' or not written[first:].islower()
    return word, "-".join(filter(None, stems)), "name" if named else "word"


def _values(tokens: Sequence[_Token], guess: bool) -> list[_Token]:
    purpose = _purpose(tokens)
    first = next((token.at for token in tokens if token.word in cues.INTRODUCES), 0)
    found = [token for token in tokens if token.term and token.shape != "word"]
    outside = [token for token in found if token.at not in purpose]
    if not outside:
        plain = _plain_value([t for t in tokens if t.at not in purpose]) if guess else []
        timed = [token for token in found if token.shape == "quantity"]  # "for 14 days"
        return plain if plain and (_introduced(plain[0], tokens) or not timed) else timed
    found = outside
    preferences: list[Callable[[_Token], bool]] = [
        lambda token: token.at > first,
        lambda token: token.shape == "quantity",
        lambda token: token.shape == "quantity" or _introduced(token, tokens),
    ]
    for prefer in preferences:
        found = list(filter(prefer, found)) or found
    # "Node 18" and "Casa Azul" are one value each.
    beside = {t.at - 1 for t in found} | {t.at + 1 for t in found if t.shape == "name"}
    return [t for t in outside if t in found or (t.word.isalpha() and t.at in beside)]


def _purpose(tokens: Sequence[_Token]) -> set[int]:
    """The places in a phrase such as "for the cache", which names a subject."""
    places: set[int] = set()
    inside = False
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.word == "for":
            inside = not before or before.word not in ("go", "going", "opt", "opted")
        elif before and before.word == "as" and token.word in ("the", "our"):
            inside = True
        elif token.word in cues.INTRODUCES or _BEFORE_A_VERB.fullmatch(token.word):
            inside = False
        elif inside:
            places.add(token.at)
    return places


def _introduced(token: _Token, tokens: Sequence[_Token]) -> bool:
    before = [other.word for other in tokens[: token.at] if other.word not in _ARTICLES]
    return bool(before) and before[-1] in cues.INTRODUCES


def _plain_value(tokens: Sequence[_Token]) -> list[_Token]:
    """Where no word stands out: what is used, who will act, or else how the clause ends."""
    phrases: list[tuple[str, list[_Token]]] = []
    for token in tokens:
        if token.word in cues.INTRODUCES or token.word == "for" or not phrases:
            phrases.append((token.word, []))
        if token.term and token.word not in cues.INTRODUCES:
            phrases[-1][1].append(token)
    led = [(word, phrase) for word, phrase in phrases if phrase and word in cues.INTRODUCES]
    if led:
        return next((phrase for word, phrase in led if word in ("use", "using")), led[-1][1])
    if len(tokens) > 1 and tokens[0].term and tokens[1].word in ("will", "it"):
        return [replace(tokens[0], shape="name")]
    return [token for token in tokens if token.term][-1:]


def _is_hint(token: _Token, tokens: Sequence[_Token], values: Sequence[_Token]) -> bool:
    if any(value.shape == "quantity" and value.at + 1 == token.at for value in values):
        return True
    if token.shape != "word":
        return False
    if token.at == 0:
        opening = " ".join(other.word for other in tokens[:3])
        return is_imperative(opening) or token.word.endswith("ing")
    before = tokens[token.at - 1]
    after = tokens[token.at + 1].word if token.at + 1 < len(tokens) else ""
    return bool(_BEFORE_A_VERB.fullmatch(before.word)) or (
        bool(before.term) and token.word.endswith(("s", "ed")) and after in ("on", "in", "at")
    )
