"""Selects the entries that apply to a query, within a token limit.

Code cannot tell whether a later sentence overturns an earlier one, but it can tell that the two
are related. So recall finds the entries that match the query, and then each one's *updates*: later
entries on the same subject. An entry is returned only together with its updates, in time order,
and the model that reads them decides what still holds.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass

from memdose_distill.session import settings
from memdose_distill.session.entries import (
    Kind,
    MemoryEntry,
    Speaker,
    exact_names,
    is_short,
    proper_names,
    search_terms,
)
from memdose_distill.session.state import MemoryState
from memdose_dosing.text import content_words, estimate_tokens, identifiers

_WORDS_FOR_KIND: dict[Kind, set[str]] = {
    "decision": content_words("decide decision"),
    "constraint": content_words("constraint rule requirement restriction"),
    "question": content_words("open question undecided unresolved"),
    "finding": content_words("find finding found learn"),
}
_QUESTION_WORDS = content_words(
    "many much far know tell remind say said see mean happen reason value list made remain left "
    "get still now currently choose chose chosen pick decide decision used using called"
)
"""Words that a question about any subject may have. They are not searched for."""


@dataclass(frozen=True, slots=True)
class Recall:
    """What `Ledger.recall` returns."""

    text: str = ""
    """One line for each entry, in time order. Empty if nothing applies."""
    entries: tuple[MemoryEntry, ...] = ()
    """The best match first, and after each match its updates."""
    left_out: int = 0
    """The number of entries that applied but did not fit."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


def recall(state: MemoryState, query: str, tokens: int, history: bool) -> Recall:
    """Return the entries that match `query`, each with its updates, within `tokens`.

    Without `history`, entries that are marked as superseded are left out.
    """
    end = settings.QUERY_END_LENGTH
    if len(query) > 2 * end:
        query = f"{query[:end]} {query[-end:]}"
    terms = search_terms(query) - _QUESTION_WORDS
    kind = _kind_to_list(query, terms)
    matches = _latest_of_kind(state, kind, tokens) if kind else _search(state, query, terms)
    updates = _Updates(state, terms, matches)

    def shown(ids: Iterable[int]) -> list[int]:
        return [id for id in ids if history or state.entry(id).superseded_by is None]

    kept: dict[int, None] = {}  # an ordered set
    applied = set(shown(matches))
    room = 4 * tokens + 1  # the last line has no newline

    def keep(group: list[int]) -> bool:
        nonlocal room
        new = [id for id in shown(group) if id not in kept]
        size = sum(len(state.entry(id).line) + 1 for id in new)
        if size > room:
            return False
        room -= size
        kept.update(dict.fromkeys(new))
        return True

    for match in matches:
        group = updates.group(match)
        applied.update(shown(group))
        if not keep(group):
            # Its updates may fit without it. Worse matches must not pose as the answer.
            for update in group[1:]:
                keep(updates.chain([update]))
            break
    text = "\n".join(state.entry(id).line for id in sorted(kept))
    return Recall(text, tuple(map(state.entry, kept)), len(applied) - len(kept))


def _kind_to_list(query: str, terms: set[str]) -> Kind | None:
    """A query such as "What are the constraints?" names a kind of entry and no subject."""
    words = content_words(query)
    kinds = (kind for kind, names in _WORDS_FOR_KIND.items() if names & words and terms <= names)
    return next(kinds, None)


def _latest_of_kind(state: MemoryState, kind: Kind, limit: int) -> list[int]:
    """Without a teacher's labels, any of the user's statements may be of that kind."""
    ids = [
        entry.id
        for entry in (stored.entry for stored in state.stored if not stored.quoted)
        if entry.kind == kind or (entry.kind == "statement" and entry.speaker == "user")
    ]
    return ids[::-1][:limit]


def _search(state: MemoryState, query: str, terms: set[str]) -> list[int]:
    """Return the entries that match the query, the best first."""
    if not terms:
        return []
    scores = _match_scores(state, query, terms)
    ranked = sorted(scores, key=lambda id: (-scores[id], -id))
    # Tool output, however well it matches, does not push out what was said.
    best_spoken = next((id for id in ranked if not state.stored[id].quoted), 0)
    return [
        id
        for id in ranked
        if scores[id]
        >= settings.MIN_SHARE_OF_BEST
        * scores[ranked[0] if state.stored[id].quoted else best_spoken]
    ]


