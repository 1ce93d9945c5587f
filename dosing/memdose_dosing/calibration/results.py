"""The records that calibration returns. Scores, gains and their intervals are percentages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Interval = tuple[float, float]
Metric = Literal["tgc", "sgc"]
Pattern = Literal["headroom", "selective", "saturated", "floor", "harmed", "undetermined"]
Ending = Literal["settled", "tasks", "stopped"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """The scores of one arm: a dose, or another condition that is compared.

    TGC is the percentage of tasks passed, and SGC that of scenarios whose variants all passed.
    Each task counts once, however many trials it had.
    """

    episodes: int
    passes: int
    tasks: int
    scenarios: int
    tgc: float
    tgc_interval: Interval
    sgc: float | None
    """Over the scenarios whose variants all ran; `None` where there is none."""
    sgc_interval: Interval | None
    tokens_per_task: float | None
    cost_per_task: float | None
    """US dollars, with cached tokens at their price."""
    pass_k: tuple[float, ...] = ()
    """The chance that k trials of a task all pass, from k = 1 to as many as every task had."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """An arm against a baseline, on the tasks that both ran."""

    tasks: int
    scenarios: int
    tgc: float
    baseline_tgc: float
    gain: float
    interval: Interval
    sgc_gain: float | None
    sgc_interval: Interval | None
    cost_change: float | None
    """Percent of the baseline's cost."""
    cost_interval: Interval | None
    cost_unit: Literal["usd", "tokens"] | None
    fixed: int
    """Tasks that pass more often than in the baseline."""
    broken: int
    gain_proven: bool
    harm_proven: bool
    sgc_scenarios: int = 0
    """Scenarios of which both arms ran every variant."""
    token_change: float | None = None
    """Percent of the baseline's tokens."""
    token_interval: Interval | None = None

    def on(self, metric: Metric) -> tuple[float | None, Interval | None]:
        """Return the gain and its interval in the given metric."""
        return (self.gain, self.interval) if metric == "tgc" else (self.sgc_gain, self.sgc_interval)


@dataclass(frozen=True, slots=True, kw_only=True)
class DoseResult:
    """What one dose scored in a calibration."""

    own: Summary
    """On all that this dose ran. Not comparable between doses, as some are dropped early."""
    shared: Summary
    """On the tasks that every dose ran. Comparable between doses."""
    versus: Comparison | None
    """Against the baseline; `None` for the baseline itself."""
    dropped: bool
    """It ran on fewer tasks than another dose."""
    same_as: str | None = None
    """A dose that showed the same text on every task, and whose episodes these are."""
    crashes: int = 0
    """Episodes that count as failures because the agent crashed, or ran out of time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """The dose that a calibration chose, and the evidence for it."""

    dose: str
    """The dose to ship: for now, if the verdict is not conclusive."""
    pattern: Pattern
    conclusive: bool
    confidence: float
    """The chance that `dose` is the right one: the lowest that the priors give."""
    gain_proven: bool
    """`dose` beats the baseline, allowing for early stopping and for the number of doses."""
    episodes: int
    grid_episodes: int
    """What every dose on every task would have taken."""
    more_scenarios: int | None
    """About how many more would settle a verdict that is inconclusive or undetermined."""
    more_episodes: int | None = None
    more_tokens: int | None = None
    more_cost: float | None = None
    """What those scenarios would take, for all the doses. The cost is in US dollars."""
    expected_gain: float | None = None
    """Of `dose` over the baseline on new tasks, allowing for its having been picked as the best."""
    ended: Ending
    """More episodes were unlikely to change the verdict, the tasks ran out, or work was stopped."""
    baseline: str
    """`none` where it was among the doses, and otherwise the first."""
    metric: Metric
    margin: float
    deterministic: bool
    """Repeats came out identical, so no more were run."""
    doses: Mapping[str, DoseResult]
