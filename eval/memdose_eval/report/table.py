"""Episodes and verdicts as tables: CSV files that are safe in a spreadsheet, or DataFrames."""

import csv
import io
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.records import Episode, Usage
from memdose_dosing.records import Prescription
from memdose_dosing.storage import write_atomically
from memdose_eval.report.figures import Json, is_sealed
from memdose_eval.report.sections import shared_episodes

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = {
    **dict.fromkeys(("model", "environment", "agent", "split", "scenario", "task_id"), "string"),
    "difficulty": "Int64",
    "dose": "string",
    "trial": "Int64",
    "library_version": "Int64",
    "success": "boolean",
    "score": "Float64",
    **dict.fromkeys(("steps", "tokens", "input_tokens", "cached_tokens", "output_tokens"), "Int64"),
    **dict.fromkeys(("cost", "cost_uncached"), "Float64"),
    **dict.fromkeys(("delivered", "error", "fingerprint", "key", "doses"), "string"),
    "crash": "string",
}
"""With their pandas types, all of which can hold an unknown."""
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
SEALED_NOTE = "{:,} episodes of AppWorld's test splits are left out: the report has their totals."


def episodes_frame(store: Store) -> "pd.DataFrame":
    """Return a row for each episode, apart from those that may only be totalled."""
    import pandas as pd

    rows, sealed = _rows(store)
    if sealed:
        logging.getLogger("memdose").warning(SEALED_NOTE.format(sealed))
    return pd.DataFrame(rows, columns=list(COLUMNS), dtype=object).astype(COLUMNS)


def write_csv(store: Store, path: str | Path) -> tuple[int, int]:
    """Write a row for each episode. Return how many were written, and how many were left out."""
    rows, sealed = _rows(store)
    _write(path, COLUMNS, rows)
    return len(rows), sealed


def verdicts_frame(store: Store) -> "pd.DataFrame":
    """Return a row for each calibrated model."""
    import pandas as pd

    frame = pd.DataFrame(_verdicts(store), columns=list(MODEL_COLUMNS), dtype=object)
    return frame.astype(MODEL_COLUMNS)


def write_verdicts_csv(store: Store, path: str | Path) -> None:
    """Write a row for each calibrated model."""
    _write(path, MODEL_COLUMNS, _verdicts(store))


def model_row(prescription: Prescription) -> dict[str, Any]:
    """Return a model's figures. Prefer its confirmation, which played no part in the choice."""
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


def _verdicts(store: Store) -> list[dict[str, object]]:
    return [model_row(prescription) for prescription in pack_library(store).prescriptions]


def _write(
    path: str | Path, columns: Mapping[str, str], rows: Sequence[Mapping[str, object]]
) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_as_plain_text(row[column]) for column in columns] for row in rows)
    write_atomically(Path(path), text.getvalue().encode(errors="backslashreplace"), private=True)


def _rows(store: Store) -> tuple[list[dict[str, object]], int]:
    episodes, doses = store.episodes(), defaultdict(list)
    for served in (*episodes, *shared_episodes(store.prescriptions(), episodes)):
        doses[served.key].append(served.dose)
    rows = [_row(episode, doses[episode.key]) for episode in episodes if not is_sealed(episode)]
    return rows, len(episodes) - len(rows)


def _row(episode: Episode, doses: list[str]) -> dict[str, object]:
    usage = episode.usage or Usage(cost=None, cost_uncached=None)
    split = usage.output > 0  # an agent's bare total is stored as input
    derived = {
        "tokens": usage.tokens or None,
        "input_tokens": usage.input if split else None,
        "cached_tokens": usage.cached if split else None,
        "output_tokens": usage.output if split else None,
        "cost": usage.cost,
        "cost_uncached": usage.cost_uncached,
        "delivered": " ".join(episode.delivered),
        "doses": " ".join(doses),
    }
    return {name: derived[name] if name in derived else getattr(episode, name) for name in COLUMNS}


def _as_plain_text(cell: object) -> object:
    """Put an apostrophe before a cell that a spreadsheet would otherwise run as a formula."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\0", "\\0")
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r", "\n"))
    return f"'{cell}" if formula else cell
