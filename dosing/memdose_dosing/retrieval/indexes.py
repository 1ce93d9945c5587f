"""The three ways to find a guideline: by meaning, by shared words, and by an error's template."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memdose_dosing.records import GAP, Guideline
from memdose_dosing.retrieval.embedder import Embedder, Rows
from memdose_dosing.retrieval.tuning import Tuning
from memdose_dosing.text import content_words

_VALUES = (
    (re.compile(r'(?<!\w)["“][^"“”\n]{1,200}["”]'), "it"),
    (re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w.-]{1,200}\w"), "someone"),
    (re.compile(r"(?<!\S)(?:\S{0,200}/)?[\w-]{1,100}\.[a-z][a-z0-9]{1,3}(?![\w(]|\.\w)"), "file"),
    (re.compile(r"(?<!\S)[~.]?/[\w./-]{0,200}\w"), "folder"),
)
_LONGEST_TASK = 4000  # more than the embedder reads


def mask_values(task: str) -> str:
    """Replace a task's quotations, addresses and paths, so that only the request is embedded.

    'Save a note that says "Bins go out on Sunday"' is about notes. Embedded whole, it is nearer to
    advice about weekly alarms.
    """
    short = task[:_LONGEST_TASK]
    for pattern, word in _VALUES:
        short = pattern.sub(word, short)
    # A task that is little but a quotation, such as a pasted error, means what that says.
    return short if len(content_words(short)) > 1 else task


Quantised = NDArray[np.int8]


@dataclass(frozen=True, slots=True, eq=False)
class Vectors:
    """A pack's vectors: one for each guideline, and one for each task that they came from."""

    embedder: str
    guidelines: Quantised
    tasks: Quantised
    sources: tuple[tuple[int, ...], ...]
    """For each guideline, its rows in `tasks`. Other rows are tasks that needed no guideline."""


def embed_guidelines(
    guidelines: Sequence[Guideline],
    embedder: Embedder,
    unaided: Sequence[str] = (),
    embed_as: Mapping[str, str] | None = None,
) -> Vectors:
    """Embed guidelines, their source tasks, and the `unaided` tasks that needed no guideline.

    `embed_as` gives other words for a task. Tasks that then read alike keep a row each.
    """
    tasks = sorted(
        {task for g in guidelines for task in g.source_tasks if task.strip()} | {*unaided}
    )
    row = {task: i for i, task in enumerate(tasks)}
    texts = [f"{g.when}\n{g.text}".strip() for g in guidelines]
    words = [mask_values((embed_as or {}).get(task, task)) for task in tasks]
    rows = _quantise(embedder.embed(texts + words))
    sources = [sorted({row[task] for task in g.source_tasks if task in row}) for g in guidelines]
    return Vectors(
        embedder.name, rows[: len(texts)], rows[len(texts) :], tuple(map(tuple, sources))
    )


def _quantise(rows: Rows) -> Quantised:
    """One byte a component. Only direction matters, so each row is scaled to fill the range."""
    largest = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12)
    quantised: Quantised = np.rint(rows / largest * 127).astype(np.int8)
    return quantised


def _unit_rows(quantised: Quantised) -> Rows:
    rows = quantised.astype(np.float32)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return rows


_CACHED_QUERIES = 2048


