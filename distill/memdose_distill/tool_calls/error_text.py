"""An error's text: its separate messages, and their templates without one task's values."""

import ast
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

GAP = "…"

_LONGEST = 6000
"""Characters. The middle of a longer output is not read: errors stand at its start or end."""
_MAX_MESSAGES = 20
_MAX_MESSAGE_LENGTH = 600
_MAX_TEMPLATE_LENGTH = 400

_TAGS = re.compile(r"<returncode>.*?</returncode>|</?(?:\w*_?error|output|stderr)>|\x1b\[[\d;]*m")
_FRAMES = re.compile(r'^ *File "[^\n]*", line \d+.*\n(?:[ \t]+.*\n)*', re.M)
_CHATTER = re.compile(
    r"^(?:[Uu]sage:.*(?:\n[ \t]+.*)*|Try .*--help.*|(?:npm )?(?i:warn(?:ing)?)\b.*"
    r"|\s*For further information.*|(?i:\[?(?:exit|return) ?(?:code|status)\W+\d+\]?)"
    r"|.*Traceback.*:|Failed validating(?s:.*))$",
    re.M,
)
_LEAD = re.compile(
    r"^(?:(?:[\w. -]{1,40}: )?(?:error|fatal)\b ?[:-]|[\w.]*(?:Error|Exception):|Execution failed\."
    r"|Validation (?:error|failed)[.:]|Reason:|.* due to the following issues?:|\s)+",
    re.I,
)
_STATUS = re.compile(r"(?i)(?:code|status|http)\D{0,8}([45]\d\d)\b|^([45]\d\d)\b")
_PLACE = r"[\w$/.\[\]-]+(?: -> [\w-]+)*"
_INDENTED = re.compile(rf"^({_PLACE})(?:\n +(.+)|\Z)", re.M)
_PLACED = re.compile(rf"(?:[-*] )?(?:argument (?:-\w/)?)?({_PLACE}): +(.+)", re.S)
_BREAK = re.compile(
    r"\n|; (?!(?i:permitted|allowed|expected|valid|must|use|got|try|call|run|please|choose|it)\b)"
    rf"|, (?=(?!permitted|allowed|expected|got)(?:{_PLACE}): )"
)
_TEXT_KEYS = ("msg", "message", "detail", "details", "error", "errors", "reason", "issues", "hint")
_PLACE_KEYS = ("loc", "field", "param", "parameter", "path", "instancePath", "property")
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


@dataclass(frozen=True, slots=True)
class Message:
    """One complaint in an error."""

    text: str
    place: str = ""
    """What a validator put before it, usually an argument: `items[].size`."""
    status: str = ""
    """The HTTP status or error code that came with it."""


def messages_of(error: str) -> list[Message]:
    """Split an error into its messages, without tracebacks, JSON wrapping and usage lines."""
    if len(error) > _LONGEST:
        error = f"{error[: _LONGEST // 2]}\n{error[-_LONGEST // 2 :]}"
    text = _FRAMES.split(_TAGS.sub("", error))[-1]
    text = re.sub(r"(?i)^\s*error \[?([A-Z]*[_-]?\d+)\]?:", r"\1:", text)
    text = _LEAD.sub("", _CHATTER.sub("", text)).strip()
    head, body = _embedded(text)
    found = _STATUS.search(head)
    status = (found[1] or found[2]) if found else ""
    messages = list(_from_json(body, "", status)) or list(_from_text(text, "", status))
    return messages[:_MAX_MESSAGES]


def error_template(text: str) -> str:
    """Return what errors of one kind share, whichever ids, names and amounts they mention."""
    parts = (
        f"{message.place}: {mask(message.text)}" if message.place else mask(message.text)
        for message in messages_of(text)
    )
    return "; ".join(dict.fromkeys(parts))[:_MAX_TEMPLATE_LENGTH]


def mask(message: str, values: Collection[str] = (), keep: Collection[str] = ()) -> str:
    """Leave gaps for `values` and all that looks like one, but not for error codes or `keep`."""
    for value in sorted(values, key=lambda value: (-len(value), value)):
        if value in message and value not in keep:
            message = re.sub(whole(value), GAP, message)

    def replace(found: re.Match[str]) -> str:
        return found[0] if found["code"] or (found["quoted"] or found[0]) in keep else GAP

    return _GAPS.sub(GAP, _VALUE.sub(replace, " ".join(message.split())))


def whole(text: str) -> str:
    """Return a pattern for `text` where it is not a part of a longer word."""
    return rf"(?<![\w-]){re.escape(text)}(?![\w-])"


def _embedded(text: str) -> tuple[str, Any]:
    """The text before a closing JSON or Python literal, and that literal."""
    start = re.search(r"\[?\s{0,8}\{\s*['\"]", text)
    if start and text.endswith(("}", "]")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return text[: start.start()], parse(text[start.start() :].strip())
            except (ValueError, SyntaxError, TypeError, RecursionError):
                continue
    return text, None


def _from_json(body: Any, place: str, status: str) -> Iterator[Message]:
    if isinstance(body, str):
        yield from _from_text(_LEAD.sub("", body), place, status)
    elif isinstance(body, list):
        for item in body:
            yield from _from_json(item, place, status)
    elif isinstance(body, dict):
        where = next((body[key] for key in _PLACE_KEYS if body.get(key)), place)
        place = _path(".".join(map(str, where)) if isinstance(where, list | tuple) else str(where))
        code = body.get("code") or body.get("error_code") or body.get("status")
        status = str(code) if re.fullmatch(r"[A-Z\d_-]{3,40}", str(code)) else status
        keys = [key for key in _TEXT_KEYS if body.get(key) and body[key] is not True]
        for key in keys:
            value = body[key]
            if isinstance(value, dict) and not any(inner in value for inner in _TEXT_KEYS):
                for name, complaint in value.items():
                    yield from _from_json(complaint, _path(str(name)), status)
            else:
                yield from _from_json(value, place, status)
        # Under keys of its own, a tool's complaint is the value that reads as words.
        others = [
            v for v in body.values() if isinstance(v, dict) or (isinstance(v, str) and " " in v)
        ]
        if not keys and others:
            yield from _from_json(others, place, status)
        elif not keys and code:
            yield Message(str(code), place, status)


def _from_text(text: str, place: str, status: str) -> Iterator[Message]:
    if re.search(r"\d+ validation errors? for", text) and (pairs := _INDENTED.findall(text)):
        for where, complaint in pairs:
            yield Message(re.sub(r" [\[(]type=.*", "", complaint), _path(where), status)
        return
    for part in _BREAK.split(text):
        part = _LEAD.sub("", part).strip()[:_MAX_MESSAGE_LENGTH]
        placed = None if place else _PLACED.fullmatch(part)
        if placed and re.fullmatch(r"[A-Z][A-Z\d_-]+|\d{3}", placed[1]):
            yield Message(placed[2], "", placed[1])
        elif placed:
            yield Message(placed[2], _path(placed[1]), status)
        elif part:
            yield Message(part, place, status)


def _path(place: str) -> str:
    """One spelling for `body -> items -> 0 -> size`, `/items/0/size` and `$.items[0].size`."""
    parts = [part for part in re.split(r" -> |[./\[\]$]", place) if part]
    if len(parts) > 1 and parts[0] in ("body", "query", "path", "data", "instance"):
        parts = parts[1:]
    return "".join("[]" if part.isdigit() else f".{part}" for part in parts).lstrip(".")
