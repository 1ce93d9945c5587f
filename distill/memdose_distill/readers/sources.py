"""From the paths that a user gives to streams of text, whatever their packing and encoding."""

import codecs
import glob
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from memdose_distill.readers import limits
from memdose_dosing.errors import InputError

_LOG_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj", ".eval", ".parquet"}
_PACKED = {".gz", ".zst"}
_NOT_LOGS = {".git", ".venv", "node_modules", "__pycache__", "__MACOSX", ".memdose"}
_CHUNK = 2**20


class BadFile(ValueError):
    """The rest of a file cannot be read. The message is the cause."""


def expand(paths: Sequence[str]) -> Iterator[Path | None]:
    """Files and folders that exist, with `None` for standard input."""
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
    name = Path(path.stem) if path.suffix.lower() in _PACKED else path
    return name.suffix.lower() in _LOG_SUFFIXES and not path.name.startswith("._")


def children(folder: Path) -> list[Path]:
    """A folder's entries. Links to folders are not followed, since they can form a loop."""
    entries = (path for path in sorted(folder.iterdir()) if path.name not in _NOT_LOGS)
    return [path for path in entries if path.is_file() or (path.is_dir() and not path.is_symlink())]


@contextmanager
def open_bytes(path: Path | None) -> Iterator[IO[bytes]]:
    """A file that can be read twice. Pipes are copied to a nameless temporary file for that."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
        if path is None or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            file = copy
        yield file


def read_text(path: Path) -> str:
    """The whole of a small file, such as a result that lies beside a log."""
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
    allowed = max(limits.RATIO_FREE_BYTES, packed * limits.COMPRESSION_RATIO)
    if size > min(allowed, limits.FILE_BYTES):
        raise BadFile(
            f"it unpacks to more than the limit of {min(allowed, limits.FILE_BYTES):,} "
            "bytes for its size; if it is a real log, unpack it first"
        )
