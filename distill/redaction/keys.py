"""Private keys, however a tool has numbered, prefixed, quoted, cut or encoded their lines."""

import re
from collections.abc import Iterator

from distill.redaction.text import Text

_BEGIN = r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
_END = re.compile(r"-----END [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----")
# How the base64 of a key opens: RSA, PKCS #8, OpenSSH, EC and Ed25519; then a PEM file's own.
_OPENINGS = (
    r"MII[\w+/]{3}IBA(?:AK|DAN)|b3BlbnNzaC1rZXktdjE|MH[cQ]CAQEE|MIGHAgEAMBM|MC4CAQAwBQYDK2V"
    r"|LS0tLS1CRUdJTiB(?:SU0EgUFJJVkFU|QUklWQVRF|FQyBQUklWQVRF|PUEVOU1NIIFBSSVZBVE|FTkNSWVBURUQg)"
)
_START = re.compile(rf"{_BEGIN}|(?={_OPENINGS})")
_HINTS = (
    "private key",
    "ibaak",
    "ibadan",
    "b3blbnnzac1",
    "caqee",
    "mighagea",
    "mc4caqaw",
    "ls0tls1",
)
_BASE64 = re.compile(r"(?<!\\)(?=[\w+/]{0,40}[A-Z])[A-Za-z0-9+/]{32,}={0,2}")
_LAST_LINE = re.compile(r"[^\n]{0,200}?(?:\n|\\n)[^\n]{0,200}?[A-Za-z0-9+/]=")
_BETWEEN_LINES = 300
"""Room for a file name and a line number, or for the headers of an encrypted key."""


def private_keys(given: Text) -> Iterator[tuple[int, int]]:
    """Each key as a whole, and each of its lines, which may be shown again on their own."""
    text = given.text
    if not given.having(_HINTS):
        return
    done = 0
    for start in _START.finditer(text):
        if start.start() >= done and (lines := _lines_from(text, start.end())):
            end = lines[-1][1]
            closing = _END.search(text, end, end + 2 * _BETWEEN_LINES) or _LAST_LINE.match(
                text, end
            )
            done = closing.end() if closing else end
            yield from ((start.start(), done), *lines)
    floor = 0
    for closing in _END.finditer(text):  # the tail of a key, as `tail` or `grep -B` shows it
        lines, start_at = [], closing.start()
        for line in reversed(list(_BASE64.finditer(text, floor, start_at))):
            if start_at - line.end() > _BETWEEN_LINES:
                break
            lines.append(line.span())
            start_at = line.start()
        if lines:
            yield from ((start_at, closing.end()), *lines)
        floor = closing.end()


def _lines_from(text: str, at: int) -> list[tuple[int, int]]:
    lines = []
    while (near := _BASE64.search(text, at, at + _BETWEEN_LINES)) and not _END.search(
        text, at, near.start()
    ):
        at = (_BASE64.match(text, near.start()) or near).end()
        lines.append((near.start(), at))
    return lines
