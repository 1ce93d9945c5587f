"""Reads files and folders of guidelines into lessons, which are redacted and screened."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memdose_distill.grounding.ground import screen
from memdose_distill.importers import ace, evolve, exports
from memdose_distill.importers.json_files import read_json
from memdose_distill.importers.markdown import front_matter, read_markdown
from memdose_distill.importers.records import MAX_GUIDELINE_LENGTH, Candidate, Skipped
from memdose_distill.importers.rule_files import file_condition, limited_to
from memdose_distill.readers.files import BadFile, children, expand, open_bytes, text_chunks
from memdose_distill.records import Lesson
from memdose_distill.redaction.redact import Redactor
from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest

SOURCE_FILE_KEY = "from_file"
"""The key in `Lesson.imported` that tells apart files of the same name."""

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_SUFFIXES = _JSON_SUFFIXES | {".md", ".markdown", ".mdc", ".txt"}
_UNSUPPORTED_SUFFIXES = {
    ".csv",
    ".tsv",
    ".yaml",
    ".yml",
    ".toml",
    ".xml",
    ".html",
    ".pdf",
    ".rtf",
    ".py",
}
_FORMATS_HINT = "Give a Markdown or plain list, an ACE or altk-evolve file, or a pack."


@dataclass(frozen=True, slots=True)
class ImportResult:
    lessons: list[Lesson] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The place and the reason, for text that is not advice and for unreadable files."""


def read_guidelines(paths: Sequence[str], library: Path | None = None) -> ImportResult:
    """Read the guidelines in `paths`. Raises `InputError` if a named path gives none.

    Args:
        paths: Files, folders, globs, or `-` for standard input.
        library: If given, each lesson records its file, so that importing the file again replaces
            it. The path is taken relative to the library, so that the project can be moved.
    """
    imported, redactor, seen = ImportResult(), Redactor(), set[Path | None]()
    for named in list(expand(paths)):
        lessons, skips = len(imported.lessons), len(imported.skipped)
        files = {file and file.resolve(): file for file in _files(named)}
        for resolved, file in files.items():
            if resolved not in seen:
                relative = library and resolved and os.path.relpath(resolved, library.resolve())
                _read_file(
                    file,
                    imported,
                    redactor,
                    {SOURCE_FILE_KEY: digest(relative)} if relative else {},
                )
        if len(imported.lessons) == lessons and seen.isdisjoint(files):
            nothing = str(named or "standard input"), "it holds no guidelines"
            where, why = next(iter(imported.skipped[skips:]), nothing)
            raise InputError(f"{where}: {why.rstrip('.')}. {_FORMATS_HINT}")
        seen.update(files)
    return imported


def _files(path: Path | None) -> Iterator[Path | None]:
    if path is None or not path.is_dir():
        yield path
        return
    for child in children(path):
        if child.is_dir() or (child.suffix.lower() in _SUFFIXES and child.name[:2] != "._"):
            yield from _files(child)


def _read_file(
    path: Path | None, imported: ImportResult, redactor: Redactor, source: dict[str, str]
) -> None:
    name = str(path or "standard input")
    try:
        with open_bytes(path) as file:
            entries = list(_parse("".join(text_chunks(file)), path))
    except (OSError, BadFile, InputError) as error:
        why = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        entries = [Skipped("", why.replace(f"{name} ", "it ", 1))]
    for entry in entries:
        where = f"{name}, {entry.where}" if entry.where else name
        if isinstance(entry, Skipped):
            imported.skipped.append((where, entry.why))
        elif not re.search(r"\w", entry.text):
            imported.skipped.append((where, "it has no words"))
        elif len(entry.text) + len(entry.when) > MAX_GUIDELINE_LENGTH:
            imported.skipped.append((where, f"it is over {MAX_GUIDELINE_LENGTH:,} characters long"))
        else:
            imported.lessons.append(_lesson(entry, Path(name).name, redactor, source))


def _parse(text: str, path: Path | None) -> Iterable[Candidate | Skipped]:
    suffix = path.suffix.lower() if path else ""
    if "\0" in text:
        raise BadFile("it is not text")
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise BadFile(f"{suffix} files are not imported")
    if suffix in _JSON_SUFFIXES or re.match(r'\s*(?:\{\s*"|\[\s*["{])', text):
        return read_json(text, path)
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")
    front, body = front_matter(text)
    if evolve.is_entity_page(front):
        return [evolve.read_entity_page(front, body)]
    if ace.is_playbook(body) and not exports.is_export(body):
        return ace.read_playbook(body)
    rules = exports.read_export(body) if exports.is_export(body) else read_markdown(body)
    return limited_to(rules, file_condition(front))


def _lesson(entry: Candidate, file: str, redactor: Redactor, source: dict[str, str]) -> Lesson:
    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return redactor.text(value.encode(errors="replace").decode().strip())
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        return [clean(item) for item in value] if isinstance(value, list) else value

    return screen(
        Lesson(
            text=clean(entry.text),
            when=clean(entry.when),
            kind=entry.kind,
            origin=f"import:{file.encode(errors='replace').decode()}",
            tools=entry.tools,
            imported=clean(json.loads(json.dumps(entry.recorded))) | source,
        )
    )
