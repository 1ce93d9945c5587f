"""Find log files and open them as text, whatever their compression and encoding."""

import codecs
import glob
import gzip
import io
import json
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from memdose_distill.readers import limits
from memdose_distill.readers.options import ReadReport
from memdose_dosing.errors import InputError

_LOG_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj", ".eval", ".parquet", ".af"}
_PACKED = {".gz", ".zst"}
_NOT_LOGS = {".git", ".venv", "node_modules", "__pycache__", "__MACOSX", ".memdose"}
_CHUNK = 2**20


class BadFile(ValueError):
    """The rest of a file cannot be read. The message is the cause."""


def expand(paths: Sequence[str]) -> Iterator[Path | None]:
    """Expand paths and globs to files and folders. None stands for standard input."""
    for given in map(str, paths):
        if given == "-":
            yield None
        elif os.path.exists(path := os.path.expanduser(given)):  # noqa: PTH110, PTH111 (never raise)
            yield Path(path)
        elif matches := sorted(glob.glob(path, recursive=True)):  # noqa: PTH207 (may be absolute)
            yield from map(Path, matches)
        else:
            raise InputError(f"{given}: no such file or folder. Check the path.")


def is_log_name(path: Path) -> bool:
    """Say whether a file in a folder has the name of a log."""
    name = Path(path.stem) if path.suffix.lower() in _PACKED else path
    return name.suffix.lower() in _LOG_SUFFIXES and not path.name.startswith("._")


def local_path(given: str) -> str:
    """Turn the `file:` address that an editor logs into a path. A path stays as it is."""
    if not given.startswith("file://"):
        return given
    path = unquote(given.removeprefix("file://"))
    return path[1:] if path[2:3] == ":" else path  # /c:/work


def children(folder: Path) -> list[Path]:
    """List a folder's entries, without links to folders, which can form a loop."""
    entries = (path for path in sorted(folder.iterdir()) if path.name not in _NOT_LOGS)
    return [path for path in entries if path.is_file() or (path.is_dir() and not path.is_symlink())]


@contextmanager
def open_bytes(path: Path | None) -> Iterator[IO[bytes]]:
    """Open a file so that it can be read twice. A pipe is copied to a temporary file."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
        if path is None or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            file = copy
        yield file


def read_text(path: Path) -> str:
    """Read the whole of a small file, such as a result that lies beside a log."""
    with open_bytes(path) as file:
        pieces, size = [], 0
        for piece in text_chunks(file):
            pieces.append(piece)
            if (size := size + len(piece)) > limits.RECORD_CHARACTERS:
                raise BadFile(f"it is over the limit of {limits.RECORD_CHARACTERS:,} characters")
    return "".join(pieces)


def _cp1252(failure: UnicodeError) -> tuple[str, int]:
    assert isinstance(failure, UnicodeDecodeError)
    return failure.object[failure.start : failure.end].decode("cp1252", "replace"), failure.end


# Bytes that are not UTF-8 come from Windows programs, which write its Western code page.
codecs.register_error("memdose-cp1252", _cp1252)


def text_chunks(file: IO[bytes]) -> Iterator[str]:
    """Stream a file's text, unpacked and decoded."""
    decoder = None
    for chunk in _byte_chunks(file):
        if decoder is None:
            encoding = _encoding(chunk)
            errors = "memdose-cp1252" if encoding == "utf-8-sig" else "replace"
            decoder = codecs.getincrementaldecoder(encoding)(errors)
        yield decoder.decode(chunk)


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[1:4:2] == b"\0\0" and start[0]:
        return "utf-16-le"
    return "utf-16-be" if start[0:4:2] == b"\0\0" and start[1:2] != b"\0" else "utf-8-sig"


def _byte_chunks(file: IO[bytes]) -> Iterator[bytes]:
    packed = file.seek(0, io.SEEK_END)
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    stream: Any = file
    damage: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile)
    if magic.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=file)
    elif magic == b"\x28\xb5\x2f\xfd":
        import zstandard

        stream = zstandard.ZstdDecompressor().stream_reader(
            file, read_across_frames=True, closefd=False
        )
        damage = (zstandard.ZstdError,)
    size = 0
    try:
        # `read1` hands over what it has, so a cut-off archive still gives all that came before.
        while chunk := stream.read1(_CHUNK):
            size += len(chunk)
            if stream is not file:
                check_expansion(size, packed)
            yield chunk
    except damage as failure:
        raise BadFile(f"the compressed data is damaged or cut off ({failure})") from None


def check_expansion(size: int, packed: int) -> None:
    """Refuse compressed data that unpacks to far more than any log does."""
    allowed = max(limits.RATIO_FREE_BYTES, packed * limits.COMPRESSION_RATIO)
    if size > min(allowed, limits.FILE_BYTES):
        raise BadFile(
            f"it unpacks to more than the limit of {min(allowed, limits.FILE_BYTES):,} "
            "bytes for its size; if it is a real log, unpack it first"
        )


@dataclass(frozen=True, slots=True)
class LogFile:
    """The file being read. Standard input has no path."""

    name: str
    path: Path | None
    report: ReadReport
    strict: bool
    visited: set[Path] = field(default_factory=set)
    """The files that this reading has taken in."""
    companions: dict[Path, Any] = field(default_factory=dict)
    """The files that `read_beside` read last, since many runs may share one."""
    depends_on: set[str] = field(default_factory=set)
    """What its runs need from outside it: other files, or pieces that may lie in them."""

    def first_visit(self, path: Path) -> bool:
        """Say whether this reading sees a file for the first time, under any name."""
        known = len(self.visited)
        self.visited.add(path.resolve())
        return len(self.visited) > known

    def skip(self, where: str, why: str) -> None:
        """Report a record that cannot be read. Under `--strict`, stop instead."""
        if self.strict:
            raise InputError(f"{where}: {why}. Fix it, or leave out --strict to skip it.")
        self.report.skipped.append((where, why))

    @property
    def stem(self) -> str:
        """The file's name without its extensions."""
        return re.split(r"(?i)\.(?:json|traj)", self.path.name)[0] if self.path else ""

    def read_beside(self, path: Path, lines: bool = False) -> Any:
        """Read a JSON file that belongs to this log, such as its results.

        Args:
            path: The file. It may also be there with `.gz` added.
            lines: Read it as JSON lines.

        Returns:
            The value, or None if the file is absent. A broken file is reported, and gives None.
        """
        self.depends_on.add(path.name)
        path = path if path.is_file() else path.with_name(f"{path.name}.gz")
        if not path.is_file():
            return None
        if path not in self.companions:
            try:
                text = read_text(path)
                parts = [json.loads(x) for x in text.split("\n") if lines and x.strip()]
                self.companions[path] = parts if lines else json.loads(text)
            except (OSError, ValueError, RecursionError) as failure:
                self.skip(str(path), f"it cannot be read ({failure})")
                return None
        value = self.companions[path] = self.companions.pop(path)
        if len(self.companions) > limits.COMPANION_FILES:
            del self.companions[next(iter(self.companions))]
        return value