def _match_scores(state: MemoryState, query: str, terms: set[str]) -> dict[int, float]:
    weights, vector = state.weights(terms), state.embed(query)
    candidates = set(state.vectors.search(vector))
    for index in (*state.spoken.values(), state.quoted):
        candidates.update(index.search(weights))
    names, wanted = exact_names(query), identifiers(query)
    name_parts = content_words(" ".join(wanted))
    only_names = terms <= name_parts | names
    unknown_name = not all(map(state.has_term, wanted | proper_names(query)))
    scores = {}
    for id in set(map(state.latest_copy, candidates)):
        entry, own = state.entry(id), state.terms[id]
        lacks_name = bool(wanted) and wanted.isdisjoint(own)
        if lacks_name and (only_names or (name_parts & own and identifiers(entry.text))):
            continue  # ERR_4417 is no answer about ERR_4471, however alike they look
        asked = terms - wanted - name_parts if lacks_name and not unknown_name else terms
        coverage = sum(weights[t] for t in asked & own) / (sum(weights[t] for t in asked) or 1)
        cosine = state.cosine(id, vector)
        if state.stored[id].quoted:
            score = settings.OUTPUT_WEIGHT * coverage**2
        elif cosine is None:
            score = coverage
        else:
            score = coverage + settings.MEANING_WEIGHT * (cosine - coverage)
            if not unknown_name:
                score = max(score, settings.PARAPHRASE_WEIGHT * cosine)
        score += settings.NAME_BONUS * len(names & own) / max(len(names), 1)
        if score >= settings.MIN_MATCH_SCORE + settings.UNKNOWN_NAME_PENALTY * unknown_name:
            scores[id] = score * (settings.USER_BOOST if entry.speaker == "user" else 1)
    return scores


class _Updates:
    """Finds, for one query, the later entries that have to come with an entry.

    Strong links are followed to their end, because a reversal may itself be reversed. Weak links
    are followed only from the match: in a long conversation they would lead everywhere.
    """

    def __init__(self, state: MemoryState, query_terms: set[str], matches: list[int]) -> None:
        self._state, self._query_terms, self._matches = state, query_terms, matches
        self._strong: dict[int, list[int]] = {}

    def group(self, match: int) -> list[int]:
        """Return a match and all of its updates."""
        ids = self.chain([match])
        weak = [reply for id in ids for reply in self._short_reply(id)]
        weak += self._closest(match, "user")
        if self._state.entry(match).speaker == "agent":
            weak += self._closest(match, "agent")
        return self.chain([*ids, *weak, *self._nearest_in_meaning(match)])

    def chain(self, start: list[int]) -> list[int]:
        """Return these entries, and all that strong links lead to from them."""
        ids = list(dict.fromkeys(start))
        seen = set(ids)
        for id in ids:  # the list grows during the loop
            if id not in self._strong:
                self._strong[id] = self._strong_links(id)
            ids += [update for update in self._strong[id] if update not in seen]
            seen.update(self._strong[id])
        return ids

    def _strong_links(self, id: int) -> list[int]:
        """Pick a few of the entries on the same subject, so that a frequent subject still fits.

        These are the user's next and latest, and the agent's latest. The agent's is not needed
        if the user had both the first and the last word.
        """
        entry = self._state.entry(id)
        by_user, by_agent = self._same_subject(id, "user"), self._same_subject(id, "agent")
        found = [] if entry.superseded_by is None else [entry.superseded_by]
        found += by_user[:1] + by_user[-settings.LATEST_USER_UPDATES :]
        if entry.speaker == "agent" or by_agent[-1:] > by_user[-1:]:
            found += by_agent[-1:]
        return list(dict.fromkeys(found))

    def _same_subject(self, id: int, speaker: Speaker) -> list[int]:
        """Return later entries that share a rare name or most terms, or match the query too."""
        state = self._state
        found = {
            other
            for other, similarity in self._similar(id, speaker).items()
            if similarity >= settings.STRONG_SIMILARITY or state.share_rare_name(id, other)
        }
        if asked := self._query_terms & state.terms[id]:
            found.update(
                other
                for other in self._matches
                if other > id and state.entry(other).speaker == speaker
                if asked <= state.terms[other] and not state.stored[other].quoted
            )
        return sorted(found)

    def _similar(self, id: int, speaker: Speaker) -> dict[int, float]:
        """Return the speaker's later entries that share terms, with the cosine."""
        state = self._state
        own = state.term_vector(id, speaker)
        similar = {}
        for other in state.spoken[speaker].search(own, after=id):
            theirs = state.term_vector(other, speaker)
            similarity = sum(weight * theirs.get(term, 0) for term, weight in own.items())
            if similarity >= settings.WEAK_SIMILARITY:
                similar[other] = similarity
        return similar

    def _closest(self, id: int, speaker: Speaker) -> list[int]:
        """Return the later entry that shares the most with this one, and then with that one."""
        ids = []
        for _ in range(settings.WEAK_LINK_STEPS):
            if similar := self._similar(id, speaker):
                id = max(similar, key=similar.__getitem__)
                ids.append(id)
        return ids

    def _nearest_in_meaning(self, id: int) -> list[int]:
        """Return the later entry with the most similar meaning, which may share no word."""
        state, vector = self._state, self._state.stored[id].vector
        return [
            other
            for other in state.vectors.search(vector, after=id)
            if state.entry(other).turn > state.entry(id).turn
            if (state.cosine(other, vector) or 0) >= settings.MIN_MEANING_SIMILARITY
        ][:1]

    def _short_reply(self, id: int) -> list[int]:
        """Return the user's next words, if they are as short as "No" or "Make that 9090"."""
        state = self._state
        position = bisect_right(state.user_ids, id)
        following = [] if state.stored[id].quoted else state.user_ids[position : position + 1]
        entries = map(state.entry, following)
        return [e.id for e in entries if e.turn > state.entry(id).turn and is_short(e.text)]
