"""The programs in a shell command line, with their options."""

import re
from collections.abc import Iterator
from typing import Any

from memdose_distill.tool_calls.effects import only_reads
from memdose_distill.tool_calls.error_text import messages_of
from memdose_distill.tool_calls.records import POSITIONAL, Computed, Status, ToolCall

_HEREDOC = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n.*?(?:\n\s*\2\b|\Z)", re.S)
# shlex cannot tell a quoted `;` from an operator, and is ten times slower.
_TOKEN = re.compile(
    r"""(?P<skip>\#[^\n]*|(?:\d?>>?|&>|<)&?[ \t]*[^\s;&|()]*)|(?P<operator>&&|\|\||[;|&\n()])"""
    r"""|(?P<word>(?:\$\([^)]*\)|"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|()<>])+)""",
    re.S,
)
_QUOTED = re.compile(r""""((?:\\.|[^"\\])*)"|'([^']*)'""", re.S)
_LEADING = re.compile(r"sudo|env|time|nice|nohup|exec|if|then|else|elif|do|while|until|[!{]")
_SYNTAX = re.compile(r"for|done|fi|case|esac|function")
_OPTION = re.compile(r"--?[A-Za-z]")
VERBS = re.compile(
    "add|apply|build|cancel|close|create|delete|describe|diff|edit|get|init|install|list|lock|login"
    "|logout|merge|new|open|pull|push|remove|run|send|set|show|start|status|stop|unlock|update|view"
)
EVERYDAY = re.compile(
    "awk|bash|cat|cd|chmod|cp|cut|diff|echo|export|fd|find|grep|head|less|ln|ls|mkdir|mv|nl|node"
    r"|printf|pwd|pytest|python[\d.]*|rg|rm|sed|sh|sleep|sort|source|tail|tee|test|touch|tr|tree"
    "|true|uniq|wc|which|xargs"
)
"""Programs that take no subcommand, and whose operands are the task's own files and words."""


def shell_calls(command: str, step: int, output: str, error: bool) -> list[ToolCall]:
    """Split a command line into calls, and work out from its output which of them failed."""
    commands = [
        (*parsed, joint, tuple(words))
        for words, joint in _commands(command)
        if (parsed := _parse(list(words)))
    ]
    culprit = _culprit([program for program, *_ in commands], output) if error else None
    calls = []
    for index, (program, name, arguments, joint, words) in enumerate(commands):
        # The exit code speaks only for a command that would have stopped the line by failing.
        status: Status = "worked" if joint in ("&&", "") else "unsure"
        if error and culprit is None:
            status = "unsure"
        elif culprit is not None and index >= culprit:
            status = "failed" if index == culprit else "skipped"
        if status == "failed" and only_reads(name) and not messages_of(output):
            status = "unsure"  # a search that finds nothing exits with 1, and says nothing
        calls.append(ToolCall(program, name, arguments, step, status, output, "shell", words))
    return calls


def _commands(line: str) -> Iterator[tuple[list[str], str]]:
    """Each simple command's words, with the operator after it."""
    line = _HEREDOC.sub(r"\3", line).replace("\\\n", " ").strip().rstrip(";")
    words: list[str] = []
    for token in _TOKEN.finditer(line):
        if token["word"]:
            words.append(_QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", token["word"]))
        elif token["operator"]:
            yield words, token["operator"]
            words = []
    yield words, ""


def _parse(words: list[str]) -> tuple[str, str, dict[str, Any]] | None:
    arguments: dict[str, Any] = {}
    while words and (_LEADING.fullmatch(words[0]) or re.match(r"\w+=", words[0])):
        variable, equals, value = words.pop(0).partition("=")
        if equals:
            arguments[variable] = _value(value)
    if words[:1] == ["timeout"]:
        words = words[2:]
    program = words.pop(0).rpartition("/")[2] if words else ""
    if not re.fullmatch(r"[A-Za-z_][\w.+-]*", program) or _SYNTAX.fullmatch(program):
        return None
    name = [program]
    if words and not EVERYDAY.fullmatch(program) and re.fullmatch("[a-z][a-z_-]*", words[0]):
        name.append(words.pop(0))
        script = name[1] == "run" and words and re.fullmatch("[a-z][a-z:_-]*", words[0])
        if words and (script or VERBS.fullmatch(words[0])):
            name.append(words.pop(0))
    position = 0
    while words:
        word = words.pop(0)
        option, equals, value = word.partition("=")
        if not _OPTION.match(word):
            position += 1
            arguments[f"{POSITIONAL}{position}"] = _value(word)
        elif equals:
            arguments[option] = _value(value)
        else:
            takes_value = words and not _OPTION.match(words[0])
            arguments[option] = _value(words.pop(0)) if takes_value else True
    return program, " ".join(name), arguments


def _value(word: str) -> str | Computed:
    return Computed() if re.search(r"\$[({A-Za-z_]|`", word) else word


def _culprit(programs: list[str], output: str) -> int | None:
    for index, program in enumerate(programs):
        name = re.escape(program)
        if programs.count(program) == 1 and re.search(rf"(?m)(?:^|: ){name}(?: \w+)?: ", output):
            return index
    suspects = [i for i, program in enumerate(programs) if not EVERYDAY.fullmatch(program)]
    suspects = suspects or [i for i, program in enumerate(programs) if program != "cd"]
    return suspects[0] if len(suspects) == 1 else None
