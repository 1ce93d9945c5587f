"""Which bytes are memdose's to change: a marked block in a user's file, or a file that it made."""

import codecs
import re
import textwrap
from collections.abc import Collection
from pathlib import Path

from memdose_dosing.errors import InputError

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
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Give another --output.")
    return path.read_bytes() if path.exists() else b""


def with_block(path: Path, old: bytes, text: str) -> bytes:
    """`old` with `text` between the markers, which are added at the end if they are not there."""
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
    """Files that are all memdose's. Each text must hold the line `GENERATED`."""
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
    """Files from an earlier export that this one no longer has."""
    found = (path for path in sorted(folder.glob(pattern)) if path.is_file())
    return [path for path in found if path not in current and _generated(path.read_bytes())]


def _generated(content: bytes) -> bool:
    return GENERATED.encode() in content.removeprefix(codecs.BOM_UTF8).splitlines()


def _encoded(text: str, old: bytes) -> bytes:
    """In the line endings that the file has, which on Windows git may have chosen."""
    crlf = old.partition(b"\n")[0].endswith(b"\r")
    return text.replace("\n", "\r\n" if crlf else "\n").encode(errors="replace")
