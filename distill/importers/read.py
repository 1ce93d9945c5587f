"""Files and folders of guidelines, read into lessons that are redacted and screened."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distill.grounding.checks import screen
from distill.importers import ace, evolve, exports
from distill.importers.documents import read_json
from distill.importers.item import Item, Skip
from distill.importers.markdown import front_matter, read_markdown
from distill.lesson import Lesson
from distill.readers.sources import BadFile, children, expand, open_bytes, text_chunks
from distill.redaction.redact import Redactor
from dosing.digest import digest
from dosing.errors import InputError

LONGEST = 8000
"""Characters. More is a document, not one piece of advice."""

FILE = "from_file"
"""The key in `Lesson.imported` that tells apart files of the same name."""

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_SUFFIXES = _JSON_SUFFIXES | {".md", ".markdown", ".mdc", ".txt"}
_NOT_LISTS = {".csv", ".tsv", ".yaml", ".yml", ".toml", ".xml", ".html", ".pdf", ".rtf", ".py"}
_FORMATS = "Give a Markdown or plain list, an ACE or altk-evolve file, or a pack."


@dataclass(frozen=True, slots=True)
class Imported:
    lessons: list[Lesson] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Where and why: what is not advice, and files in a folder that could not be read."""


def read_guidelines(paths: Sequence[str], library: Path | None = None) -> Imported:
    """A path that was named and gives no guideline at all is an `InputError`.

    Given the `library`, each lesson notes which file it is from, so that importing that file again
    replaces it. The file is known by its way from the library, which moving a project keeps.
    """
    imported, redactor, seen = Imported(), Redactor(), set[Path | None]()
    for named in list(expand(paths)):
        lessons, skips = len(imported.lessons), len(imported.skipped)
        files = {file and file.resolve(): file for file in _files(named)}
        for resolved, file in files.items():
            if resolved not in seen:
                way = library and resolved and os.path.relpath(resolved, library.resolve())
                _read_file(file, imported, redactor, {FILE: digest(way)} if way else {})
        if len(imported.lessons) == lessons and seen.isdisjoint(files):
            nothing = str(named or "standard input"), "it holds no guidelines"
            where, why = next(iter(imported.skipped[skips:]), nothing)
            raise InputError(f"{where}: {why.rstrip('.')}. {_FORMATS}")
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
    path: Path | None, imported: Imported, redactor: Redactor, noted: dict[str, str]
) -> None:
    name = str(path or "standard input")
    try:
        with open_bytes(path) as file:
            entries = list(_parse("".join(text_chunks(file)), path))
    except (OSError, BadFile, InputError) as error:
        why = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        entries = [Skip("", why.replace(f"{name} ", "it ", 1))]
    for entry in entries:
        where = f"{name}, {entry.where}" if entry.where else name
        if isinstance(entry, Skip):
            imported.skipped.append((where, entry.why))
        elif not re.search(r"\w", entry.text):
            imported.skipped.append((where, "it has no words"))
        elif len(entry.text) + len(entry.when) > LONGEST:
            imported.skipped.append((where, f"it is over {LONGEST:,} characters long"))
        else:
            imported.lessons.append(_lesson(entry, Path(name).name, redactor, noted))


def _parse(text: str, path: Path | None) -> Iterable[Item | Skip]:
    suffix = path.suffix.lower() if path else ""
    if "\0" in text:
        raise BadFile("it is not text")
    if suffix in _NOT_LISTS:
        raise BadFile(f"{suffix} files are not imported")
    if suffix in _JSON_SUFFIXES or re.match(r'\s*(?:\{\s*"|\[\s*["{])', text):
        return read_json(text, path)
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")
    front, body = front_matter(text)
    if evolve.is_entity_page(front):
        return [evolve.read_entity_page(front, body)]
    if exports.is_export(body):
        return exports.read_export(body)
    return ace.read_playbook(body) if ace.is_playbook(body) else read_markdown(body)


def _lesson(entry: Item, file: str, redactor: Redactor, noted: dict[str, str]) -> Lesson:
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
            imported=clean(json.loads(json.dumps(entry.recorded))) | noted,
        )
    )
