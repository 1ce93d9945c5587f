"""Reads a repository into lessons. Nothing in it is run or imported."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from distill.grounding.checks import screen
from distill.importers.item import Item, Skip
from distill.importers.read import LONGEST
from distill.lesson import Lesson
from distill.memory.repository import ci, rules
from distill.memory.repository.commands import Command, purpose_of, worth_telling
from distill.memory.repository.tasks import READERS, UNPARSED, Reader, Task
from distill.readers.sources import BadFile, open_bytes, text_chunks
from distill.redaction.redact import Redactor
from dosing.errors import InputError

_DEPTH = 3
_NOT_OURS = re.compile(
    r"[._].*|node_modules|vendor(?:ed)?|third.?party|deps|build|dist|target|v?env|site-packages"
    r"|examples?|samples?|fixtures?|testdata|templates?"
)
_NO_PACKAGE = re.compile(r"docs?|tests?|bench\w*|fuzz\w*")


@dataclass(slots=True)
class Survey:
    root: Path
    lessons: list[Lesson] = field(default_factory=list)
    passages: list[Lesson] = field(default_factory=list)
    """From guides for people, among which a teacher may find more rules."""
    lesser: list[Lesson] = field(default_factory=list)
    """Commands that repeat or vary one in `lessons`."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Where and why."""


def survey(folder: Path) -> Survey:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the top folder of a repository.")
    found, redactor = Survey(folder.resolve()), Redactor()
    folders = list(_folders(found.root))

    def lesson(item: Item, file: str) -> Lesson:
        line = re.search(r"\d+", item.where)
        source = {"root": str(found.root), "file": file, "line": int(line[0]) if line else 1}
        imported = {"source": source, "scope": {"projects": [str(found.root)]}}
        text, when = redactor.text(item.text), redactor.text(item.when)
        return screen(
            Lesson(text=text, when=when, kind=item.kind, origin=f"import:{file}", imported=imported)
        )

    commands = list(_commands(found, folders))
    told = worth_telling(commands)
    for command in dict.fromkeys([*told, *commands]):
        stated = Item(where=f"line {command.task.line}", text=command.text)
        (found.lessons if command in told else found.lesser).append(lesson(stated, command.file))
    guides = _matching(found.root, rules.FOR_PEOPLE)
    nested = [folder / name for folder in folders for name in rules.IN_ANY_FOLDER]
    for path, file, text in _texts(
        found, [*nested, *_matching(found.root, rules.AT_THE_TOP), *guides]
    ):
        for item in rules.rules_in(text, file):
            if isinstance(item, Skip) or len(item.text) > LONGEST:
                why = item.why if isinstance(item, Skip) else "it is too long to be one rule"
                found.skipped += [(f"{file}, {item.where}", why)] * (path not in guides)
            elif path in guides and not rules.is_headed_as_rule(item):
                found.passages.append(lesson(item, file))
            else:
                found.lessons.append(lesson(item, file))
    return found


def _commands(found: Survey, folders: list[Path]) -> Iterator[Command]:
    root = found.root
    readers: dict[Path, Reader] = {
        folder / name: reader
        for folder in folders
        if folder == root or (folder.parent == root and not _NO_PACKAGE.fullmatch(folder.name))
        for name, reader in READERS.items()
    }
    for patterns, reader in ((ci.PIPELINES, ci.pipeline), (ci.SCRIPTS, ci.script)):
        readers |= {path: reader for path in _matching(root, patterns) if not ci.ships(path.stem)}
    for path, file, text in _texts(found, readers):
        in_ci = readers[path] in (ci.pipeline, ci.script)
        try:
            tasks = list(readers[path](text, path.parent))
        except UNPARSED as error:
            found.skipped.append((file, f"it does not parse: {' '.join(str(error).split())[:160]}"))
            continue
        folder = "" if in_ci or path.parent == root else path.parent.name
        for task in tasks:
            if purpose := purpose_of(task):
                yield Command(purpose, task, file, folder, in_ci)
    for path in _matching(root, ("script/*", "scripts/*", "bin/test", "bin/lint")):
        file = path.relative_to(root).as_posix()
        named = path.stem in ("test", "tests", "lint", "format", "build", "check")
        if named and path.is_file() and os.access(path, os.X_OK):
            task = Task(path.stem, file, 1)
            yield Command(purpose_of(task), task, file, "", False)


def _folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    yield folder
    for child in sorted(folder.glob("*/")) if depth < _DEPTH else ():
        own = child.is_dir() and not child.is_symlink() and not _NOT_OURS.fullmatch(child.name)
        if own and os.access(child, os.R_OK | os.X_OK) and not (child / ".git").exists():
            yield from _folders(child, depth + 1)


def _matching(root: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(root.glob(pattern))]


def _texts(found: Survey, paths: Iterable[Path]) -> Iterator[tuple[Path, str, str]]:
    """Each file once, however many names it has, and none that lies outside the repository."""
    seen = set()
    for path in sorted(filter(Path.is_file, paths), key=Path.is_symlink):
        file, status = path.relative_to(found.root).as_posix(), path.stat()
        if not path.resolve().is_relative_to(found.root):
            found.skipped.append((file, "it is a link to a file outside the repository"))
        elif (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            try:
                with open_bytes(path) as stream:
                    text = "".join(text_chunks(stream))
            except (OSError, BadFile) as error:
                found.skipped.append((file, getattr(error, "strerror", None) or str(error)))
            else:
                yield path, file, re.sub(r"\r\n?", "\n", text).lstrip("\ufeff")
