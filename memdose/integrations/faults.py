"""The log of memdose's own faults inside an agent, which `status` shows.

It is a small file beside the library, so a locked or damaged library cannot keep a fault out.
"""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from memdose_dosing.errors import MemdoseError

_FILE = "faults.jsonl"
_MAX_BYTES = 200_000
"""About a thousand faults. A larger file is set aside, since every event may add to it."""
_MAX_CHARACTERS = 500
"""Enough for a cause and its remedy. An exception may quote a whole message."""
_DAY = 86_400


@dataclass(frozen=True, slots=True)
class Fault:
    """Something that went wrong in memdose, while the agent went on."""

    time: str
    event: str
    """What memdose was doing, or what came of the fault."""
    message: str
    agent: str = "claude-code"
    """The coding agent or the framework."""


def explain(failure: BaseException | str) -> str:
    """Put a failure into words for a person."""
    if isinstance(failure, str | MemdoseError | OSError):
        return str(failure)
    return f"unexpected {type(failure).__name__}: {failure}"


def append_fault(folder: Path, agent: str, event: str, message: str) -> None:
    """Add a fault to the log in a folder, which must exist and be private."""
    path = folder / _FILE
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        path.replace(path.with_suffix(".old"))
    fault = Fault(_utc(time.time()), event, message[:_MAX_CHARACTERS], agent)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(asdict(fault)) + "\n")


def read_faults(folder: Path, days: int) -> list[Fault]:
    """List the faults that a folder's log has from the last `days`."""
    path, faults = folder / _FILE, []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError):  # a line that a full disk cut short
            faults.append(Fault(**json.loads(line)))
    since = _utc(time.time() - days * _DAY)
    return [fault for fault in faults if fault.time >= since]


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
