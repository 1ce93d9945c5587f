"""What a call did, told in a line: changed a file, ran a command, or only looked."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from distill.calls.shell import shell_calls
from distill.run import Step

_PATH = ("file_path", "filePath", "path", "notebook_path", "target_file", "filename", "file")
_WRITES = re.compile(r"(?i)write|edit|patch|replace|create|insert|append|delete")
_PATCHED = re.compile(r"^\*\*\* (?:Update|Add|Delete) File: (.+)$", re.M)
_REDIRECTED = re.compile(r"(?<![\d&=<-])>>? ?((?!/dev/)[\w.~/-]*[a-zA-Z/][\w.-]*\.\w+)")
_LOOKS = re.compile(
    r"(?i)(?:^|_|\b|(?<=web))(?:read|get|list|search|find|glob|grep|view|show|fetch|look|open|think"
    r"|calculate|todo|plan|ls|status|diff|log|goto|scroll|output)(?-i:(?![a-z]))|.+(?:Output|Mode)$"
    r"|^Kill|^Task(?:Create|Update|List|Get)$"
)
_NOT_WORTH_TELLING = frozenset(
    """
    awk cat cd echo fd file head less mkdir nl printf pwd rg sed sleep sort stat tail test
    tree true uniq wc which xargs
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True, slots=True)
class Deed:
    step: Step
    words: str
    """The call, as a person would name it."""
    aim: str
    """The same for two tries at one thing."""
    program: str
    files: tuple[str, ...] = ()
    """Those that it changes."""
    looks: bool = False


def deed_of(step: Step, project: str) -> Deed:
    def short(text: str) -> str:
        return text.replace(f"{project.rstrip('/')}/", "") if len(project) > 1 else text

    arguments = step.arguments
    texts = [short(value) for value in arguments.values() if isinstance(value, str)]
    path = next((short(arguments[key]) for key in _PATH if isinstance(arguments.get(key), str)), "")
    command = short(_command(arguments))
    patched = tuple(name for text in (*texts, command) for name in _PATCHED.findall(text))
    if patched or (path and _WRITES.search(step.tool) and command != "view"):
        files = tuple(dict.fromkeys(patched)) or (path,)
        return Deed(step, f"{step.tool} {', '.join(files)}", " ".join(files), step.tool, files)
    if command and not path:
        return _command_deed(step, command)
    title = arguments.get("description")
    given = title if isinstance(title, str) else short(json.dumps(arguments, ensure_ascii=False))
    words = (
        f"{step.tool} {path}" if path else f"{step.tool}: {clip(given, 160)}".removesuffix(": {}")
    )
    looks = bool(_LOOKS.search(step.tool)) or command == "view" or bool(tasks_in(step))
    return Deed(step, words, f"{step.tool} {path or given}", step.tool, looks=looks)


def _command_deed(step: Step, command: str) -> Deed:
    first, _, rest = command.strip().partition("\n")
    calls = [call for call in shell_calls(command, 0, "", False) if call.tool != "cd"]
    files = tuple(_REDIRECTED.findall(re.sub(r"'[^']*'|\"[^\"]*\"", "", first)))
    if any(call.tool == "sed" and "-i" in call.arguments for call in calls):
        files += tuple(re.findall(r"\s([\w./-]+\.\w+)\s*(?:$|&&|;)", command)[:1])
    looks = bool(calls or command.startswith("cd ")) and all(
        (call.tool in _NOT_WORTH_TELLING and "-i" not in call.arguments) or _LOOKS.search(call.name)
        for call in calls
    )
    words = f"`{clip(' '.join(command.split()) if len(first) < 30 and rest else first, 120)}`"
    aim = " ".join(files) or re.sub(r"^cd \S+ && ", "", command.strip())
    return Deed(step, words, aim, calls[0].name if calls else step.tool, files, looks and not files)


def _command(arguments: Mapping[str, Any]) -> str:
    given = arguments.get("command") or arguments.get("cmd") or ""
    if isinstance(given, list):
        words = list(map(str, given))
        return words[2] if words[1:2] in (["-lc"], ["-c"]) and words[2:] else shlex.join(words)
    return given if isinstance(given, str) else ""


def tasks_in(step: Step) -> list[tuple[str, bool]]:
    """The items of a plan or a to-do list that the call sets, and whether each is finished."""
    if not re.search(r"(?i)todo|plan|task", step.tool):
        return []
    lists = (value for value in step.arguments.values() if isinstance(value, list))
    return [
        (str(words), str(item["status"]).lower() in ("completed", "done", "cancelled"))
        for items in lists
        for item in items
        if isinstance(item, dict) and "status" in item
        if (
            words := item.get("content")
            or item.get("step")
            or item.get("title")
            or item.get("description")
        )
    ]


def clip(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1].rstrip()}…"
