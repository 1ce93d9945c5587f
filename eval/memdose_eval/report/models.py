"""The figures across models: a row for each, and one chart of them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memdose_dosing.prescription import Prescription
from memdose_eval.report.chart import free_place, round_up
from memdose_eval.report.figures import Json, Row
from memdose_eval.report.studies import Study

_GAINS = ("tgc_gain", "sgc_gain", "token_change", "cost_change")
MODEL_COLUMNS = {
    **dict.fromkeys(("model", "environment", "split", "baseline", "dose", "pattern"), "string"),
    **dict.fromkeys(("conclusive", "gain_proven", "confirmed", "stale", "contaminated"), "boolean"),
    **dict.fromkeys(("tasks", "sgc_scenarios", "k"), "Int64"),
    **{
        f"{arm}{figure}": "Float64"
        for figure in ("tgc", "sgc", "pass_k", "tokens_per_task", "cost_per_task")
        for arm in ("baseline_", "")
    },
    **{f"{gain}{end}": "Float64" for gain in _GAINS for end in ("", "_low", "_high")},
    "expected_gain": "Float64",
}
"""With their pandas types."""
_WIDE = 20
"""Costs this many times apart get a logarithmic axis."""


def model_row(prescription: Prescription) -> dict[str, Any]:
    """From the confirmation where there is one, since nothing was chosen on its tasks."""
    evidence, dose = prescription.evidence, prescription.dose
    row: dict[str, Any] = dict.fromkeys(MODEL_COLUMNS)
    row |= {name: getattr(prescription, name) for name in row if hasattr(prescription, name)}
    if not evidence.get("doses"):
        return row
    if confirmed := evidence.get("confirmation"):
        baseline, versus = "none", confirmed["versus"]
        before, after = confirmed["doses"][baseline], confirmed["doses"][dose]
    else:
        baseline, versus = evidence["baseline"], evidence["doses"][dose]["versus"]
        before, after = (evidence["doses"][name]["own"] for name in (baseline, dose))
        if before["tasks"] != after["tasks"]:
            before, after = (evidence["doses"][name]["shared"] for name in (baseline, dose))
        row["expected_gain"] = evidence.get("expected_gain")
    row |= {"baseline": baseline, "confirmed": bool(confirmed), "tasks": after["tasks"]}
    row["split"] = (confirmed or evidence)["split"]
    k = min(len(each.get("pass_k", ())) for each in (before, after))
    for arm, summary in (("baseline_", before), ("", after)):
        row |= {arm + n: summary[n] for n in ("tgc", "sgc", "tokens_per_task", "cost_per_task")}
        if k > 1:
            row |= {"k": k, f"{arm}pass_k": summary["pass_k"][k - 1]}
    return row | _gains(versus) if versus else row


def _gains(versus: Json) -> dict[str, Any]:
    cost, unknown = (versus["cost_change"], versus["cost_interval"]), (None, None)
    tokens = versus.get("token_change"), versus.get("token_interval")
    figures = (
        (versus["gain"], versus["interval"]),
        (versus["sgc_gain"], versus["sgc_interval"]),
        cost if versus["cost_unit"] == "tokens" else tokens,
        cost if versus["cost_unit"] == "usd" else unknown,
    )
    row = {name: versus.get(name) for name in ("tasks", "tgc", "baseline_tgc", "sgc_scenarios")}
    for name, (value, interval) in zip(_GAINS, figures, strict=True):
        low, high = interval or unknown
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row | {"gain_proven": versus["gain_proven"]}


@dataclass(frozen=True, slots=True)
class Curve:
    """One model's doses. Places are percentages of the chart's width and height."""

    study: Study
    points: Sequence[tuple[Row, float, float]]
    label_x: float
    label_y: float


@dataclass(frozen=True, slots=True)
class ModelsChart:
    unit: str
    logarithmic: bool
    ticks: Sequence[tuple[float, float]]
    top: int
    """The highest TGC on the axis."""
    curves: Sequence[Curve]
    left_out: Sequence[str]
    """Models whose cost is unknown."""


def models_chart(studies: Sequence[Study]) -> ModelsChart | None:
    """In money where that shows as many models as tokens do."""
    every = [study for study in studies if study.kind == "calibration"]
    known = {
        unit: [study for study in every if all(getattr(row.cost, unit) for row in study.rows)]
        for unit in ("usd", "tokens")
    }
    unit = max(known, key=lambda unit: len(known[unit]))
    rows = [row for study in known[unit] for row in study.rows]
    if not rows:
        return None
    costs = [getattr(row.cost, unit) for row in rows]
    top = min(20 * (int(max(row.summary["tgc"] for row in rows) + 5) // 20 + 1), 100)
    logarithmic = max(costs) > _WIDE * min(costs)
    if logarithmic:
        powers = range(math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs))) + 1)
        values = [10.0**power for power in powers]
    else:
        step = round_up(max(costs) / 4)
        values = [n * step for n in range(math.ceil(max(costs) * 1.02 / step) + 1)]

    def place(cost: float) -> float:
        if logarithmic:
            return 100 * math.log(cost / values[0]) / math.log(values[-1] / values[0])
        return 100 * cost / values[-1]

    curves: list[Curve] = []
    for study in known[unit]:
        points = [
            (row, place(getattr(row.cost, unit)), 100 - 100 * row.summary["tgc"] / top)
            for row in study.rows
        ]
        _, x, y = next(point for point in points if point[0].dose == study.chosen)
        taken = [(curve.label_x, curve.label_y) for curve in curves]
        curves.append(Curve(study, points, x, free_place(x, y, taken)))
    left_out = [study.model for study in every if study not in known[unit]]
    return ModelsChart(unit, logarithmic, [(place(v), v) for v in values], top, curves, left_out)
