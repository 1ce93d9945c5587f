"""Turn calibrations and live comparisons into charts of values with their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memdose.cli.console import counted
from memdose_dosing.records import Prescription
from memdose_eval.experiments.live import Live

_PERCENT_TICKS = (0, 25, 50, 75, 100)
_AXIS_ENDS = (2, 4, 10, 20, 40, 60, 100)
"""Round numbers whose halves are round too. An axis of gains ends at the first that fits."""


@dataclass(frozen=True, slots=True)
class Row:
    """One dot of a chart."""

    label: str
    value: float
    interval: Sequence[float] | None = None
    colour: str = ""
    """A class of the style sheet: `good`, `bad` or `plain`."""
    note: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    """Percentages from 0 to 100, or gains on an axis with zero in the middle."""

    title: str
    rows: Sequence[Row]
    of_gains: bool = False

    @property
    def ticks(self) -> Sequence[float]:
        if not self.of_gains:
            return _PERCENT_TICKS
        largest = max(abs(value) for row in self.rows for value in row.interval or [row.value])
        end = next((end for end in _AXIS_ENDS if end >= largest), largest)
        return -end, -end / 2, 0, end / 2, end

    def place(self, value: float) -> str:
        """Return how far along the axis a value lies, as an SVG percentage."""
        low, *_, high = self.ticks
        return f"{100 * (value - low) / (high - low):.1f}%"

    def write(self, value: float) -> str:
        return format(value, "+.1f" if self.of_gains else ".1f").replace("-", "\N{MINUS SIGN}")


def calibration_charts(prescription: Prescription) -> list[Chart]:
    """Chart each dose's score and gain, in the metric by which the dose was chosen."""
    evidence = prescription.evidence
    metric, baseline = evidence.get("metric", "tgc"), evidence.get("baseline", "none")
    scores, gains = [], []
    for dose, result in evidence.get("doses", {}).items():
        summary, colour = result["shared"], "" if dose == prescription.dose else "plain"
        if summary[metric] is not None:
            tokens = summary["tokens_per_task"]
            note = "" if tokens is None else f"{tokens:,.0f} tokens a task"
            scores.append(Row(dose, summary[metric], summary[f"{metric}_interval"], colour, note))
        gains += _gain_rows(dose, result["versus"], metric)
    if confirmation := evidence.get("confirmation"):
        label = f"{confirmation['dose']}, on {confirmation['split']}"
        gains += _gain_rows(label, confirmation["versus"], metric)
    return _not_empty(
        Chart(f"Percent of {'tasks' if metric == 'tgc' else 'scenarios'} passed", scores),
        Chart(f"Gain over {baseline}, in points", gains, of_gains=True),
    )


def live_charts(live: Live) -> list[Chart]:
    """Chart the pass rates of the runs with a dose and of those held out, and the gain.

    In a trial, the two arms are the new pack and the older one.
    """
    tried, baseline, others = live.dose, "held out", "the held-out runs"
    if live.against:
        tried, baseline, others = "new pack", "older pack", "the older pack"
    arms = ((baseline, live.none, "plain"), (tried, live.dosed, ""))
    rates = [
        Row(
            label,
            100 * arm.passes / arm.scored,
            colour=colour,
            note=f"of {counted(arm.scored, 'run')}",
        )
        for label, arm, colour in arms
        if arm.scored
    ]
    colour = _colour(live.gain_proven, live.harm_proven)
    gains = [] if live.gain is None else [Row(tried, live.gain, live.interval, colour)]
    return _not_empty(
        Chart("Percent of runs passed", rates),
        Chart(f"Gain over {others}, in points", gains, of_gains=True),
    )


def _gain_rows(label: str, versus: Mapping[str, Any] | None, metric: str) -> list[Row]:
    prefix = "" if metric == "tgc" else "sgc_"
    if not versus or versus[f"{prefix}gain"] is None:
        return []
    colour = _colour(versus["gain_proven"], versus["harm_proven"])
    return [Row(label, versus[f"{prefix}gain"], versus[f"{prefix}interval"], colour)]


def _colour(gain_proven: bool, harm_proven: bool) -> str:
    return "good" if gain_proven else "bad" if harm_proven else "plain"


def _not_empty(*charts: Chart) -> list[Chart]:
    return [chart for chart in charts if chart.rows]
