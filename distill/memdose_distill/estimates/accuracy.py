"""How often estimates are right, from a test on runs whose outcomes are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from memdose_distill.estimates import settings


@dataclass(frozen=True, slots=True)
class Known:
    """A run whose outcome is known."""

    id: str
    scenario: tuple[str, str]
    success: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Accuracy:
    """The result of a test."""

    measured: float
    """The share of answers that were right. Few scenarios pull it toward a half."""
    stated: float
    """The share to count on: a lower bound, in which each scenario counts once."""
    runs: int
    scenarios: int
    """What the test covered."""
    guess: float
    """The share of all known runs that have the commoner outcome."""
    may_be_luck: bool = False
    """The classifier did not tell passed from failed runs better than chance could."""

    @property
    def is_useful(self) -> bool:
        """Whether it is high enough, and better than giving every run the commoner outcome."""
        is_high = self.measured >= settings.MIN_ACCURACY and self.measured > self.guess
        return is_high and not self.may_be_luck


def measure(
    answers: Sequence[tuple[Known, bool]], known: Sequence[Known], repeats: int = 1
) -> Accuracy | None:
    """Score answers against the truth. Returns `None` if there are too few of them.

    Args:
        answers: Each tested run with its estimate, which was made without its outcome.
        known: All the known runs, tested or not.
        repeats: How many times the test was run. Repeats steady the figure, and add no evidence.
    """
    runs = len(answers) / repeats
    if runs < settings.MIN_TESTED:
        return None
    right = sum(run.success == estimate for run, estimate in answers) / len(answers)
    scenarios = min(len({run.scenario for run, _ in answers}), round(runs))
    # Laplace's rule: ten of ten is no promise of 100%. A scenario's runs tend to be wrong together.
    measured = (right * scenarios + 1) / (scenarios + 2)
    passed = sum(run.success for run in known) / len(known)
    return Accuracy(
        measured=measured,
        stated=_wilson_lower_bound(right, scenarios),
        runs=round(runs),
        scenarios=scenarios,
        guess=max(passed, 1 - passed),
    )


def _wilson_lower_bound(share: float, count: int) -> float:
    z = settings.STATED_Z
    margin = z * sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2)
    return max((share + z**2 / (2 * count) - margin) / (1 + z**2 / count), 0.0)
