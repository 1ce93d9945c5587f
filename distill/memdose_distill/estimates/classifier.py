"""A logistic regression that learns outcomes from the known ones. It is never saved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from random import Random
from typing import Any

from memdose_distill.estimates import settings
from memdose_distill.estimates.accuracy import Accuracy, Known, measure
from memdose_distill.estimates.features import feature_matrix
from memdose_distill.records import Run


@dataclass(frozen=True, slots=True)
class Shortfall:
    """How many more known outcomes the classifier needs. One label can count toward several."""

    runs: int
    passed: int
    failed: int
    scenarios: int

    @property
    def labels(self) -> int:
        """The fewest labels that could be enough."""
        return max(self.runs, self.passed + self.failed, self.scenarios)


@dataclass(frozen=True, slots=True)
class Classified:
    """What the classifier says, and how well it did in its test."""

    accuracy: Accuracy | None = None
    estimates: dict[str, bool] = field(default_factory=dict)
    """By run id. It is empty if the test was failed."""
    easy: frozenset[str] = frozenset()
    """The known runs that would have had an estimate too."""


def shortfall(known: Sequence[Known]) -> Shortfall:
    """Count what is missing before the classifier can be trained and tested."""
    passed = sum(run.success for run in known)
    return Shortfall(
        runs=max(settings.MIN_KNOWN - len(known), 0),
        passed=max(settings.MIN_OF_EACH - passed, 0),
        failed=max(settings.MIN_OF_EACH - (len(known) - passed), 0),
        scenarios=max(settings.MIN_SCENARIOS - len({run.scenario for run in known}), 0),
    )


def classify(runs: Iterable[Run], known: Sequence[Known]) -> Classified:
    """Learn from the known runs, test the result by scenario, and estimate the other runs.

    Args:
        runs: The known runs and those to estimate. Their own outcomes are not read.
        known: They must leave no `shortfall`.
    """
    import numpy as np
    from scipy.stats import mannwhitneyu

    rows: dict[str, int] = {}

    def numbered(run: Run) -> Run:
        rows[run.id] = len(rows)
        return run

    matrix = feature_matrix(map(numbered, runs))
    known = [run for run in known if run.id in rows]  # one may have been forgotten meanwhile
    features = matrix[[rows.pop(run.id) for run in known]]
    outcomes = np.array([run.success for run in known])
    tests = [_cross_validate(features, outcomes, known, seed) for seed in range(settings.REPEATS)]
    answers = [answer for chances in tests for answer in _surest(known, chances)]
    accuracy = measure(answers, known, settings.REPEATS)
    mean = np.mean(tests, axis=0)
    ranking = mannwhitneyu(mean[outcomes], mean[~outcomes], alternative="greater")
    if accuracy and ranking.pvalue > settings.MAX_P_VALUE:
        accuracy = replace(accuracy, may_be_luck=True)
    if not (accuracy and accuracy.is_useful and rows):
        return Classified(accuracy)
    chances = _chances_of_passing(features, outcomes, matrix[list(rows.values())])
    usual = np.quantile(_certainty(mean), 1 - settings.MIN_DECIDED_SHARE)
    bar = np.clip(usual, settings.MIN_PROBABILITY, settings.SURE_PROBABILITY)
    estimates = {
        id: bool(p > 0.5) for id, p in zip(rows, chances, strict=True) if _certainty(p) >= bar
    }
    easy = (run.id for run, p in zip(known, mean, strict=True) if _certainty(p) >= bar)
    return Classified(accuracy, estimates, frozenset(easy))


def _certainty(chance: Any) -> Any:
    """Turn a chance of passing, or an array of them, into the chance of the likelier outcome."""
    return abs(chance - 0.5) + 0.5


def _chances_of_passing(features: Any, outcomes: Any, wanted: Any) -> Any:
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    if outcomes.all() or not outcomes.any():  # the fold holds every run of the other outcome
        return np.full(wanted.shape[0], outcomes.mean())
    model = LogisticRegression(C=settings.REGULARISATION, solver="liblinear", random_state=0)
    return model.fit(features, outcomes).predict_proba(wanted)[:, 1]


def _cross_validate(features: Any, outcomes: Any, known: Sequence[Known], seed: int) -> Any:
    """Give each run the chance from a classifier that has seen no outcome of its scenario."""
    import numpy as np

    scenarios = sorted({run.scenario for run in known})
    Random(seed).shuffle(scenarios)
    fold_of = {scenario: number % settings.FOLDS for number, scenario in enumerate(scenarios)}
    folds = np.array([fold_of[run.scenario] for run in known])
    chances = np.empty(len(known))
    for fold in set(fold_of.values()):
        held = folds == fold
        chances[held] = _chances_of_passing(features[~held], outcomes[~held], features[held])
    return chances


def _surest(known: Sequence[Known], chances: Sequence[float]) -> list[tuple[Known, bool]]:
    """Choose the answers to score. The choice never looks at whether they are right."""
    sure = sum(_certainty(chance) >= settings.SURE_PROBABILITY for chance in chances)
    count = max(sure, ceil(settings.MIN_TESTED_SHARE * len(known)))
    ranked = sorted(zip(known, chances, strict=True), key=lambda pair: -_certainty(pair[1]))
    return [(run, bool(chance > 0.5)) for run, chance in ranked[:count]]
