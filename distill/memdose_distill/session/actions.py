"""A run's tool calls as plain records: what was run, and what came back.

No record says what a call meant or which call mended which, since code cannot tell.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memdose_distill.grounding.injection import addresses_the_agent
from memdose_distill.records import Step
from memdose_distill.session import settings
from memdose_distill.tool_calls.effects import only_reads
from memdose_dosing.text import clip, clip_middle

_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "target_file", "filename", "file")
_TODO_TEXT_KEYS = ("content", "step", "title", "description")
_WRITING_TOOL = re.compile(r"(?i)write|edit|patch|replace|create|insert|append|delete")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Update|Add|Delete) File: (.+)$", re.M)


@dataclass(frozen=True, slots=True)
class Action:
    """A tool call, summarised."""

    step: Step
    label: str
    """The call in a few words."""
    files: tuple[str, ...] = ()
    """The files that it edits. What a shell command changes is not known."""
    is_look_up: bool = False

    @property
    def worked(self) -> bool:
        return self.step.answered and not self.step.error


@dataclass(frozen=True, slots=True)
class Todo:
    text: str
    finished: bool


def action_of(step: Step, project: str) -> Action:
    """Summarise a call. Paths inside the folder `project` are made relative."""

    def relative(text: str) -> str:
        return text.replace(f"{project.rstrip('/')}/", "") if len(project) > 1 else text

    texts = {key: relative(v) for key, v in step.arguments.items() if isinstance(v, str)}
    path = next((texts[key] for key in _PATH_KEYS if key in texts), "")
    command = relative(_command_in(step.arguments))
    patched = [file for text in (*texts.values(), command) for file in _PATCHED_FILE.findall(text)]
    if patched or (path and _WRITING_TOOL.search(step.tool) and command != "view"):
        files = tuple(dict.fromkeys(patched)) or (path,)
        return Action(step, f"{step.tool} {', '.join(files)}", files)
    if command and not path:
        return Action(step, f"`{_shorten(command)}`")
    given = texts.get("description") or relative(json.dumps(step.arguments, ensure_ascii=False))
    if path:
        label = f"{step.tool} {path}"
    else:
        label = f"{step.tool} {clip(given, settings.CALL_LENGTH)}".removesuffix(" {}")
    return Action(step, label, is_look_up=only_reads(step.tool) or command == "view")


def _command_in(arguments: Mapping[str, Any]) -> str:
    given = arguments.get("command") or arguments.get("cmd") or ""
    if isinstance(given, list):
        words = list(map(str, given))
        return words[2] if words[1:2] in (["-lc"], ["-c"]) and words[2:] else shlex.join(words)
    return given if isinstance(given, str) else ""


def _shorten(command: str) -> str:
    """Cut each command of a chain by itself, so that a long one does not hide the next."""
    parts = command.split(" && ")
    chain = " && ".join(clip(part, settings.CALL_LENGTH) for part in parts)
    return clip_middle(chain, 3 * settings.CALL_LENGTH)


def describe(action: Action) -> str:
    """Give a call and its result on one line. A long result keeps its start and its end."""
    step = action.step
    if step.rejected:
        return f"{action.label}: the user refused it"
    if not step.answered:
        return f"{action.label}: the log does not say how it ended"
    if step.error:
        return f"{action.label} failed: {_quote(step.text, settings.ERROR_LENGTH)}"
    if action.files or action.is_look_up or _todos_set_by(step):
        return action.label
    return f"{action.label} gave: {_quote(step.text, settings.RESULT_LENGTH)}"


def _quote(result: str, length: int) -> str:
    text = clip_middle(result, length)
    if addresses_the_agent(text):
        return "text that gives the agent orders, which is not repeated here"
    return f'"{text}"' if text else "no output"


def edited_files(actions: Sequence[Action]) -> list[str]:
    """List the files that edits were made to, the latest first, several to a line."""
    files = list(dict.fromkeys(f for a in reversed(actions) if a.worked for f in a.files))
    starts = range(0, len(files), settings.FILES_PER_LINE)
    return [", ".join(files[start : start + settings.FILES_PER_LINE]) for start in starts]


def latest_todos(steps: Sequence[Step]) -> list[Todo]:
    """Return the agent's to-do list, whether it was set whole or one task at a time."""
    whole: list[Todo] = []
    by_id: dict[str, Todo] = {}
    for step in steps:
        if step.kind != "call" or step.error:
            continue
        whole = _todos_set_by(step) or whole
        if step.tool == "TaskCreate":
            number = re.search(r"#(\d+)", step.text)
            id = number[1] if number else str(len(by_id) + 1)
            by_id[id] = Todo(str(step.arguments.get("subject", "")), finished=False)
        elif step.tool == "TaskUpdate" and (id := str(step.arguments.get("taskId"))) in by_id:
            status = step.arguments.get("status")
            if status == "deleted":
                del by_id[id]
            elif status:
                by_id[id] = Todo(by_id[id].text, finished=status == "completed")
    return [*whole, *by_id.values()]


def _todos_set_by(step: Step) -> list[Todo]:
    if not re.search(r"(?i)todo|plan|task", step.tool):
        return []
    lists = (value for value in step.arguments.values() if isinstance(value, list))
    items = (item for items in lists for item in items if isinstance(item, dict))
    return [
        Todo(str(text), str(item["status"]).lower() in ("completed", "done", "cancelled"))
        for item in items
        if "status" in item and (text := next(filter(None, map(item.get, _TODO_TEXT_KEYS)), ""))
    ]
