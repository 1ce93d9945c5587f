"""Selects the entries that apply to a query, within a token limit.

Code cannot tell whether a later sentence overturns an earlier one, but it can tell that the two
are related. So recall finds the entries that match the query, and then each one's *updates*: later
entries on the same subject. An entry is returned only together with its updates, in time order,
and the model that reads them decides what still holds.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass

from distill.session import settings
from distill.session.entries import (
    Kind,
    MemoryEntry,
    Speaker,
    exact_names,
    is_short,
    proper_names,
    search_terms,
)
from distill.session.state import MemoryState
from dosing.tokens import estimate_tokens
from dosing.words import content_words, identifiers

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
    for index in (state.by_user, state.by_agent, state.quoted):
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

    An entry gets only a few direct updates, so that a subject which is often mentioned still fits.
    """

    def __init__(self, state: MemoryState, query_terms: set[str], matches: list[int]) -> None:
        self._state, self._query_terms, self._matches = state, query_terms, matches
        self._direct: dict[int, list[int]] = {}

    def group(self, match: int) -> list[int]:
        """Return a match and all of its updates.

        The two weak links, by meaning and by position, are taken once. If they were followed
        repeatedly, they would lead through the whole conversation.
        """
        ids = self.chain([match])
        weak = [*self._nearest_in_meaning(match), *(r for id in ids for r in self._short_reply(id))]
        return self.chain([*ids, *weak])

    def chain(self, start: list[int]) -> list[int]:
        """Return these entries, their direct updates, the updates of those, and so on."""
        ids = list(dict.fromkeys(start))
        seen = set(ids)
        for id in ids:  # the list grows during the loop
            if id not in self._direct:
                self._direct[id] = self._direct_updates(id)
            ids += [update for update in self._direct[id] if update not in seen]
            seen.update(self._direct[id])
        return ids

    def _direct_updates(self, id: int) -> list[int]:
        """The user's closest and latest related entries, and the agent's latest.

        The agent's is not needed if the user had both the first and the last word.
        """
        state = self._state
        by_user = self._related(id, "user", settings.MIN_USER_SIMILARITY)
        by_agent = self._related(id, "agent", settings.MIN_AGENT_SIMILARITY)
        found = [state.entry(id).superseded_by]
        if by_user:
            found.append(max(by_user, key=by_user.__getitem__))
            found += sorted(by_user, reverse=True)[: settings.LATEST_USER_UPDATES]
        if by_agent and (state.entry(id).speaker == "agent" or max(by_agent) > max([id, *by_user])):
            found.append(max(by_agent))
        return [update for update in dict.fromkeys(found) if update is not None]

    def _related(self, id: int, speaker: Speaker, threshold: float) -> dict[int, float]:
        """Score later entries that share distinctive terms with it, or match the query too."""
        state = self._state
        # Rarity is judged for each speaker: a name stays distinctive in the user's words, however
        # often the agent repeats it.
        index = state.by_user if speaker == "user" else state.by_agent
        own = state.term_vector(id, index)
        asked = self._query_terms & state.terms[id]
        also_match = [
            other
            for other in self._matches
            if other > id and state.entry(other).speaker == speaker
            if asked and asked <= state.terms[other] and not state.stored[other].quoted
        ]
        related = {}
        for other in {*index.search(own, after=id), *also_match}:
            theirs = state.term_vector(other, index)
            similarity = sum(weight * theirs.get(term, 0) for term, weight in own.items())
            if similarity >= threshold or other in also_match:
                related[other] = similarity
        return related

    def _nearest_in_meaning(self, id: int) -> list[int]:
        """Of the later entries with a similar meaning, the nearest and the latest."""
        state, vector = self._state, self._state.stored[id].vector
        similar = [
            other
            for other in state.vectors.search(vector, after=id)
            if state.entry(other).turn > state.entry(id).turn
            if (state.cosine(other, vector) or 0) >= settings.MIN_MEANING_SIMILARITY
        ]
        return [similar[0], max(similar)] if similar else []

    def _short_reply(self, id: int) -> list[int]:
        """The user's next words, if they are as short as "No" or "Make that 9090"."""
        state = self._state
        position = bisect_right(state.user_ids, id)
        following = [] if state.stored[id].quoted else state.user_ids[position : position + 1]
        entries = map(state.entry, following)
        return [e.id for e in entries if e.turn > state.entry(id).turn and is_short(e.text)]
