"""Whether a tool's result is an error, where nothing flags it. Mining and delivery both ask here.

Only the result's own frame counts: its start, its end, its status fields. A file or a search hit
that mentions an error is a normal result.
"""

import json
import re
from typing import Any

_EXIT_CODE = re.compile(
    r"<returncode>(-?\d{1,9})</returncode>|^\[?(?:Process exited with code|Exit code:?|exitcode:"
    r"|exit status|(?:The )?command (?:finished|completed|failed|exited) with (?:exit )?code:?"
    r"|<(?:shellId: \S+ )?(?:exited|completed) with exit code) (-?\d{1,9})\b",
    re.IGNORECASE | re.MULTILINE,
)
_AFTER_THE_CODE = re.compile(r"\n(?:Signal|Background PIDs|Process Group PGID): ")  # Gemini CLI
_WRAPPER = re.compile(
    r"(?:\s|```\w*|call id: \S+|(?:output|observation|result|execution result(?: of \[\w+\])?):"
    r"|</?(?:output|observation|tool_response|result)>)*",
    re.IGNORECASE,
)
_OPENING = re.compile(
    r"(?i:\[?(?:tool[ _]?|api |http |mcp |validation |runtime |input |internal server )?error\]?"
    r"(?:\s*[:!(]|\s*$| -| -?\d{3}| code\b| (?:in|while|when|during|from|occurred|at|on)\b"
    r"| (?!handling|logging|reporting|tracking|processing is)\w+ing\b)"
    r"|\[error\]|<(?:tool_use_)?error>|<exception>|fatal:|exception:|failed(?:[:.]| to )|failure:"
    r"|(?:code |tool |the tool )?execution (?:failed|timed out|error)|script failed\n"
    r"|an? (?:unexpected )?error (?:has )?occurred"
    r"|command timed out|permission denied|access denied|unknown (?:tool|function)\b"
    r"|invalid (?:arguments?|input|parameters?|tool|json)\b|\d+ validation errors? for"
    r"|apply_patch verification failed|your proposed edit has introduced new syntax error"
    r"|(?:http(?:/[\d.]+)? )?[45]\d\d:? (?:bad request|unauthorized|forbidden|not found"
    r"|client error|server error|internal server|too many|service unavailable|unprocessable))"
    r"|[\w.]*[a-zA-Z](?:Error|Exception)(?::|\(|$)|Traceback \(most recent call last\)"
)
_SHELL = re.compile(
    r"^[\w./-]+: (?:[^\n]{0,200}: )?(?:command not found|No such file or directory"
    r"|Permission denied|syntax error\b.*)\r?$",
    re.MULTILINE,
)
_RAISED = re.compile(r"[\w.]*(?:Error|Exception|Interrupt|Exit|DoesNotExist)\b")
_FAILED = ("error", "failed", "failure", "fail")
_FRAME = {"status", "code", "message", "detail", "details", "success", "ok", "type", "reason"}
_NOTHING: tuple[Any, ...] = (None, False, [], {}, "none", "None", "null")
_FAILURE_IN_BROKEN_JSON = re.compile(
    r"""\{(?:\s*["'](?:status|success|ok|code|type)["']:[^,{]*,)*\s*["']"""
    r"""(?:errors?["']:\s*(?:True|true|["'][^"']|\{[^}]|\[[^]])"""
    r"""|(?:success|ok)["']:\s*[Ff]alse|status["']:\s*["'](?:error|failed))"""
)


def looks_failed(text: str) -> bool:
    """Say whether the text of a tool's result reports that the call failed."""
    if (code := _exit_code(text)) is not None:
        return code != 0
    wrapper = _WRAPPER.match(text)
    body = text[wrapper.end() :] if wrapper else text
    if body.startswith(("{", "[")):
        try:
            return _json_failed(json.loads(body, strict=False))
        except (ValueError, RecursionError):  # Python's repr of a dict, or JSON that was cut short
            if body[0] == "{":
                return bool(_FAILURE_IN_BROKEN_JSON.match(body))
    if _OPENING.match(body[:300].lstrip("❌⚠️ ")):
        return True
    if len(body) < 2000 and _SHELL.search(body):
        return True
    return _ends_in_traceback(body)


def _exit_code(text: str) -> int | None:
    """The code that a harness wrote above or below a command's output."""
    edges = (text[:200] + text[-200:]).lower()
    if "exit" not in edges and "code" not in edges:
        return None
    head = text[:200].partition("Output:\n")[0]
    tail = _AFTER_THE_CODE.split(text[-200:], 1)[0].rstrip().rpartition("\n")[2]
    found = _EXIT_CODE.search(head) or _EXIT_CODE.match(tail)
    return int(found[1] or found[2]) if found else None


def _ends_in_traceback(text: str) -> bool:
    at = text.rfind("Traceback (most recent call last):")
    if at < 0 or (at and text[at - 1] != "\n"):
        return False
    after = [line for line in text[at:].splitlines()[1:] if line.strip("`") and line[0] != " "]
    return 0 < len(after) <= 5 and bool(_RAISED.match(after[0]))


def _json_failed(value: Any) -> bool:
    """Looks through the wrappers of MCP, Hermes and Cline's SDK."""
    if isinstance(value, str):
        return looks_failed(value)
    if isinstance(value, list):
        items = [item for item in value if isinstance(item, dict)]
        if items and items[0].get("type") == "text":
            return _json_failed(items[0].get("text"))
        return any("query" in item and item.get("success") is False for item in items)
    if not isinstance(value, dict):
        return False
    if _fields_failed(value):
        return True
    if value.get("type") == "text":
        return _json_failed(value.get("text"))
    hermes = "name" in value and value.keys() <= {"name", "content", "tool_call_id"}
    return (hermes or "isError" in value) and _json_failed(value.get("content"))


def _fields_failed(value: dict[str, Any]) -> bool:
    fields = {str(key).lower(): item for key, item in value.items()}
    for holder in (fields, fields.get("metadata")):
        if (
            type(code := _first(holder, "exit_code", "returncode", "exitcode", "return_code"))
            is int
        ):
            return code != 0
    if _first(fields, "is_error", "iserror") is True or _first(fields, "success", "ok") is False:
        return True
    if _first(fields, "success", "ok") is True:
        return False
    if "id" in fields and not _FRAME.issuperset(fields.keys() - {"id", "error", "jsonrpc"}):
        return False  # a record that was fetched, such as a job that failed
    if _first(fields, "error", "errors", "error_message", "exception", "failure") not in _NOTHING:
        return True
    status = _first(fields, "status", "status_code", "statuscode")
    if str(status).lower() in _FAILED or (type(status) is int and 400 <= status < 600):
        return True
    if len(fields) == 1 and isinstance(inner := next(iter(fields.values())), dict):
        return bool(_first(inner, "error") or _first(inner, "isError", "is_error") is True)
    inner = _first(fields, "output", "result") if len(fields) == 1 else None
    return isinstance(inner, str) and bool(_OPENING.match(inner[:300]))


def _first(fields: Any, *keys: str) -> Any:
    """The first of these fields that is there and not blank."""
    values = (fields.get(key) for key in keys) if isinstance(fields, dict) else ()
    return next((value for value in values if value is not None and value != ""), None)
