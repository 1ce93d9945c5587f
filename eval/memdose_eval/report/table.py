"""Episodes and verdicts as tables: CSV files that are safe in a spreadsheet, or DataFrames."""

import csv
import io
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from memdose_distill.actions.pack import pack_library
from memdose_distill.episode import Episode
from memdose_distill.library.store import Store
from memdose_distill.usage import Usage
from memdose_dosing.atomic import write_atomically
from memdose_eval.report.models import MODEL_COLUMNS, model_row
from memdose_eval.report.sealed import is_sealed
from memdose_eval.report.series import borrowed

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
SEALED_NOTE = "{:,} episodes of AppWorld's test splits are left out: the report has their totals."


def episodes_frame(store: Store) -> "pd.DataFrame":
    import pandas as pd

    rows, sealed = _rows(store)
    if sealed:
        logging.getLogger("memdose").warning(SEALED_NOTE.format(sealed))
    return pd.DataFrame(rows, columns=list(COLUMNS), dtype=object).astype(COLUMNS)


def write_csv(store: Store, path: str | Path) -> tuple[int, int]:
    """Returns how many episodes were written, and how many of AppWorld's tests were left out."""
    rows, sealed = _rows(store)
    _write(path, COLUMNS, rows)
    return len(rows), sealed


def verdicts_frame(store: Store) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(_verdicts(store), columns=list(MODEL_COLUMNS), dtype=object)
    return frame.astype(MODEL_COLUMNS)


def write_verdicts_csv(store: Store, path: str | Path) -> None:
    _write(path, MODEL_COLUMNS, _verdicts(store))


def _verdicts(store: Store) -> list[dict[str, object]]:
    return [model_row(prescription) for prescription in pack_library(store).prescriptions]


def _write(
    path: str | Path, columns: Mapping[str, str], rows: Sequence[Mapping[str, object]]
) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_inert(row[column]) for column in columns] for row in rows)
    write_atomically(Path(path), text.getvalue().encode(errors="backslashreplace"), private=True)


def _rows(store: Store) -> tuple[list[dict[str, object]], int]:
    episodes, doses = store.episodes(), defaultdict(list)
    for served in (*episodes, *borrowed(store.prescriptions(), episodes)):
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


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\0", "\\0")
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r", "\n"))
    return f"'{cell}" if formula else cell
