"""Answers a question from the accounts: the few entries that bear on it, within a token limit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from distill.memory.ledger import cues
from distill.memory.ledger.accounts import Accounts, Posting, names_in
from distill.memory.ledger.claims import terms_of, word_keys
from distill.memory.ledger.memo import Kind, Memo
from dosing.tokens import estimate_tokens
from dosing.words import content_words, identifiers

_CANDIDATES = 16
_QUERY_END = 1000
# Set on the tuning part of scripts/bench/ledger.
_MEANING_SHARE = 0.6
_PARAPHRASE = 0.92
"""What a cosine is worth alone, for a decision that is asked about in other words."""
_FLOOR, _WORDS_FLOOR = 0.36, 0.45
_WHOLE_SUBJECT = 0.7
"""A long request that names all of a subject needs its decision, whatever else it says."""
_STRANGE = 0.15
_NAMED = 0.5
_RELATIVE_CUT = 0.8
_ASKED_FOR = 1.4
_PRIOR: dict[Kind, float] = {"decision": 1.25, "constraint": 1.25, "finding": 1.0, "question": 0.9}

_HISTORY = re.compile(
    r"\b(?:history|timeline|originally|initially|previous(?:ly)?|earlier|at first|used to"
    r"|(?:what|which) order|changed|over time|superseded|first (?:cho\w+|pick\w*|deci\w+)"
    r"|before (?:that|we (?:\w+ed)|\S+\W*$(?<=[\d?])(?<!ing\?)))\b|\b(?:before|first)\W*$",
    re.IGNORECASE,
)
_PROPER = re.compile(r"(?<=[a-z] )[A-Z][a-z]+\b")
_KINDS: dict[Kind, re.Pattern[str]] = {
    "question": re.compile(r"(?i)\b(?:open|undecided|unresolved|unanswered|questions?)\b"),
    "constraint": re.compile(
        r"(?i)\b(?:constraints?|rules?|requirements?|restrictions?"
        r"|(?:must|should) (?:i|we) (?:not|never|avoid))\b"
    ),
    "decision": re.compile(r"(?i)\b(?:decisions?|decided?)\b"),
    "finding": re.compile(r"(?i)\b(?:findings?|found|find out|learn(?:ed|t)?)\b"),
}
_ASKING = content_words(
    "many much far know tell remind say said mean happen reason value list made remain left get"
)


@dataclass(frozen=True, slots=True)
class Recall:
    text: str = ""
    """One line for each entry, in the order in which they came. Empty where nothing applies."""
    entries: tuple[Memo, ...] = ()
    """The best first."""
    left_out: int = 0
    """Entries that applied, but did not fit."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


def recall(accounts: Accounts, query: str, tokens: int, history: bool | None) -> Recall:
    if len(query) > 2 * _QUERY_END:
        query = f"{query[:_QUERY_END]} {query[-_QUERY_END:]}"
    history = bool(_HISTORY.search(query)) if history is None else history
    kind = next((kind for kind, pattern in _KINDS.items() if pattern.search(query)), None)
    about = _HISTORY.sub(lambda found: found[0] * any(map(str.isdigit, found[0])), query)
    about = _KINDS[kind].sub("", about) if kind else about
    words = " ".join(w for w in about.split() if not cues.EMPTY.fullmatch(w.strip("?.,!")))
    named = names_in(query)
    terms = (word_keys(words) - _ASKING) | named
    if terms:
        ids = _ranked(accounts, query, terms, named, kind)
        return _fitted(_told(accounts, ids, query, history), tokens)
    if not kind:
        return Recall()
    latest = reversed(accounts.by_kind[kind][-tokens:])  # "What did we decide?" asks for a list
    return _fitted(_told(accounts, latest, query, history), tokens)


