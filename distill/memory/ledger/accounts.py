"""The entries in memory: which matter each belongs to, and which of them still hold."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from distill.memory.ledger import cues
from distill.memory.ledger.claims import Claim, claim_of, terms_of, word_keys
from distill.memory.ledger.index import Meanings, Words
from distill.memory.ledger.matching import NAMED, Matcher
from distill.memory.ledger.memo import Kind, Memo, Speaker
from distill.memory.ledger.statements import Statement
from dosing.retrieval.embed import Embedder, Rows
from dosing.words import identifiers, numbers

_CANDIDATES = 12
_SHORT_ANSWER = 2
"""Terms. With more, a reply says enough to stand alone."""
_WEIGHT: dict[Kind, int] = {"question": 0, "finding": 0, "decision": 1, "constraint": 2}


@dataclass(frozen=True, slots=True, eq=False)
class Posting:
    """An entry with all that was worked out for it, so that reopening works nothing out again."""

    entry: Memo
    core: str
    matter: int
    """The id of the first entry on the same matter."""
    supersedes: tuple[int, ...] = ()
    aside: bool = False
    vector: Rows | None = None

    @property
    def claim(self) -> Claim:
        return _with_answer(claim_of(self.core).within(self.entry.context), self.entry.answer)


def keys_of(text: str) -> set[str]:
    """What an entry is found by."""
    return word_keys(text) | names_in(text)


def names_in(text: str) -> set[str]:
    """What has to match exactly: identifiers, long numbers, and the likes of "worker 7"."""
    numbered = re.findall(r"\b([a-z]{3,}) #?(\d\d?)\b(?![.,]\d)", text.casefold())
    return identifiers(text) | numbers(text) | set(map(" ".join, numbered))


class Accounts:
    def __init__(self, embedder: Embedder | None) -> None:
        self.embedder = embedder
        self.postings: list[Posting] = []
        self.keys: list[set[str]] = []
        self.subjects: dict[int, frozenset[str]] = {}
        self.said, self.quoted, self.meanings = Words(), Words(), Meanings()
        """Tools write far more than people, and have an index apart so as not to bury them."""
        self.holding: defaultdict[int, list[int]] = defaultdict(list)
        """For each matter, what holds now. The first entry settled it; the others repeat that."""
        self.past: defaultdict[int, list[int]] = defaultdict(list)
        """For each matter, the entries that once settled it."""
        self.by_kind: defaultdict[Kind, list[int]] = defaultdict(list)
        self._claims, self._matcher = Words(), Matcher(embedder)
        self._lately: deque[int] = deque(maxlen=_CANDIDATES // 2)
        self._seen: set[tuple[Speaker, str]] = set()

    def entry(self, id: int) -> Memo:
        return self.postings[id].entry

    def current(self) -> list[Memo]:
        """One entry for each matter, in the order in which they came."""
        return [self.entry(id) for id in sorted(ids[0] for ids in self.holding.values() if ids)]

    def post(self, posting: Posting) -> None:
        entry = posting.entry
        for id in posting.supersedes:
            old = self.postings[id]
            self.postings[id] = replace(old, entry=replace(old.entry, superseded_by=entry.id))
            if (holding := self.holding[old.matter]) and holding[0] == id:
                self.past[old.matter].append(id)
                holding.clear()
        self.postings.append(posting)
        self.keys.append(keys_of(entry.searched))
        self.holding[posting.matter].append(entry.id)
        self.by_kind[entry.kind].append(entry.id)
        self._seen.add((entry.speaker, entry.text))
        (self.said if posting.core else self.quoted).add(entry.id, self.keys[-1])
        if posting.vector is not None:
            self.meanings.add(entry.id, posting.vector)
        if posting.core and self.holding[posting.matter][0] == entry.id:
            claim = posting.claim
            if entry.kind != "finding" and len(claim.subject) > 1:
                self.subjects[entry.id] = claim.subject
            asked = claim.mentioned if entry.kind == "question" else claim.rejected
            self._claims.add(entry.id, claim.terms | asked)
            if entry.kind in ("decision", "constraint"):
                self._lately.append(entry.id)

    def take(self, statement: Statement, speaker: Speaker, turn: int) -> None:
        if statement.core and not terms_of(statement.text):
            return
        idle = statement.kind == "finding" and (statement.aside or statement.claim.shape == "word")
        if idle and (speaker, statement.text) in self._seen:
            return
        entry = Memo(
            id=len(self.postings),
            turn=turn,
            speaker=speaker,
            kind=statement.kind,
            text=statement.text,
            context=statement.context,
        )
        self._enter(entry, statement, statement.claim)

    def answer(self, asked: Statement, asker: Speaker, reply: Statement, turn: int) -> bool:
        """Enters a question together with a reply that means nothing alone, such as "Yes"."""
        words, claim = reply.text, asked.claim
        refused, agreed = cues.REFUSES.match(words), cues.AGREES.match(words)
        alone = len(terms_of(reply.core)) > _SHORT_ANSWER
        if not (refused or agreed) and (alone or asker == "user" or reply.kind == "question"):
            return False
        settles = not refused and bool(cues.PROPOSES.search(asked.core))
        if agreed and reply.claim.shape != "word" and not reply.claim.values <= claim.terms:
            settles = False  # "OK, but on Friday": the reply's own words decide
        entry = Memo(
            id=len(self.postings),
            turn=turn,
            speaker=asker,
            kind="decision" if settles else "finding",
            text=asked.text,
            context=asked.context,
            answer=words,
        )
        latest = self.by_kind["question"][-_CANDIDATES:]
        closed = [id for id in latest if self.entry(id).text == asked.text]
        claim = replace(_with_answer(claim, words), chooses=True)
        self._enter(entry, replace(asked, aside=not settles), claim, closed[-1:])
        return not alone and reply.kind != "constraint" and not reply.claim.changes

    def _enter(
        self, entry: Memo, statement: Statement, claim: Claim, closed: Sequence[int] = ()
    ) -> None:
        vector = None
        if self.embedder and statement.core:
            vector = self.embedder.embed([entry.searched])[0]
        matter, ended = entry.id, list(closed)
        if statement.replaces is not None:
            matter = self.postings[statement.replaces].matter
            if self._may_overrule(entry, claim, self.settled(matter), taught=True):
                ended += self.holding[matter]
            else:
                matter = entry.id
        elif not statement.aside and entry.kind != "question":
            near = self.candidates(claim, vector)
            matter, changed = self._matter_of(entry, claim, near)
            ended += [id for other in changed for id in self.holding[other]]
            if matter in changed and entry.kind == "finding":  # "The launch is now on Friday"
                entry = replace(entry, kind=self.settled(matter).entry.kind)
            ended += self._answered(entry, claim, vector, near)
        supersedes = tuple(dict.fromkeys(ended))
        self.post(Posting(entry, statement.core, matter, supersedes, statement.aside, vector))

    def candidates(self, claim: Claim, vector: Rows | None) -> list[Posting]:
        """The few entries that a new statement might bear on, the latest first."""
        ids = set(self._lately)
        for terms in (claim.terms, claim.rejected | claim.mentioned):
            ids.update(self._claims.best(self._claims.weights(terms), _CANDIDATES))
        if vector is not None and (claim.changes or claim.chooses):
            ids.update(self.meanings.near(vector, _CANDIDATES // 2))
        found = (self.postings[id] for id in sorted(ids, reverse=True))
        return [posting for posting in found if self.holding[posting.matter]]

    def settled(self, matter: int) -> Posting:
        return self.postings[(self.holding[matter] or self.past[matter][-1:])[0]]

    def _matter_of(
        self, entry: Memo, claim: Claim, near: Iterable[Posting]
    ) -> tuple[int, list[int]]:
        """Its matter, and the matters in which it supersedes what holds."""
        scores: dict[int, float] = {}
        remarks, repeated = [], None
        for old in near:
            head = self.settled(old.matter)
            if head.entry.kind == "question" or old.aside:
                continue
            recent, remark = entry.turn - head.entry.turn <= 1, head.entry.kind == "finding"
            # An earlier wording may name the subject better, but the value is the present one.
            theirs = old.claim.with_values_of(head.claim)
            if self._matcher.repeats(claim, theirs, recent):
                if repeated is None and _WEIGHT[entry.kind] <= _WEIGHT[head.entry.kind]:
                    repeated = old.matter
            elif self._may_overrule(entry, claim, head):
                last = entry.speaker == "user" and head.entry.id in list(self._lately)[-1:]
                score = self._matcher.same_matter(claim, theirs, recent or last)
                if remark and score >= NAMED and not claim.subject & theirs.subject:
                    remarks += [old.matter] if theirs.shape != "word" else []
                elif score > (1 if remark else 0.25):
                    scores[old.matter] = max(scores.get(old.matter, 0), score - 0.2 * remark)
        best = max(scores, key=scores.__getitem__, default=None)
        if repeated is not None and (best is None or scores[best] < NAMED):
            return repeated, []
        if best is None:
            return entry.id, remarks
        # The same choice may have been stated twice, in words too unlike to be joined then.
        given_up = self.settled(best).claim.values
        twins = [
            matter
            for matter, score in scores.items()
            if score >= 1 and self.settled(matter).claim.values == given_up
            if not self._matcher.rivals(self.settled(matter).claim, self.settled(best).claim)
        ]
        return best, [best, *twins, *remarks]

    def _may_overrule(self, entry: Memo, claim: Claim, old: Posting, taught: bool = False) -> bool:
        by_user = entry.speaker == "user" or bool(entry.answer)
        if old.entry.kind == "constraint" and not by_user:
            return False
        if entry.kind == "finding" and not (by_user or taught or claim.subject & old.claim.terms):
            return False  # an agent that thinks aloud says "actually" and "instead" all the time
        if taught or claim.changes:
            return True
        if entry.kind == "finding":
            restated = claim.shape == "quantity" or (claim.defines and claim.shape == "name")
            return old.entry.kind == "finding" and claim.shape == old.claim.shape and restated
        return by_user or old.entry.speaker != "user" or claim.chooses

    def _answered(
        self, entry: Memo, claim: Claim, vector: Rows | None, near: Iterable[Posting]
    ) -> list[int]:
        """The open questions that a decision settles."""
        if entry.kind == "finding":
            return []
        closed = []
        for old in near:
            if old.entry.kind == "question":
                asked = terms_of(cues.UNDECIDED.sub("", old.core))
                share = len(asked & (claim.terms | claim.rejected)) / max(len(asked), 1)
                if share > 0.5 or (
                    share and (self.meanings.cosine(old.entry.id, vector) or 0) > 0.7
                ):
                    closed.append(old.entry.id)
        return closed


def _with_answer(asked: Claim, answer: str) -> Claim:
    """ "Which port should I use?" and "9090" make one claim."""
    if not answer or cues.AGREES.match(answer) or cues.REFUSES.match(answer):
        return asked
    given = claim_of(f"use {answer}")
    subject = asked.subject | (asked.values if asked.shape == "word" else frozenset())
    return replace(asked.with_values_of(given), subject=subject - given.values)
