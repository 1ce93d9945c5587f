"""What the hooks keep between events: small files beside the library, so that no lock on it or
damage to it can keep a conversation or a fault from being noted."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from memdose_dosing.errors import MemdoseError
from memdose_dosing.storage import digest

_FAULTS = "faults.jsonl"
_FAULT_BYTES = 200_000
_DAY = 86_400


@dataclass(slots=True)
class Conversation:
    project: str = ""
    transcript: str = ""
    model: str = ""
    shown: list[str] = field(default_factory=list)
    """Ids of the guidelines that are in its context."""
    spent: int = 0
    """Tokens of advice, the core apart."""


@dataclass(frozen=True, slots=True)
class Fault:
    time: str
    event: str
    message: str


def state_folder(library: Path) -> Path:
    folder = library / "claude-code"
    if not folder.is_dir():
        library.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)  # it holds paths and faults
        (folder / ".gitignore").write_text("*\n")
    return folder


@contextmanager
def conversation(library: Path, *name: str) -> Iterator[Conversation]:
    """Saved on leaving. Hooks of one conversation take turns, since tools can fail together."""
    path = state_folder(library) / f"{digest(name, length=24)}.json"
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        found = _decoded(file.read())
        yield found
        file.truncate(0)
        file.write(json.dumps(asdict(found)).encode())


def conversations(library: Path) -> Iterator[Conversation]:
    """Forgets those whose transcripts Claude Code has long cleared away."""
    for path in state_folder(library).glob("*.json"):
        found = _decoded(path.read_bytes())
        if found.transcript and Path(found.transcript).is_file():
            yield found
        elif path.stat().st_mtime < time.time() - 30 * _DAY:
            path.unlink()


def _decoded(saved: bytes) -> Conversation:
    try:
        return Conversation(**json.loads(saved))
    except (ValueError, TypeError):  # new, or cut short by a kill: some advice may come again
        return Conversation()


def log_fault(library: Path, event: str, failure: BaseException | str) -> None:
    explained = isinstance(failure, str | MemdoseError | OSError)
    message = str(failure) if explained else f"unexpected {type(failure).__name__}: {failure}"
    fault = Fault(_stamp(time.time()), event, message[:500])
    with suppress(OSError, ValueError):  # there is nowhere left to report it
        path = state_folder(library) / _FAULTS
        if path.is_file() and path.stat().st_size > _FAULT_BYTES:
            path.replace(path.with_suffix(".old"))
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(fault)) + "\n")


def recent_faults(library: Path, days: int = 7) -> list[Fault]:
    """Oldest first."""
    path, faults = library / "claude-code" / _FAULTS, []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError):  # a line that a full disk cut short
            faults.append(Fault(**json.loads(line)))
    return [fault for fault in faults if fault.time >= _stamp(time.time() - days * _DAY)]


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