def _ranked(
    accounts: Accounts, query: str, terms: set[str], named: set[str], kind: Kind | None
) -> list[int]:
    weights = accounts.said.weights(terms)
    ids = {*accounts.said.best(weights, _CANDIDATES)}
    ids.update(accounts.quoted.best(accounts.quoted.weights(terms), _CANDIDATES // 2))
    vector = accounts.embedder.embed([query])[0] if accounts.embedder else None
    if vector is not None:
        ids.update(accounts.meanings.near(vector, _CANDIDATES))
    exact = identifiers(query)
    pieces = word_keys(" ".join(exact))
    # A name that never came up: the question is most likely about something else.
    proper = exact | content_words(" ".join(_PROPER.findall(query)))
    strange = any(name not in accounts.said and name not in accounts.quoted for name in proper)
    rest = {term: weights[term] for term in weights if term not in pieces | exact}
    scores = {}
    for id in ids:
        keys, posting = accounts.keys[id], accounts.postings[id]
        alike = pieces & keys and identifiers(posting.entry.text)
        if exact and exact.isdisjoint(keys) and (alike or terms <= pieces | named):
            continue  # ERR_4417 is no answer about ERR_4471, however alike they look
        if cues.REFUSES.match(posting.entry.answer) and posting.claim.values.isdisjoint(terms):
            continue  # a proposal that was turned down is told only to one who asks about it
        asked = rest if exact.isdisjoint(keys) and not strange else weights
        cover = sum(asked[term] for term in asked if term in keys) / (sum(asked.values()) or 1)
        if id in accounts.subjects and accounts.subjects[id] <= terms:
            cover = max(cover, _WHOLE_SUBJECT)
        score = _relevance(posting, cover, accounts.meanings.cosine(id, vector), strange)
        score += _NAMED * len(named & keys) / max(len(named), 1)
        if score >= _FLOOR + _STRANGE * strange:
            own = posting.entry.kind
            scores[id] = score * (_ASKED_FOR if own == kind != "finding" else _PRIOR[own])
    order = sorted(scores, key=lambda id: (-scores[id], -id))
    # A line of output, however well it matches, does not displace what was said.
    best = next((id for id in order if accounts.postings[id].core), None)
    kept = []
    for id in order:
        rival = best if best is not None and accounts.postings[id].core else order[0]
        if scores[id] >= _RELATIVE_CUT * scores[rival] and not _looks_alike(
            accounts, id, rival, terms
        ):
            kept.append(id)
    return kept


def _relevance(posting: Posting, cover: float, cosine: float | None, strange: bool) -> float:
    """`cover` is the share of the query's words that it holds, by their rarity."""
    if not posting.core:  # a line of output has to hold nearly all of them
        return 0.55 * cover**2
    if cosine is None:
        return cover * _FLOOR / _WORDS_FLOOR
    paraphrased = posting.entry.kind in ("decision", "constraint") and not strange
    return max(cover + _MEANING_SHARE * (cosine - cover), _PARAPHRASE * cosine * paraphrased)


def _looks_alike(accounts: Accounts, id: int, best: int, terms: set[str]) -> bool:
    """It gives another value than the best entry does, with less claim to be what was asked."""
    own, top = accounts.postings[id], accounts.settled(accounts.postings[best].matter)
    if own.matter == top.matter or top.claim.shape == "word":
        return False
    ours, theirs = terms & accounts.keys[id], terms & accounts.keys[best]
    if not top.claim.values.isdisjoint(terms_of(own.entry.text)):
        return False
    lesser = own.entry.kind in ("finding", "question") and top.entry.kind != "finding"
    return ours <= theirs if lesser else ours < theirs


def _told(accounts: Accounts, ids: Iterable[int], query: str, history: bool) -> list[Memo]:
    """What holds now on each matter that was found, and how it came to, if that is asked."""
    asked = terms_of(query)
    told: dict[int, Memo] = {}
    outdated: list[tuple[frozenset[str], frozenset[str]]] = []
    for id in ids:
        found = accounts.postings[id]
        while not accounts.holding[found.matter]:  # it was ended by an entry on another matter
            last = accounts.settled(found.matter).entry
            found = accounts.postings[last.superseded_by or 0]
        head = accounts.settled(found.matter)
        told.setdefault(head.entry.id, head.entry)
        if found.entry.superseded_by is None and not terms_of(found.entry.text) & asked <= terms_of(
            head.entry.text
        ):
            told.setdefault(found.entry.id, found.entry)  # a repetition that adds what is asked
        for old in (accounts.postings[id] for id in accounts.past[found.matter][-_CANDIDATES:]):
            given_up = old.claim.values - head.claim.terms
            if history or (old.claim.shape != "word" and given_up & asked):
                told.setdefault(old.entry.id, old.entry)
            elif given_up:
                outdated.append((given_up, head.claim.values))
    # Remarks and output that give a superseded value would bring it back by the side door.
    return [entry for entry in told.values() if not _revives(accounts, entry, outdated)]


def _revives(
    accounts: Accounts, entry: Memo, outdated: list[tuple[frozenset[str], frozenset[str]]]
) -> bool:
    if entry.kind != "finding" or not outdated or accounts.past[accounts.postings[entry.id].matter]:
        return False
    terms = terms_of(entry.text) | accounts.keys[entry.id]
    return any(old <= terms and not (new and new <= terms) for old, new in outdated)


def _fitted(entries: list[Memo], tokens: int) -> Recall:
    """Entries are never cut. When the best does not fit, lesser ones do not pose as the answer."""
    kept: list[Memo] = []
    room = 4 * tokens + 1
    for entry in entries:
        room -= len(entry.line) + 1
        if room < 0:
            break
        kept.append(entry)
    text = "\n".join(entry.line for entry in sorted(kept, key=lambda entry: entry.id))
    return Recall(text, tuple(kept), len(entries) - len(kept))
