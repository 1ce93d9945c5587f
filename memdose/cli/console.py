"""What commands print: results on standard output, progress and warnings on standard error."""

import json
import re
import sys
import threading
import time
from collections.abc import Iterable, Sequence

from memdose_distill.progress import Progress

# Text from logs and models must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(_printable(text), flush=True)


def warn(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """Aligned columns: the first `text_columns` to the left, figures to the right."""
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
    """A line every few seconds with a count and the time left. Quick stages print nothing."""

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
