"""Whether a sentence is a standing rule, a correction, or neither.

Logistic regressions, which scripts/people/train.py fits and stores as plain numbers. The gates read
words alone, and spare most sentences the embedder. The classifier reads words and meaning.
"""

import json
import math
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from dosing.retrieval.embed import Embedder

LABELS = ("rule", "correction", "other")


# The gates, as log odds. Training prints how much each lets through.
RULES = {"rule": -2.5}
RULES_AND_CORRECTIONS = RULES | {"correction": -2.0}
PLAIN_RULES = {"rule": 0.0}


class Odds(NamedTuple):
    rule: float
    correction: float

    @property
    def either(self) -> float:
        return self.rule + self.correction


def features(sentence: str) -> set[str]:
    """Words and pairs of words. `^` is the start, since an order opens with its verb."""
    plain = sentence.casefold().replace("do not", "don't").replace("dont", "don't")
    words = re.findall(r"\w+(?:'\w+)?|[?,:]", plain)
    return {*words, *map(" ".join, pairwise(["^", *words]))}


def _gate(sentence: str, label: str) -> float:
    """The log odds of the label against `other`, by words alone."""
    gate = _weights()["gates"][label]
    return math.fsum([gate["bias"], *(gate["words"].get(f, 0) for f in features(sentence))])


class NoEmbedder(Exception):
    pass


class Classifier:
    """Loads the embedder for the first sentence that gets past a gate, and embeds none twice."""

    def __init__(self) -> None:
        self._known: dict[str, Odds] = {}

    def odds(self, sentence: str, gates: Mapping[str, float]) -> Odds:
        """`gates` has the labels of interest, each with the log odds that its words must reach."""
        if all(_gate(sentence, label) < least for label, least in gates.items()):
            return Odds(0, 0)
        if sentence not in self._known:
            self._known[sentence] = _by_meaning(sentence)
        return self._known[sentence]


def embedder() -> "Embedder | None":
    from dosing.retrieval.embed import load_embedder

    return load_embedder()


def _by_meaning(sentence: str) -> Odds:
    if not (model := embedder()):
        raise NoEmbedder
    weights = _weights()
    scores = weights["meaning"] @ model.embed([sentence])[0] + weights["bias"]
    for feature in sorted(features(sentence) & weights["words"].keys()):
        scores += weights["words"][feature]
    rule, correction, _ = shares = list(map(math.exp, scores))
    return Odds(rule / sum(shares), correction / sum(shares))


@cache
def _weights() -> Any:
    return json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8"))
