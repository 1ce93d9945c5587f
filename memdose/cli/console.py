"""What commands print: results on standard output, progress and warnings on standard error."""

import json
import re
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from memdose_distill.progress import Progress

if TYPE_CHECKING:
    from memdose_distill.readers.options import ReadReport
    from memdose_distill.records import Usage

MAX_WARNINGS_SHOWN = 10
"""Of one kind. More would push the result off the screen, and --json lists them all."""

# Text from logs and models must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Write control characters as escapes, so that they can neither hide nor reorder text."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    """Print a result, with control characters made visible."""
    print(printable(text), flush=True)


def warn(text: str) -> None:
    """Print to standard error, with control characters made visible."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """Lay out a table. The first `text_columns` are aligned left, and the rest right."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


class ConsoleProgress(Progress):
    """Prints a count and the time left every few seconds. Quick stages print nothing."""

    def __init__(self, every: float = 10.0) -> None:
        self._every = every
        self._lock = threading.Lock()
        self.start("")

    def start(self, label: str, total: int | None = None) -> None:
        self._label, self._total, self._done = label, total, 0
        self._first = self._shown = time.monotonic()

    def advance(self, units: int = 1) -> None:
        with self._lock:
            now = time.monotonic()
            if not self._done:
                self._first = now  # the first unit carries the start-up, so the pace omits it
            self._done += units
            if now - self._shown < self._every or not self._done:
                return
            self._shown = now
            line = f"{self._label}: {self._done:,}"
            if self._total:
                line += f" of {self._total:,}"
                if max(3, self._total / 20) <= self._done < self._total:
                    left = (now - self._first) / (self._done - 1) * (self._total - self._done)
                    line += f", about {_duration(left)} left"
            warn(line)

    def note(self, message: str) -> None:
        warn(message)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


# Numbers as words. An unknown number is never shown as zero.


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 run" and "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def points(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}"


def whole_number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.0f}"


def dollars(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"${value:,.2f}" if value >= 1 or value == 0 else f"${value:.3g}"


def estimate_line(episodes: int, usage: "Usage | None") -> str:
    """Say what running these episodes would cost."""
    if not episodes:
        return "Every episode is saved already, so this would cost nothing."
    if usage is None:
        return (
            f"{episodes:,} episodes to run. Their cost is unknown until a few have run and "
            "reported their tokens: try --limit 1 first."
        )
    cost = "an unknown cost (set --price)" if usage.cost is None else dollars(usage.cost)
    return f"{episodes:,} episodes to run: roughly {usage.tokens:,} tokens, at {cost}."


def estimate_fields(episodes: int, usage: "Usage | None") -> dict[str, float | None]:
    tokens, cost = (usage.tokens, usage.cost) if usage else (None, None)
    return {"episodes": episodes, "tokens": tokens, "cost": cost}


def warn_about_reading(report: "ReadReport") -> None:
    """Warn about the records that were skipped, and the outcomes that matched no run."""
    skipped = [f"Skipped {where}: {why}." for where, why in report.skipped]
    unmatched = [f"No run matches {where} ({id})." for where, id in report.unmatched]
    for lines in (skipped, unmatched):
        for line in lines[:MAX_WARNINGS_SHOWN]:
            warn(line)
        if len(lines) > MAX_WARNINGS_SHOWN:
            warn(f"... and {len(lines) - MAX_WARNINGS_SHOWN:,} more, which --json lists.")
    for note in report.notes:
        warn(note)


def read_report_json(report: "ReadReport") -> dict[str, Any]:
    return {
        "skipped": [{"where": where, "why": why} for where, why in report.skipped],
        "unmatched_outcomes": [{"where": where, "id": id} for where, id in report.unmatched],
        "notes": report.notes,
    }
