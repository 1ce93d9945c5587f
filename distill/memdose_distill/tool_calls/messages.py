"""The separate complaints in an error's text, without tracebacks, JSON and usage lines."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_LONGEST = 6000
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


@dataclass(frozen=True, slots=True)
class Message:
    text: str
    place: str = ""
    """What a validator put before it, usually an argument: `items[].size`."""
    status: str = ""
    """The HTTP status or error code that came with it."""


def messages_of(error: str) -> list[Message]:
    if len(error) > _LONGEST:
        error = f"{error[: _LONGEST // 2]}\n{error[-_LONGEST // 2 :]}"
    text = _FRAMES.split(_TAGS.sub("", error))[-1]
    text = re.sub(r"(?i)^\s*error \[?([A-Z]*[_-]?\d+)\]?:", r"\1:", text)
    text = _LEAD.sub("", _CHATTER.sub("", text)).strip()
    head, body = _embedded(text)
    found = _STATUS.search(head)
    status = (found[1] or found[2]) if found else ""
    return list(_from_json(body, "", status))[:20] or list(_from_text(text, "", status))[:20]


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
        part = _LEAD.sub("", part).strip()[:600]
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
