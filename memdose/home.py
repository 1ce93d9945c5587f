"""Finding a project's library and its `memdose.toml` from any of its folders.

The hook runs this on every prompt, so it imports next to nothing.
"""

import os
import stat
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memdose_dosing.errors import InputError

LIBRARY = Path(".memdose")
SETTINGS = "memdose.toml"


def find_library(start: Path | None = None) -> Path:
    """The nearest library that exists or is named. Failing that, where a new one belongs."""
    start = start or Path.cwd()
    for folder in _upwards(start):
        file = folder / SETTINGS
        if file.is_file() and isinstance(named := read_settings(file).get("library"), str):
            return folder / Path(named).expanduser()
        if _has_library(folder):
            return folder / LIBRARY
    settings = find_settings(start)
    return (settings.parent if settings else start) / LIBRARY


def find_settings(start: Path | None = None) -> Path | None:
    """The nearest `memdose.toml`. One above the nearest library is another project's."""
    for folder in _upwards(start or Path.cwd()):
        if (folder / SETTINGS).is_file():
            return folder / SETTINGS
        if _has_library(folder):
            break
    return None


def read_settings(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{nearby(file)} is not valid TOML: {error}.") from error


def command_settings(command: str, start: Path) -> dict[str, Any]:
    """What `memdose.toml` sets for a command, by flag."""
    file = find_settings(start)
    settings = read_settings(file) if file else {}
    own = settings.get(command)
    settings |= own if isinstance(own, dict) else {}
    return {key.replace("_", "-"): value for key, value in settings.items()}


def redaction(start: Path) -> tuple[tuple[str, ...], bool]:
    """What `mine` is set to hide there: the user's patterns, and whether personal data."""
    settings = command_settings("mine", start)
    named = settings.get("redact", [])
    patterns = tuple(map(str, named if isinstance(named, list) else [named]))
    return patterns, bool(settings.get("redact-personal"))


def find_project(start: Path) -> Path:
    """The nearest folder that is a repository or has Claude Code's settings, or else `start`."""
    for folder in _upwards(start):
        if folder != Path.home() and any((folder / mark).is_dir() for mark in (".claude", ".git")):
            return folder
    return start


def library_folder(path: str | os.PathLike[str] | None = None) -> Path:
    """For callers in Python, where a library in the working folder comes before any setting."""
    if named := path or os.environ.get("MEMDOSE_LIBRARY"):
        return Path(named).expanduser()
    return LIBRARY if _has_library(Path()) else find_library()


def nearby(path: Path) -> Path:
    """As short as messages can name it: relative, if it lies in the working folder."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _has_library(folder: Path) -> bool:
    return (folder / LIBRARY / "library.db").exists()


def _upwards(start: Path) -> Iterator[Path]:
    """Up to a repository's root, and never into a folder where anyone may leave a file."""
    for folder in (start, *start.parents):
        if folder != start and folder.is_dir() and _is_shared(folder):
            return
        yield folder
        if (folder / ".git").is_dir():  # in a submodule or a worktree it is a file
            return


def _is_shared(folder: Path) -> bool:
    return bool(folder.stat().st_mode & stat.S_ISVTX)  # as /tmp is
