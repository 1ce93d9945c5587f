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
from memdose_dosing.repository import find_checkout

LIBRARY = Path(".memdose")
SETTINGS = "memdose.toml"


def find_library(start: Path | None = None, default: Path | None = None) -> Path:
    """Find the nearest library that exists or is named, or else say where a new one belongs.

    A git worktree that has no library of its own uses the main checkout's.

    Args:
        start: The folder to search from, by default the working folder.
        default: The folder for a new library, if there are no settings. By default, `start`.
    """
    start = start or Path.cwd()
    own = _nearest_library(start, default or start)
    if (own / "library.db").exists() or (twin := in_main_checkout(start)) == start:
        return own
    shared = _nearest_library(twin, default or twin)
    return shared if default or (shared / "library.db").exists() else own


def in_main_checkout(folder: Path) -> Path:
    """Return the same folder in the main checkout, if this one is in a linked git worktree."""
    checkout = find_checkout(folder)
    if not checkout or checkout.root == checkout.main:
        return folder
    return checkout.main / folder.resolve().relative_to(checkout.root)


def _nearest_library(start: Path, default: Path) -> Path:
    for folder in _upwards(start):
        file = folder / SETTINGS
        if file.is_file() and isinstance(named := read_settings(file).get("library"), str):
            return folder / Path(named).expanduser()
        if _has_library(folder):
            return folder / LIBRARY
    settings = _nearest_settings(start)
    return (settings.parent if settings else default) / LIBRARY


def find_settings(start: Path | None = None) -> Path | None:
    """Find the nearest `memdose.toml`. A git worktree that has none uses the main checkout's."""
    start = start or Path.cwd()
    return _nearest_settings(start) or _nearest_settings(in_main_checkout(start))


def _nearest_settings(start: Path) -> Path | None:
    """One above the nearest library is another project's."""
    for folder in _upwards(start):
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


def find_project(start: Path, marks: tuple[str, ...] = (".claude", ".codex", ".github")) -> Path:
    """Find the nearest folder that is a checkout or has one of `marks`, or else return `start`."""
    checkout = find_checkout(start)
    for folder in _upwards(start):
        is_root = checkout and folder.resolve() == Path(checkout.root)
        if is_root or (folder != Path.home() and any((folder / mark).is_dir() for mark in marks)):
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
