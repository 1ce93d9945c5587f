"""The exporter protocol, and helpers that keep an exporter off text that memdose did not write."""

import codecs
import re
import textwrap
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline


@dataclass(frozen=True, slots=True)
class Material:
    """One model's dose. Both lists run from the pinned to the least confident."""

    always: Sequence[Guideline]
    on_demand: Sequence[Guideline]
    """What a curated dose would retrieve from."""
    provenance: str
    """The dose, and what calibration is behind it."""
    own: Sequence[Guideline] = ()
    """The person's own rules among `on_demand`, for a format that loads nothing on demand."""


@dataclass(frozen=True, slots=True)
class Files:
    """What an exporter returns: the files to write, and the guidelines that they hold."""

    files: dict[Path, bytes]
    """The whole new content of each file, the main one first."""
    always: Sequence[Guideline]
    on_demand: Sequence[Guideline] = ()
    limit: str = ""
    """The size limit that applies, in words."""
    obsolete: Sequence[Path] = ()
    warnings: Sequence[str] = ()
    already_there: Sequence[Guideline] = ()
    """Not written, because the user's own text in the file is where they came from."""


class Exporter(Protocol):
    """Drafts the files of one format. The same inputs give the same bytes.

    It may read the files that are there, and writes nothing.

    Raises `InputError` rather than draft over text that memdose did not write.
    """

    def __call__(self, material: Material, output: Path) -> Files: ...


def most_that_fit(
    guidelines: Sequence[Guideline], fits: Callable[[Sequence[Guideline]], bool]
) -> Sequence[Guideline]:
    """Drop any guideline too long to fit alone, then the least confident, until the rest fit."""
    if fits(guidelines):
        return guidelines
    kept = [guideline for guideline in guidelines if fits([guideline])]
    return kept[: bisect_right(range(len(kept)), False, key=lambda n: not fits(kept[: n + 1]))]


def located(output: Path, usual: str) -> Path:
    """Return `output` if it names a file, or else the `usual` path below that folder."""
    parts = Path(usual).parts
    if output.is_file() or (output.suffix and not output.is_dir()):
        return output
    here = output.resolve().parts
    reached = next((n for n in range(len(parts) - 1, 0, -1) if here[-n:] == parts[:n]), 0)
    return output.joinpath(*parts[reached:])


BEGIN = "<!-- memdose:begin -->"
END = "<!-- memdose:end -->"
BLOCK_NOTE = "`memdose export` replaces this block."
GENERATED = "<!-- memdose:generated. The next export replaces this file. -->"

# A marker counts on a line of its own.
_MARKER = re.compile(
    rb"(?:^|(?<=\A\xef\xbb\xbf))[ \t]*(%b|%b)(?=[ \t]*\r?$)" % (BEGIN.encode(), END.encode()),
    re.MULTILINE,
)
_FENCED = re.compile(rb"^ {0,3}((`|~)\2{2,}+)[^`\n]*\n.*?^ {0,3}\1\2*[ \t]*\r?$", re.M | re.S)
_OUR_NOTE = re.compile(rb"\s*<!-- " + re.escape(BLOCK_NOTE.encode()))


def existing(path: Path) -> bytes:
    """Return a file's bytes, or none if it does not exist."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Give another --output.")
    return path.read_bytes() if path.exists() else b""


def with_block(path: Path, old: bytes, text: str) -> bytes:
    """Return `old` with `text` between the markers, which are appended if they are missing."""
    if old.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in old:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or give another --output.")
    block = f"{BEGIN}\n{text}{END}"
    markers = _markers(old)
    if not markers:
        gap = "" if not old else "\n" if old.endswith(b"\n") else "\n\n"
        return old + _encoded(f"{gap}{block}\n", old)
    if [found[1].decode() for found in markers] != [BEGIN, END]:
        raise InputError(
            f"{path} must hold one line {BEGIN} and, after it, one line {END}. Nothing was "
            "written: repair the markers, or delete them and the text between them."
        )
    block = textwrap.indent(block, markers[0][0].decode().removesuffix(BEGIN))
    return old[: markers[0].start()] + _encoded(block, old) + old[markers[1].end() :]


def _markers(text: bytes) -> list[re.Match[bytes]]:
    """Those that no code fence quotes.

    A fence that was left open can pair with one below our block. So where fences seem to hide
    every marker, a block that opens with our note is ours all the same.
    """
    markers = list(_MARKER.finditer(text))
    fences = [range(*found.span()) for found in _FENCED.finditer(text)]
    if unquoted := [m for m in markers if not any(m.start() in fence for fence in fences)]:
        return unquoted
    ours = [i for i, marker in enumerate(markers) if _OUR_NOTE.match(text, marker.end())]
    return markers[ours[-1] :][:2] if ours else []


def whole_files(texts: dict[Path, str]) -> dict[Path, bytes]:
    """Encode files that memdose owns whole. Each text must hold the line `GENERATED`."""
    files = {}
    for path, text in texts.items():
        old = existing(path)
        if old.strip() and not _generated(old):
            raise InputError(
                f"{path} exists and memdose did not write it. Move it, or give another --output."
            )
        files[path] = _encoded(text, old)
    return files


def leftovers(folder: Path, pattern: str, current: Collection[Path]) -> list[Path]:
    """Find the files of an earlier export that this one no longer has."""
    found = (path for path in sorted(folder.glob(pattern)) if path.is_file())
    return [path for path in found if path not in current and _generated(path.read_bytes())]


def _generated(content: bytes) -> bool:
    return GENERATED.encode() in content.removeprefix(codecs.BOM_UTF8).splitlines()


def _encoded(text: str, old: bytes) -> bytes:
    """In the line endings that the file has, which on Windows git may have chosen."""
    crlf = old.partition(b"\n")[0].endswith(b"\r")
    return text.replace("\n", "\r\n" if crlf else "\n").encode(errors="replace")
