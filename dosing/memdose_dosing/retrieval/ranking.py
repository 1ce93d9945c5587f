"""Scoring guidelines against a task, and taking the few that are relevant and not repeats."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memdose_dosing.dose import Dose
from memdose_dosing.records import Guideline
from memdose_dosing.render import RETRIEVED_HEADING, render_part
from memdose_dosing.retrieval.embedder import Rows
from memdose_dosing.retrieval.indexes import ErrorIndex, MeaningIndex, TermIndex, mask_values
from memdose_dosing.retrieval.tuning import TUNING, Tuning
from memdose_dosing.text import content_words, estimate_tokens, identifiers, numbers

Mask = NDArray[np.bool_]

_SPARE_CANDIDATES = 50
"""Looked at beyond `top`, to stand in for repeats and for those too long for the budget."""


@dataclass(frozen=True, slots=True, eq=False)
class Relevance:
    """One figure for each guideline, in the pack's order."""

    meaning: Rows
    """A cosine; all zero where there is no embedding model."""
    words: Rows
    """From 0 to 1."""
    named: Rows
    """From 0 to 1: the rarity of an identifier that the query and the guideline share."""
    combined: Rows
    """What retrieval ranks by."""


class Retriever:
    """Searches a pack's guidelines. It never changes, so threads can share it."""

    def __init__(self, guidelines: Sequence[Guideline], meaning: MeaningIndex | None) -> None:
        self.guidelines = guidelines
        self._meaning = meaning
        texts = [" ".join((g.text, g.when, *g.tools)) for g in guidelines]
        self._words = TermIndex([content_words(text) for text in texts])
        self._identifiers = TermIndex([identifiers(text) for text in texts])
        self._numbers = TermIndex([numbers(text) for text in texts])
        self._doubt = 1 - np.array([g.confidence for g in guidelines], dtype=np.float32)
        self._by_request = np.array([g.by_request for g in guidelines], bool)
        self._cued = np.array([bool(g.cues) for g in guidelines], bool)
        # A procedure's steps are carried out whether or not they fit, so its cues count for more.
        self._strict = self._cued & np.array([g.is_procedure for g in guidelines], bool)
        self.errors = ErrorIndex(guidelines)
        self.only_after_error = np.array(
            [g.kind != "strategy" and bool(g.errors or g.about_arguments) for g in guidelines], bool
        )
        """Under `recall=turn`, these wait for their error."""
        self._by_tool = defaultdict(list)
        for position, guideline in enumerate(guidelines):
            for tool in guideline.tools:
                self._by_tool[tool].append(position)

    @property
    def words_only(self) -> bool:
        return self._meaning is None

    def scores(self, task: str, error: str | None = None, tuning: Tuning = TUNING) -> Relevance:
        """Score every guideline against a task and, if there is one, the latest tool error."""
        queries = [query for query in (mask_values(task), error) if query and query.strip()]
        text = f"{task}\n{error or ''}"
        shared = self._words.total(content_words(text))
        relevance = words = shared / (shared + tuning.words_half)
        meaning = np.zeros_like(words)
        if self._meaning:
            # Embedded apart, because a long task would drown the error or push it off the end.
            for query in queries:
                meaning = np.maximum(meaning, self._meaning.scores(query, tuning))
            relevance = meaning + tuning.words_share * (words - meaning)
        named = self._identifiers.rarest(identifiers(text))
        named[self.errors.matches(error or "", failed=True)] = 1
        combined = relevance * (1 - tuning.confidence_share * self._doubt)
        above_floor = combined >= self._floor(tuning)
        combined *= 1 + tuning.number_boost * self._numbers.rarest(numbers(text)) * above_floor
        combined += tuning.named_bonus * named**2
        if self._meaning and tuning.like_enough and task:
            alike = self._meaning.like_sources(mask_values(task), tuning) >= tuning.like_enough
            combined = np.where(alike, self._lifted(combined, tuning), combined)
        aimed = self._by_request | (self._cued & (named < tuning.named_enough) & tuning.heeds_cues)
        if aimed.any():
            combined = np.where(aimed, self._requested(task, combined, tuning), combined)
        return Relevance(meaning, words, named, combined)

    def _requested(self, task: str, by_words: Rows, tuning: Tuning) -> Rows:
        """Score the guidelines that hold only for similar requests: 0 unless this is one."""
        stems = content_words(task)
        cued = self._cued & np.array([stems.issuperset(g.cues) for g in self.guidelines])
        if self._meaning:
            like = self._meaning.like_sources(mask_values(task), tuning)
            floors = (tuning.cued_floor, tuning.uncued_floor)
            passed = like >= np.select((cued, self._strict), floors, tuning.request_floor)
        else:
            like = by_words
            passed = cued | ((like >= tuning.words_floor) & ~self._strict)
        scores: Rows = self._lifted(like, tuning) * passed
        return scores

    def retrieve(
        self,
        scores: Relevance,
        dose: Dose,
        allowed: Mask | None = None,
        core: Sequence[int] = (),
        tuning: Tuning = TUNING,
    ) -> list[Guideline]:
        """Return the best allowed guidelines that the core, given by position, does not cover."""

        def fits(some: Sequence[int]) -> bool:
            part = render_part(RETRIEVED_HEADING, [self.guidelines[p] for p in some])
            return estimate_tokens(part) <= dose.budget

        candidates = self.relevant(scores, allowed, tuning, dose.top + len(core))
        return [self.guidelines[p] for p in self.take(candidates, core, dose.top, fits)]

    def take(
        self,
        candidates: Iterable[int],
        shown: Sequence[int],
        top: int,
        fits: Callable[[Sequence[int]], bool],
    ) -> list[int]:
        """Take the first that fit, and neither repeat nor contradict each other or `shown`."""
        chosen: list[int] = []
        for position in candidates:
            if len(chosen) == top:
                break
            earlier = (*shown, *chosen)
            if position in earlier or any(self._excludes(p, position) for p in earlier):
                continue
            if fits([*chosen, position]):
                chosen.append(position)
        return chosen

    def relevant(
        self, scores: Relevance, allowed: Mask | None, tuning: Tuning, wanted: int = 0
    ) -> list[int]:
        """Return the positions of the relevant guidelines, best first.

        The core's guidelines compete too: when the best match is in the core, the runner-up is
        no more relevant for that.
        """
        score = scores.combined * (1 if allowed is None else allowed)
        floor = self._floor(tuning)
        if not score.size or score.max() < floor:
            return []
        best = int(score.argmax())
        rival = max(floor, tuning.relative_cut * score[best])
        # A guideline that the task names is relevant, however much better another one matches.
        cued = self._cued & (self._by_request | tuning.heeds_cues)
        cut = np.where((scores.named >= tuning.named_enough) | cued, floor, rival)
        siblings = self._siblings(best, score, tuning)
        siblings = [position for position in siblings if not self._by_request[position]]
        cut[siblings] = np.minimum(cut[siblings], tuning.sibling_cut * score[best])
        passed = np.flatnonzero(score >= cut)
        order = np.argsort(-score[passed], kind="stable")[: wanted + _SPARE_CANDIDATES]
        return [int(position) for position in passed[order]]

    def _lifted(self, scores: Rows, tuning: Tuning) -> Rows:
        return np.maximum(scores, self._floor(tuning) + 1e-6)  # or rounding may put it just below

    def _floor(self, tuning: Tuning) -> float:
        return tuning.words_floor if self.words_only else tuning.floor

    def _siblings(self, best: int, score: Rows, tuning: Tuning) -> list[int]:
        """The other rules about its tool; of several tools, the one that fits the task best."""
        groups = [self._by_tool[tool] for tool in self.guidelines[best].tools]
        others = [[p for p in group if p != best] for group in groups if len(group) > 1]
        likeliest = max(others, key=lambda group: float(score[group].max()), default=[])
        return likeliest if len(likeliest) < tuning.sibling_limit else []

    def _excludes(self, chosen: int, other: int) -> bool:
        cosine = self._meaning.cosine(chosen, other) if self._meaning else 0.0
        return excludes(self.guidelines[chosen], self.guidelines[other], cosine)


