"""Report the files that a Python agent uses, so that memdose notices when one of them changes.

memdose puts this folder on the command's PYTHONPATH, so Python runs this file at start-up. That
may be any Python from 3.8 on.
"""

# ruff: noqa: PTH100, PTH120, PTH123
from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow down the start of every episode
if TYPE_CHECKING:
    from typing import Any

LOG_VARIABLE = "MEMDOSE_FILE_LOG"
"""Names the log. Each entry is one of the three letters below, then a path, then a null byte."""
READ, WRITE, READ_OR_WRITE = "r", "w", "?"

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_EVENTS = frozenset(
    {"open", "os.rename", "os.remove", "os.mkdir", "os.listdir", "os.scandir"}
    | {"sqlite3.connect", "subprocess.Popen"}
)


def file_uses(event: str, arguments: tuple[Any, ...]) -> list[tuple[str, str]]:
    """Return how an audit event uses files, as pairs of a letter and an absolute path."""
    if event not in _EVENTS:
        return []
    use, paths = READ_OR_WRITE, list(arguments[:1])
    if event == "open":
        use = WRITE if arguments[2] & _WRITE_FLAGS else READ
    elif event == "os.rename":
        use, paths = WRITE, list(arguments[:2])
    elif event in ("os.remove", "os.mkdir"):
        use = WRITE
    elif event == "subprocess.Popen":  # another program, which may use any file that it is given
        paths = [a for a in arguments[1] if os.path.isfile(a)]  # noqa: PTH113
    names = [os.fsdecode(path) for path in paths if isinstance(path, (str, bytes, os.PathLike))]
    if event in ("os.listdir", "os.scandir"):  # `import` lists these, whatever the agent needs
        names = [name for name in names if name not in sys.path]
    try:
        return [(use, os.path.abspath(name)) for name in names if "\0" not in name]
    except OSError:  # the working folder is gone, which is for the agent to find out
        return []


def _log_file_uses(log_path: str) -> None:
    log = open(log_path, "ab", buffering=0)  # noqa: SIM115 (open until the process ends)
    logged: set[tuple[str, str]] = set()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        for use in file_uses(event, arguments):
            if use not in logged:
                logged.add(use)
                log.write(os.fsencode("".join(use)) + b"\0")

    sys.addaudithook(hook)


def _run_the_hidden_sitecustomize() -> None:
    """Run the system's or the user's own file of this name, if there is one."""
    sys.path.remove(os.path.dirname(__file__))
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    if os.access(os.environ.get(LOG_VARIABLE, ""), os.W_OK):
        _log_file_uses(os.environ[LOG_VARIABLE])
    _run_the_hidden_sitecustomize()
