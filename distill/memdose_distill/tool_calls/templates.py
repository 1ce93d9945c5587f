"""An error's template: its message without the wrapping and without one task's values."""

import re
from collections.abc import Collection
from http import HTTPStatus

from memdose_distill.tool_calls.messages import messages_of

GAP = "…"

_PHRASES = "|".join(re.escape(status.phrase) for status in HTTPStatus if status >= 400)
_VALUE = re.compile(
    r"""(?P<code>(?i:\b(?:code|status|http|errno|error)(?: is)?[ :=]{1,2})[A-Z]{0,4}-?\d{1,5}\b"""
    r"""|^\[?(?:[A-Z]{1,5}[-_]?)?\d{3,5}\b\]?(?=:| [A-Z])|\b\d\d?-(?:hour|digit|letter)\b"""
    rf"""|\b(?:{_PHRASES})\b"""
    r"""|\bE(?:RR)?[-_]?\d{1,5}\b)"""
    r"""|(?<!\w)(?P<quote>['"`])(?P<quoted>[^\n]{0,200}?)(?P=quote)(?!\w)"""
    r"""|\b\w+://\S+|(?<![\w.+-])[\w.+-]+@[\w.-]*\w|(?<![\w/])[~.]{0,2}/[\w.~/-]*[\w/]"""
    r"""|(?<![\w./-])[\w./-]+\.[a-z]{2,4}\b(?![\w.(])"""
    r"""|(?<![\w#$+-])[#$+]?[\w-]*\d(?:[\w:/-]|[.,](?=\d))*(?<![:/-])"""
    r"""|(?<=[a-z] )(?!True|False|None)(?P<name>[A-Z][a-z]+(?: [A-Z][a-z]+)*)\b"""
)
_GAPS = re.compile(f"{GAP}(?:[ ,]*{GAP})+")


def error_template(text: str) -> str:
    """The same for two errors of one kind, whichever ids, names and amounts they mention."""
    parts = (
        f"{message.place}: {mask(message.text)}" if message.place else mask(message.text)
        for message in messages_of(text)
    )
    return "; ".join(dict.fromkeys(parts))[:400]


def mask(message: str, values: Collection[str] = (), keep: Collection[str] = ()) -> str:
    """Leave gaps for `values` and all that looks like one, but not for error codes or `keep`."""
    for value in sorted(values, key=lambda value: (-len(value), value)):
        if value in message and value not in keep:
            message = re.sub(whole(value), GAP, message)

    def replace(found: re.Match[str]) -> str:
        return found[0] if found["code"] or (found["quoted"] or found[0]) in keep else GAP

    return _GAPS.sub(GAP, _VALUE.sub(replace, " ".join(message.split())))


def whole(text: str) -> str:
    """A pattern for `text` where it is not a part of a longer word."""
    return rf"(?<![\w-]){re.escape(text)}(?![\w-])"
