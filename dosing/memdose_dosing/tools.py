"""The tools that an agent has or has called, against those that a guideline is about."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Guideline
from memdose_dosing.members import member

_SHELL = re.compile(r"(?:^|_)(?:bash|sh|shell|terminal|(?:run|exec|execute)_command)(?:_|$)", re.I)
_INTERPRETER = re.compile(r"python|interpreter|(?:run|exec|execute)_code$", re.I)
_PROGRAM = re.compile(r"[a-z][a-z0-9.+-]*")


def tool_names(tools: Iterable[Any] | None) -> frozenset[str] | None:
    """From names, any provider's schemas, a framework's tool objects, or plain functions."""
    if tools is None:
        return None
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise InputError('Give `tools` as a list of names or of schemas, as in ["book", "cancel"].')
    return frozenset(name for tool in tools for name in _names(tool))


def _names(tool: Any) -> list[str]:
    if isinstance(tool, str):
        return [tool]
    if group := member(tool, "tools") or member(tool, "function_declarations"):
        return [name for each in group for name in _names(each)]
    kind = member(tool, "type") if isinstance(tool, Mapping) else None
    holders = (tool, member(tool, kind or "function"), member(tool, "toolSpec"))
    # A provider's own tool, such as its web search, has only a type.
    names = (*(member(holder, "name") for holder in holders), member(tool, "__name__"), kind)
    if name := next((name for name in names if isinstance(name, str)), ""):
        return [name]
    raise InputError(f"One of `tools` has no name: {tool!r:.80}. Give names or schemas.")


def same_tool(a: str, b: str) -> bool:
    """Whether one name is the other, or the other in a module or behind an MCP server's name."""
    short, long = sorted((a, b), key=len)
    return long == short or long.endswith((f".{short}", f"__{short}"))


def subjects(guideline: Guideline) -> tuple[str, ...]:
    """Its tools, without the look-up that advice about arguments points to."""
    tools = guideline.tools
    return tools[:-1] if guideline.about_arguments and len(tools) > 1 else tools


def usable_with(guideline: Guideline, tools: Collection[str] | None) -> bool:
    """A procedure needs each of its steps; other advice, one of the tools that it is about."""
    if tools is None or not guideline.tools:
        return True
    needed = all if guideline.is_procedure else any
    about = subjects(guideline)
    found = (_has(tools, name) for name in about)
    look_ups = filter(None, guideline.tools[len(about) :])
    return needed(found) and all(_has(tools, name) for name in look_ups)


def _has(tools: Collection[str], name: str) -> bool:
    """Programs are reached through a shell, and functions through an interpreter."""
    return any(
        same_tool(name, tool)
        or _INTERPRETER.search(tool)
        or (_SHELL.search(tool) and _PROGRAM.fullmatch(name))
        for tool in tools
    )


def was_called(name: str, tool: str, arguments: str) -> bool:
    """Whether a call to `tool` used `name`: as that tool, or in its code or command line."""
    if tool and same_tool(name, tool):
        return True
    if tool and not (_SHELL.search(tool) or _INTERPRETER.search(tool)):
        return False
    return bool(re.search(rf"(?<![\w-]){re.escape(name.rpartition('.')[2])}(?![\w-])", arguments))
