"""Lay out the report's two charts of success against cost.

Places are percentages of the width and height, so a chart fills any screen and its text keeps one
size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from memdose_eval.report.figures import Row
from memdose_eval.report.sections import Section

_LABEL_HEIGHT = 7.0
_LABEL_WIDTH = 24.0
"""The room that a label takes on a phone, which is the narrowest screen."""
_LOG_AXIS_RATIO = 20
"""Costs this many times apart get a logarithmic axis."""


@dataclass(frozen=True, slots=True)
class Point:
    """The place of one dose: its cost with and without the provider's cache, and its label."""

    row: Row
    cached: float
    uncached: float | None
    label_x: float
    label_y: float


@dataclass(frozen=True, slots=True)
class Chart:
    """The doses of one section."""

    unit: str
    """`usd` or `tokens`."""
    ticks: Sequence[tuple[float, float]]
    """Each one's place and value."""
    points: Sequence[Point]


def cost_chart(rows: Sequence[Row]) -> Chart | None:
    """Lay out the doses by their cost in money, or else in tokens. `None` if both are unknown."""
    costs = [row.cost for row in rows]
    if all(cost.usd for cost in costs):
        unit, pairs = "usd", [(cost.usd or 0.0, cost.usd_uncached) for cost in costs]
    elif all(cost.tokens for cost in costs):
        unit, pairs = "tokens", [(c.fresh_tokens or c.tokens or 0.0, c.tokens) for c in costs]
    else:
        return None
    if len(pairs) < 2:
        return None
    most = max(value or 0.0 for pair in pairs for value in pair)
    step = _round_up(most / 4)
    end = step * math.ceil(most * 1.02 / step)
    points: list[Point] = []
    for row, (cached, uncached) in zip(rows, pairs, strict=True):
        x = 100 * cached / end
        other = None if uncached is None or math.isclose(uncached, cached) else 100 * uncached / end
        label_x = other or x  # the uncached marks lie further apart, and have no whiskers
        label_y = _free_height(
            label_x, 100 - row.summary["tgc"], [(p.label_x, p.label_y) for p in points]
        )
        points.append(Point(row, x, other, label_x, label_y))
    ticks = [(100 * n * step / end, n * step) for n in range(round(end / step) + 1)]
    return Chart(unit, ticks, points)


def _round_up(value: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 2, 5, 10) if n * power >= value)


def _free_height(x: float, y: float, placed: Sequence[tuple[float, float]]) -> float:
    """Find the height nearest to a mark at which its label covers no other."""
    near = [height for across, height in placed if abs(across - x) < _LABEL_WIDTH]
    heights = [y - 4 + _LABEL_HEIGHT * n for n in (0, -1, 2, -2, 3, -3, 4, -4, 5, 6, 7)]
    free = (h for h in heights if -5 < h < 99 and all(abs(h - o) >= _LABEL_HEIGHT for o in near))
    return next(free, heights[0])


# All models in one chart


@dataclass(frozen=True, slots=True)
class Curve:
    """One model's doses, each with its place."""

    section: Section
    points: Sequence[tuple[Row, float, float]]
    label_x: float
    label_y: float


@dataclass(frozen=True, slots=True)
class ModelsChart:
    """A curve for each calibrated model."""

    unit: str
    logarithmic: bool
    ticks: Sequence[tuple[float, float]]
    top: int
    """The highest TGC on the axis."""
    curves: Sequence[Curve]
    left_out: Sequence[str]
    """Models whose cost is unknown."""


def models_chart(sections: Sequence[Section]) -> ModelsChart | None:
    """Lay out every calibration, by money unless tokens are known for more of the models."""
    every = [section for section in sections if section.kind == "calibration"]
    known = {
        unit: [section for section in every if all(getattr(row.cost, unit) for row in section.rows)]
        for unit in ("usd", "tokens")
    }
    unit = max(known, key=lambda unit: len(known[unit]))
    rows = [row for section in known[unit] for row in section.rows]
    if not rows:
        return None
    costs = [getattr(row.cost, unit) for row in rows]
    top = min(20 * (int(max(row.summary["tgc"] for row in rows) + 5) // 20 + 1), 100)
    logarithmic = max(costs) > _LOG_AXIS_RATIO * min(costs)
    if logarithmic:
        powers = range(math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs))) + 1)
        values = [10.0**power for power in powers]
    else:
        step = _round_up(max(costs) / 4)
        values = [n * step for n in range(math.ceil(max(costs) * 1.02 / step) + 1)]

    def place(cost: float) -> float:
        if logarithmic:
            return 100 * math.log(cost / values[0]) / math.log(values[-1] / values[0])
        return 100 * cost / values[-1]

    curves: list[Curve] = []
    for section in known[unit]:
        points = [
            (row, place(getattr(row.cost, unit)), 100 - 100 * row.summary["tgc"] / top)
            for row in section.rows
        ]
        _, x, y = next(point for point in points if point[0].dose == section.chosen)
        taken = [(curve.label_x, curve.label_y) for curve in curves]
        curves.append(Curve(section, points, x, _free_height(x, y, taken)))
    left_out = [section.model for section in every if section not in known[unit]]
    return ModelsChart(unit, logarithmic, [(place(v), v) for v in values], top, curves, left_out)
