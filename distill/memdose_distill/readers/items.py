"""Codex's items, each a call with its result. Its rollouts, streams and cloud threads hold them."""

import re
import shlex
from typing import Any

from memdose_distill.readers.fields import Json, dig, first, keyword, label
from memdose_distill.readers.shapes import snake, text_of, type_of
from memdose_distill.readers.transcript import Event

_IN_A_SHELL = re.compile(r"\S*sh -l?c ")


def call_in(given: Json) -> Event | None:
    """The call that a completed item reports. Its names come in snake or in camel case."""
    item = {snake(key): value for key, value in given.items()}
    kind, status = snake(type_of(item)), keyword(item.get("status"))
    output = first(item, "aggregated_output", "stderr", "stdout")
    arguments: Any
    if kind == "command_execution":
        tool, arguments = "exec_command", {"cmd": _command(item.get("command"))}
    elif kind == "file_change":
        tool, arguments = "apply_patch", {"changes": item.get("changes")}
    elif kind in ("mcp_tool_call", "collab_tool_call"):
        tool, arguments = label(item.get("tool")), first(item, "arguments", "prompt")
        output = dig(item, "error", "message") or dig(item, "result", "content")
    elif kind == "web_search":
        tool, arguments = kind, {"query": item.get("query")}
    else:
        return None
    failed = status == "failed" or bool(item.get("exit_code") or dig(item, "result", "isError"))
    error = failed or (False if "exit_code" in item else None)
    ran = Event("call", text_of(output), tool, arguments, label(item.get("id")), error, True)
    ran.rejected = status == "declined"
    return ran


def _command(given: Any) -> str:
    """The command line, without the shell that Codex starts for it."""
    if isinstance(given, str) and _IN_A_SHELL.match(given):
        try:
            given = shlex.split(given)
        except ValueError:
            return str(given)
    if not isinstance(given, list):
        return text_of(given)
    words = [str(word) for word in given]
    return words[2] if len(words) == 3 and _IN_A_SHELL.match(" ".join(words)) else shlex.join(words)
