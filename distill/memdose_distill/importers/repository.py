"""Reads a repository into lessons. Nothing in it is run or imported."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from memdose_distill.grounding.ground import screen
from memdose_distill.importers import rule_files, tasks
from memdose_distill.importers.commands import Command, choose_commands, purpose_of
from memdose_distill.importers.records import (
    MAX_FOLDER_DEPTH,
    MAX_GUIDELINE_LENGTH,
    Candidate,
    Skipped,
)
from memdose_distill.readers.files import BadFile, open_bytes, text_chunks
from memdose_distill.records import Lesson
from memdose_distill.redaction.redact import Redactor
from memdose_dosing.errors import InputError

_FOREIGN_FOLDER = re.compile(
    r"[._].*|node_modules|vendor(?:ed)?|third.?party|deps|build|dist|target|v?env|site-packages"
    r"|examples?|samples?|fixtures?|testdata|templates?"
)
_NON_PACKAGE_FOLDER = re.compile(r"docs?|tests?|bench\w*|fuzz\w*")
_CI_READERS = {tasks.CI_PIPELINES: tasks.read_ci_pipeline, tasks.CI_SCRIPTS: tasks.read_ci_script}


@dataclass(slots=True)
class RepositoryScan:
    """What a repository states."""

    root: Path
    lessons: list[Lesson] = field(default_factory=list)
    passages: list[Lesson] = field(default_factory=list)
    """Other passages of contributor guides, among which a teacher may find more rules."""
    variants: list[Lesson] = field(default_factory=list)
    """What is stated and not taken: variants of a command, and what agents read by themselves."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The place and the reason."""


def scan_repository(folder: Path) -> RepositoryScan:
    """Read the commands and rules of the repository whose top folder is `folder`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the top folder of a repository.")
    scan, redactor = RepositoryScan(folder.resolve()), Redactor()
    folders = list(_folders(scan.root))

    def lesson(item: Candidate, file: str) -> Lesson:
        line = re.search(r"\d+", item.where)
        source = {"root": str(scan.root), "file": file, "line": int(line[0]) if line else 1}
        imported = {"source": source, "scope": {"projects": [str(scan.root)]}}
        text, when = redactor.text(item.text), redactor.text(item.when)
        return screen(
            Lesson(text=text, when=when, kind=item.kind, origin=f"import:{file}", imported=imported)
        )

    nested = [folder / name for folder in folders for name in rule_files.RULE_FILES_ANYWHERE]
    agents_read = ""
    for _, file, text in _read_files(scan, nested + _glob(scan.root, rule_files.RULE_FILES_AT_TOP)):
        rules = [item for item in rule_files.read_rules(text, file) if isinstance(item, Candidate)]
        scan.variants += [lesson(rule, file) for rule in rules]
        agents_read += f"{rule_files.without_exports(text)}\n"
        if rules:
            why = "agents read it by themselves. `memdose import` takes it for other agents"
            scan.skipped.append((file, why))
    commands = list(_commands(scan, folders))
    chosen = [c for c in choose_commands(commands) if not _has_command(agents_read, c.task.command)]
    for command in dict.fromkeys([*chosen, *commands]):
        stated = Candidate(where=f"line {command.task.line}", text=command.text)
        (scan.lessons if command in chosen else scan.variants).append(lesson(stated, command.file))
    guides = _glob(scan.root, rule_files.CONTRIBUTOR_GUIDES)
    for path, file, text in _read_files(scan, [scan.root / rule_files.CONVENTIONS, *guides]):
        for item in rule_files.read_rules(text, file):
            if isinstance(item, Skipped) or len(item.text) > MAX_GUIDELINE_LENGTH:
                why = item.why if isinstance(item, Skipped) else "it is too long to be one rule"
                if path not in guides:  # most of a guide is expected to be something else
                    scan.skipped.append((f"{file}, {item.where}", why))
            elif gone := _missing_path(item.text, scan.root, folders):
                scan.skipped.append((f"{file}, {item.where}", f"it names {gone}, which is gone"))
            elif path in guides and not rule_files.is_under_rules_heading(item):
                scan.passages.append(lesson(item, file))
            else:
                scan.lessons.append(lesson(item, file))
    return scan


def _has_command(text: str, command: str) -> bool:
    """Whether Markdown gives a whole command, as inline code or as a line of a code block."""
    return bool(re.search(rf"(?:^|`|&& ){re.escape(command)}(?:`| +#| &&| *$)", text, re.M))


def _missing_path(text: str, root: Path, folders: list[Path]) -> str:
    """Find a path in backticks that starts at one of the repository's folders and is not there."""
    for path in re.findall(r"`(?:\./)?([\w-][\w.-]*/[\w./-]+)`", text):
        starts_here = (root / path.partition("/")[0]).is_dir() and ".." not in path
        if starts_here and not any((folder / path).exists() for folder in folders):
            return str(path)
    return ""


