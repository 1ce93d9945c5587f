"""Where the marks of the accuracy-against-cost chart go, as percentages of its width and height.

Percentages let the chart fill any screen while its text keeps one size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from memdose_eval.report.figures import Row

_LABEL_HEIGHT = 7.0
_LABEL_WIDTH = 24.0


@dataclass(frozen=True, slots=True)
class Point:
    row: Row
    cached: float
    uncached: float | None
    label_x: float
    label_y: float


@dataclass(frozen=True, slots=True)
class Chart:
    unit: str
    """`usd` or `tokens`."""
    ticks: Sequence[tuple[float, float]]
    """Each one's place and value."""
    points: Sequence[Point]


def cost_chart(rows: Sequence[Row]) -> Chart | None:
    """In money where every dose has a price, else in tokens; `None` where neither is known."""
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
    step = round_up(most / 4)
    end = step * math.ceil(most * 1.02 / step)
    points: list[Point] = []
    for row, (cached, uncached) in zip(rows, pairs, strict=True):
        x = 100 * cached / end
        other = None if uncached is None or math.isclose(uncached, cached) else 100 * uncached / end
        label_x = other or x  # the uncached marks lie further apart, and have no whiskers
        label_y = free_place(
            label_x, 100 - row.summary["tgc"], [(p.label_x, p.label_y) for p in points]
        )
        points.append(Point(row, x, other, label_x, label_y))
    ticks = [(100 * n * step / end, n * step) for n in range(round(end / step) + 1)]
    return Chart(unit, ticks, points)


def round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 2, 5, 10) if n * power >= value)


def free_place(x: float, y: float, placed: Sequence[tuple[float, float]]) -> float:
    """The nearest height to just above the mark at which a label covers no other."""
    near = [height for across, height in placed if abs(across - x) < _LABEL_WIDTH]
    heights = [y - 4 + _LABEL_HEIGHT * n for n in (0, -1, 2, -2, 3, -3, 4, -4, 5, 6, 7)]
    free = (h for h in heights if -5 < h < 99 and all(abs(h - o) >= _LABEL_HEIGHT for o in near))
    return next(free, heights[0])
