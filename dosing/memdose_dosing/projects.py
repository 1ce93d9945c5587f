"""Which project an agent works in, and which guidelines hold there."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from memdose_dosing.guideline import Guideline
from memdose_dosing.portable import without_home

Project = str | os.PathLike[str]

_REMOTE = re.compile(r"^\s*url\s*=\s*(\S+)", re.M)


def holds_in(guideline: Guideline, project: str | None) -> bool:
    """Where the project is unknown, every guideline may hold, and names its own when shown."""
    own = guideline.scope.projects
    return project is None or not own or any(_within(project, name) for name in own)


def as_shown_in(guideline: Guideline, project: str | None) -> Guideline:
    """Inside its project, a guideline has no need to name it."""
    if project is None or not guideline.scope.projects:
        return guideline
    return replace(guideline, scope=replace(guideline.scope, projects=()))


def named_project(project: Project | None, known: Iterable[str]) -> str | None:
    """What a caller, or else `MEMDOSE_PROJECT`, means: a folder, or a repository's name."""
    name = os.fspath(project or os.environ.get("MEMDOSE_PROJECT", ""))
    known = list(known)
    if not name or not known:
        return None
    if any(_within(name, other) for other in known):
        return name  # perhaps a folder of the machine that the runs were made on
    folder = Path(name).expanduser().resolve()
    return project_at(folder, known) or (str(folder) if folder.is_dir() else name)


def project_at(place: Path, known: Iterable[str]) -> str | None:
    """The project that a file or folder lies in: a known one, or else any git repository."""
    place, known = place.resolve(), list(known)
    for name in known:
        folder = Path(name).expanduser() if _in_home(name) else Path(name)
        if folder.is_absolute() and place.is_relative_to(real := folder.resolve()):
            return str(name / place.relative_to(real))
    root = next((p for p in (place, *place.parents) if (p / ".git").exists()), None)
    if root is None:
        return None
    config = root / ".git/config"
    remotes = _REMOTE.findall(config.read_text(errors="replace")) if config.is_file() else []
    cloned = (n for n in known for url in remotes if _parts(url)[-len(_parts(n)) :] == _parts(n))
    return next(cloned, str(root))


def _within(place: str, project: str) -> bool:
    parts = _parts(project)
    return _parts(without_home(place) if _in_home(project) else place)[: len(parts)] == parts


def _in_home(project: str) -> bool:
    """A pack writes a home folder as `~`, which then stands for anybody's."""
    return _parts(project)[:1] == ["~"]


def _parts(name: str) -> list[str]:
    """The same for a path with either slash, and for a repository's https and ssh addresses."""
    bare = re.sub(r"^\w+://(?:[^/@]*@)?|^\w+@|\.git/?$", "", name)
    return [part for part in re.split(r"[/\\:]", bare) if part]