def _commands(scan: RepositoryScan, folders: list[Path]) -> Iterator[Command]:
    root = scan.root
    readers: dict[Path, tasks.TaskReader] = {
        folder / name: reader
        for folder in folders
        if folder == root
        or (folder.parent == root and not _NON_PACKAGE_FOLDER.fullmatch(folder.name))
        for name, reader in tasks.TASK_READERS.items()
    }
    for patterns, reader in _CI_READERS.items():
        paths = _glob(root, patterns)
        readers |= {path: reader for path in paths if not tasks.is_release_job(path.stem)}
    for path, file, text in _read_files(scan, readers):
        in_ci = readers[path] in _CI_READERS.values()
        try:
            defined = list(readers[path](text, path.parent))
        except tasks.PARSE_ERRORS as error:
            scan.skipped.append((file, f"it does not parse: {' '.join(str(error).split())[:160]}"))
            continue
        folder = "" if in_ci or path.parent == root else path.parent.name
        for task in defined:
            if purpose := purpose_of(task):
                yield Command(purpose, task, file, folder, in_ci)
    for path in _glob(root, ("script/*", "scripts/*", "bin/test", "bin/lint")):
        file = path.relative_to(root).as_posix()
        named = path.stem in ("test", "tests", "lint", "format", "build", "check")
        if named and path.is_file() and os.access(path, os.X_OK):
            task = tasks.Task(path.stem, file, 1)
            yield Command(purpose_of(task), task, file, "", False)
    for path in _glob(root, tasks.MISE_TASK_FILES):
        name = path.parent.name if path.stem == "_default" else path.stem
        task = tasks.Task(name, f"mise run {name}", 1)
        if path.is_file() and (purpose := purpose_of(task)):
            yield Command(purpose, task, path.relative_to(root).as_posix(), "", False)


def _folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    yield folder
    for child in sorted(folder.glob("*/")) if depth < MAX_FOLDER_DEPTH else ():
        own = (
            child.is_dir() and not child.is_symlink() and not _FOREIGN_FOLDER.fullmatch(child.name)
        )
        if own and os.access(child, os.R_OK | os.X_OK) and not (child / ".git").exists():
            yield from _folders(child, depth + 1)


def _glob(root: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(root.glob(pattern))]


def _read_files(scan: RepositoryScan, paths: Iterable[Path]) -> Iterator[tuple[Path, str, str]]:
    """Yield each file's path, relative name and text. Links are read once, and never outside."""
    seen = set()
    for path in sorted(filter(Path.is_file, paths), key=Path.is_symlink):
        file, status = path.relative_to(scan.root).as_posix(), path.stat()
        if not path.resolve().is_relative_to(scan.root):
            scan.skipped.append((file, "it is a link to a file outside the repository"))
        elif (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            try:
                with open_bytes(path) as stream:
                    text = "".join(text_chunks(stream))
            except (OSError, BadFile) as error:
                scan.skipped.append((file, getattr(error, "strerror", None) or str(error)))
            else:
                yield path, file, re.sub(r"\r\n?", "\n", text).lstrip("\ufeff")