class MeaningIndex:
    """Scores guidelines by the cosine between their vectors and a query's."""

    def __init__(self, vectors: Vectors, embedder: Embedder) -> None:
        # A conversation is dosed again at each step, with all its earlier turns.
        self._vector = functools.lru_cache(_CACHED_QUERIES)(
            lambda query: embedder.embed([query])[0]
        )
        self._guidelines = _unit_rows(vectors.guidelines)
        self._tasks = _unit_rows(vectors.tasks)
        # Row k holds each guideline's k-th source task; -1, where it has fewer, is a cosine of -1.
        depth = max(map(len, vectors.sources), default=0) or 1
        padded = [[*rows, *[-1] * (depth - len(rows))] for rows in vectors.sources]
        self._sources = np.array(padded, dtype=np.intp).T.copy()
        self._unaided = np.setdiff1d(np.arange(len(self._tasks)), self._sources)
        self._mined = self._sources[0] >= 0

    def scores(self, query: str, tuning: Tuning) -> Rows:
        """Cosine to each guideline, raised by the nearest task that it came from, and lowered where
        a task that needed no guideline is nearer still."""
        own, sources, unaided = self._cosines(query)
        nearest = sources.max(axis=0)
        scores: Rows = own + tuning.source_task_share * np.maximum(nearest - own, 0)
        lead = unaided - np.maximum(nearest, own)
        scores -= tuning.unaided_push * np.maximum(lead, 0) * self._mined
        return scores

    def like_sources(self, query: str, tuning: Tuning) -> Rows:
        """Score each guideline by its mean cosine to its nearest source tasks.

        One task can match by chance, so it counts alone only after `request_alone` is taken off.
        The score is 0 if a task that needed no guideline is closer. A guideline that was not mined
        is scored by its own text.
        """
        own, sources, unaided = self._cosines(query)
        nearest = np.sort(sources, axis=0)[-tuning.request_neighbours :]
        known = nearest > -1
        mean = (nearest * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        like = np.maximum(mean, nearest[-1] - tuning.request_alone) * (nearest[-1] >= unaided)
        return np.where(self._mined, like, own).astype(np.float32)

    def votes(self, query: str, tuning: Tuning) -> NDArray[np.intp]:
        """Count, for each guideline, how many of the tasks nearest to the query are its sources."""
        cosines = np.vecdot(self._tasks, self._vector(query))
        nearest = np.argsort(-cosines, kind="stable")[: tuning.example_voters]
        voters = nearest[cosines[nearest] >= tuning.example_floor]
        votes: NDArray[np.intp] = np.isin(self._sources, voters).sum(axis=0)
        return votes

    def _cosines(self, query: str) -> tuple[Rows, Rows, float]:
        """To each guideline, to each of its source tasks, and to the nearest unaided task."""
        vector = self._vector(query)
        # Not `@`, which wakes the BLAS threads: on a busy machine that is several times slower.
        own, tasks = np.vecdot(self._guidelines, vector), np.vecdot(self._tasks, vector)
        sources = np.append(tasks, np.float32(-1))[self._sources]
        return own, sources, float(tasks[self._unaided].max(initial=-1))

    def cosine(self, a: int, b: int) -> float:
        return float(self._guidelines[a] @ self._guidelines[b])


class TermIndex:
    """Which guidelines hold a term, and how rare that is: 1 for a term that only one holds."""

    def __init__(self, terms: Sequence[set[str]]) -> None:
        holders = defaultdict(list)
        for position, held in enumerate(terms):
            for term in held:
                holders[term].append(position)
        self._size = len(terms)
        self._postings = {
            term: (np.array(rows, dtype=np.intp), self._idf(len(rows)) / self._idf(1))
            for term, rows in holders.items()
        }

    def _idf(self, holders: int) -> float:
        return math.log((self._size + 1) / (holders - 0.5))

    def total(self, terms: Iterable[str]) -> Rows:
        """For each guideline, the summed rarity of the terms that it holds."""
        scores = np.zeros(self._size, dtype=np.float32)
        for term in sorted(terms):  # a fixed order, because rounding depends on it
            if term in self._postings:
                rows, rarity = self._postings[term]
                scores[rows] += rarity
        return scores

    def rarest(self, terms: Iterable[str]) -> Rows:
        """For each guideline, the rarity of the rarest of the terms that it holds."""
        scores = np.zeros(self._size, dtype=np.float32)
        found = [self._postings[term] for term in terms if term in self._postings]
        for rows, rarity in sorted(found, key=lambda posting: posting[1]):
            scores[rows] = rarity
        return scores


_END_CHARACTERS = 3000
"""Characters read at each end of a long result. An error stands at one of them."""
_GAP_WORDS = 24
"""The most words that one value in an error can have, such as a title."""
_WRAPPING_WORDS = 12
"""The most words that a harness puts around an error."""
_LONGEST_TEMPLATE = 400  # the miner cuts one here, perhaps inside a word
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")


@dataclass(frozen=True, slots=True)
class _Template:
    guideline: int
    words: frozenset[str]
    clauses: tuple[str, ...]
    """Patterns over a result's words. Not in order, as JSON may put a field after its message."""
    longest: int
    """The most words that a result can have and be no more than this error."""


class ErrorIndex:
    """Finds the guidelines whose error templates match a tool's result."""

    def __init__(self, guidelines: Sequence[Guideline]) -> None:
        templates = (_template(i, text) for i, g in enumerate(guidelines) for text in g.errors)
        known = (template for template in templates if template.words)
        self._templates = sorted(known, key=lambda template: -len(template.words))

    def matches(self, result: str, failed: bool, min_words: int = 1) -> list[int]:
        """Positions of the guidelines, the closest match first.

        An error may stand anywhere in a result that is known to have `failed`. Any other result
        has to be little more than the error.
        """
        words = _words(_ends(result)) if self._templates else []
        present, line = set(words), f" {' '.join(words)} "
        found = (
            template.guideline
            for template in self._templates
            if (failed or len(words) <= template.longest)
            and len(template.words) >= min_words
            and template.words <= present
            and all(re.search(clause, line) for clause in template.clauses)
        )
        return list(dict.fromkeys(found))


def _template(guideline: int, text: str) -> _Template:
    if len(text) == _LONGEST_TEMPLATE:
        text = text.rpartition(" ")[0] + GAP
    words = _words(text)
    clauses = (
        # Each stretch is taken where it first fits, so that many gaps cannot make matching slow.
        " " + "".join(rf"(?>{_skip(n)}{' '.join(stretch)} )" for n, stretch in enumerate(stretches))
        for clause in re.split(r"[;:] |\[\]", text)
        if (stretches := [found for piece in clause.split(GAP) if (found := _words(piece))])
    )
    longest = len(words) + _GAP_WORDS * text.count(GAP) + _WRAPPING_WORDS
    return _Template(guideline, frozenset(words), tuple(clauses), longest)


def _skip(stretches_before: int) -> str:
    return rf"(?:\S+ ){{0,{_GAP_WORDS}}}?" if stretches_before else ""


def _words(text: str) -> list[str]:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return re.findall(r"\w+", plain.casefold())


def _ends(text: str) -> str:
    return (
        text
        if len(text) <= 2 * _END_CHARACTERS
        else f"{text[:_END_CHARACTERS]}\n{text[-_END_CHARACTERS:]}"
    )