_SPECIFIC = re.compile(r"`[^`]+`|\"[^\"]+\"|(?<!\w)'[^']+'|\d+|(?<=[a-z,] )[A-Z]\w+")
_NEGATION = re.compile(r"\b(?:no|not|never|avoid|without|cannot)\b|n't", re.I)


def excludes(chosen: Guideline, other: Guideline, cosine: float = 0.0) -> bool:
    """Say whether `other` contradicts `chosen` or says the same again.

    Rules from one template are close in meaning and in words, so a repeat must also agree in
    its tools, identifiers, names, quoted values, figures and negation.
    """
    if other.id in chosen.conflicts or chosen.id in other.conflicts:
        return True
    if chosen.tools and other.tools and set(chosen.tools) != set(other.tools):
        return False
    (specifics, words), (other_specifics, other_words) = (
        _specifics_and_words(chosen.text),
        _specifics_and_words(other.text),
    )
    overlap = len(words & other_words) / max(len(words | other_words), 1)
    alike = cosine >= TUNING.repeat_meaning or overlap >= TUNING.repeat_words
    return alike and specifics == other_specifics


@functools.lru_cache(maxsize=4096)
def _specifics_and_words(text: str) -> tuple[set[str], set[str]]:
    negation = ["not"] if _NEGATION.search(text) else []
    return {*identifiers(text), *_SPECIFIC.findall(text), *negation}, content_words(text)
