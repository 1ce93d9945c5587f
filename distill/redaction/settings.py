"""Secrets in settings and headers, whose values end where the line does and hold any character."""

import re
from collections.abc import Iterator

from distill.redaction.text import Text

MARK = "[REDACTED]"
_WORD = re.compile(r"""(?!["'`])(?:[^\s\\"'`]|["'`](?=\w)|\\(?![nrt"'\\]))+""")
_LINE_ENDS = re.compile(r"[ \t]*(?:$|\r|\\[nr]|#)", re.MULTILINE)
_LINE_OPENS = re.compile(r"(?:^|\\n|[→:\t])(?:export )?[\w.-]*\Z", re.MULTILINE)
_CODE = re.compile(
    r"(?:os|process|self|this|cls|config|cfg|settings|env|args|request|response|secrets|var|import)"
    r"[.\[]|[A-Za-z_][\w.]*(?:[(\[][\"']|\([a-z_.]*\)[,;]?$|[(\[]$)|\$[({A-Z_]|[{<%]|Optional\[|\w+\[\d\]\W*$|.*\.\.\.$"
)
_ODD = re.compile(r"[^A-Za-z_.\[\]()|?]")
_COOKIES = re.compile(
    r"""(?:cookies?\\?["']?\]? ?[:=] ?|--cookie[ =]|curl\b[^\n]{0,300}? -b )\\?["']?([^\n"'\\]*)""",
    re.IGNORECASE,
)
_COOKIE = re.compile(
    r"(?:^|(?<=[; ]))(?!(?i:path|domain|expires|max-age|samesite)=)[\w.%-]+=([^\s;]{6,})"
)


def setting_value(text: str, name: str, link: str, start: int) -> tuple[int, int] | None:
    """The whole of an unquoted value at `start`, if it stands as in `.env`, a shell or YAML."""
    word = _WORD.match(text, start)
    if not word or link not in ("=", ": ") or _CODE.match(value := word[0]):
        return None
    named_at = start - len(link) - len(name)
    if text[max(named_at - 1, 0)] in "?&":
        return None  # a URL's parameter, which ends at the next
    ends_line = _LINE_ENDS.match(text, word.end())
    if name.isupper() and link == "=":
        value = value if ends_line else value.rstrip(",;)]}")
    elif (
        not ends_line
        or value.endswith((",", ";"))
        or (_may_be_code(value) and not (link == "=" and _opens_line(text, named_at)))
    ):
        return None
    if value.startswith(MARK):  # release 0.1 hid some values only up to a comma or a semicolon
        start, value = start + len(MARK), value.removeprefix(MARK)
    return (start, start + len(value)) if re.search(r"[^\w]", value.strip(".")) else None


def _may_be_code(value: str) -> bool:
    """A variable, a type, or the end of a call."""
    return value[-1] in ")]}:" or not _ODD.search(value.removeprefix(MARK))


def _opens_line(text: str, at: int) -> bool:
    return bool(_LINE_OPENS.search(text, max(at - 80, 0), at))


def cookie_values(given: Text) -> Iterator[tuple[int, int]]:
    text = given.text
    if given.having(("cookie", "curl")):
        for header in _COOKIES.finditer(text):
            for cookie in _COOKIE.finditer(header[1]):
                yield header.start(1) + cookie.start(1), header.start(1) + cookie.end(1)
