"""What a run's tool calls show: what was done, what failed, and what is unfinished."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memdose_distill.grounding.injection import addresses_the_agent
from memdose_distill.records import Step
from memdose_distill.session import settings
from memdose_distill.tool_calls.error_text import messages_of
from memdose_distill.tool_calls.shell import shell_calls
from memdose_dosing.text import clip

_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "target_file", "filename", "file")
_TODO_TEXT_KEYS = ("content", "step", "title", "description")
_WRITING_TOOL = re.compile(r"(?i)write|edit|patch|replace|create|insert|append|delete")
_READING_TOOL = re.compile(
    r"(?i)(?:^|_|\b|(?<=web))(?:read|get|list|search|find|glob|grep|view|show|fetch|look|open|think"
    r"|calculate|todo|plan|ls|status|diff|log|goto|scroll|output)(?-i:(?![a-z]))|.+(?:Output|Mode)$"
    r"|^Kill|^Task(?:Create|Update|List|Get)$"
)
_ROUTINE_PROGRAMS = frozenset(
    """
    awk cat cd echo fd file head less mkdir nl printf pwd rg sed sleep sort stat tail test
    tree true uniq wc which xargs
    """.split()  # noqa: SIM905
)
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Update|Add|Delete) File: (.+)$", re.M)
_REDIRECTED_FILE = re.compile(r"(?<![\d&=<-])>>? ?((?!/dev/)[\w.~/-]*[a-zA-Z/][\w.-]*\.\w+)")
_LAST_OPERAND = re.compile(r"\s([\w./-]+\.\w+)\s*(?:$|&&|;)")
_ERROR_WORD = re.compile(r"(?i)error|fail|cannot|can't|not found|no such|denied|invalid|missing")
_CHECK_COMMAND = re.compile(
    r"(?:\S+ ){0,3}?(?:\S*/)?(?:(?:py|unit)?tests?|build|lint|check|tsc|mypy|make)\b"
)
_TEST_SUMMARY = re.compile(r"(?im)^.*\b\d+ (?:passed|failed|passing|failing)\b.*$")


@dataclass(frozen=True, slots=True)
class Action:
    """A tool call, summarised."""

    step: Step
    label: str
    """The call in a few words."""
    target: str
    """Equal for two attempts at the same thing."""
    program: str
    files: tuple[str, ...] = ()
    """The files that it changes."""
    read_only: bool = False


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
        return Action(step, f"{step.tool} {', '.join(files)}", " ".join(files), step.tool, files)
    if command and not path:
        return _shell_action(step, command)
    given = texts.get("description") or relative(json.dumps(step.arguments, ensure_ascii=False))
    if path:
        label = f"{step.tool} {path}"
    else:
        label = f"{step.tool}: {clip(given, settings.CALL_LENGTH)}".removesuffix(": {}")
    read_only = bool(_READING_TOOL.search(step.tool) or command == "view" or _todos_set_by(step))
    return Action(step, label, f"{step.tool} {path or given}", step.tool, read_only=read_only)


def _command_in(arguments: Mapping[str, Any]) -> str:
    given = arguments.get("command") or arguments.get("cmd") or ""
    if isinstance(given, list):
        words = list(map(str, given))
        return words[2] if words[1:2] in (["-lc"], ["-c"]) and words[2:] else shlex.join(words)
    return given if isinstance(given, str) else ""


def _shell_action(step: Step, command: str) -> Action:
    first_line = command.strip().partition("\n")[0]
    calls = [call for call in shell_calls(command, 0, "", False) if call.tool != "cd"]
    files = _REDIRECTED_FILE.findall(re.sub(r"'[^']*'|\"[^\"]*\"", "", first_line))
    if any(call.tool == "sed" and "-i" in call.arguments for call in calls):
        files += _LAST_OPERAND.findall(command)[:1]
    only_reads = bool(calls or command.startswith("cd ")) and all(
        (call.tool in _ROUTINE_PROGRAMS and "-i" not in call.arguments)
        or _READING_TOOL.search(call.name)
        for call in calls
    )
    return Action(
        step,
        label=f"`{clip(command, settings.CALL_LENGTH)}`",
        target=" ".join(files) or re.sub(r"^cd \S+ && ", "", command.strip()),
        program=calls[0].name if calls else step.tool,
        files=tuple(files),
        read_only=only_reads and not files,
    )


def describe_done(actions: Sequence[Action]) -> list[str]:
    """List the changed files, then the other calls that had an effect. The latest come first."""
    worked = [a for a in reversed(actions) if not a.step.error and not a.read_only]
    files = list(dict.fromkeys(file for action in worked for file in action.files))
    changed = [
        f"Changed {', '.join(files[start : start + settings.FILES_PER_LINE])}"
        for start in range(0, len(files), settings.FILES_PER_LINE)
    ]
    last = _last_attempts(actions)
    ran: dict[str, str] = {}
    for action in worked:
        if not action.files and last[action.target] is action:
            line = f"{'Ran' if action.label.startswith('`') else 'Called'} {action.label}"
            if summaries := _TEST_SUMMARY.findall(action.step.text):
                line += f": {clip(summaries[-1].strip('= '), settings.CALL_LENGTH)}"
            # One command, run with other options or other input, is listed once.
            ran.setdefault(action.target.rpartition(" | ")[2].partition(" --")[0], line)
    return [*changed, *ran.values()]


def describe_failures(actions: Sequence[Action]) -> list[str]:
    """List the calls whose last attempt failed: refusals, then errors, then failed reads."""
    last = _last_attempts(actions)
    attempts = Counter(action.target for action in actions if action.step.error)
    refusals: list[str] = []
    errors: list[str] = []
    failed_reads: list[str] = []
    for index, action in reversed(list(enumerate(actions))):
        step = action.step
        if step.rejected and last[action.target].step.error:
            reason = f': "{clip(step.text, settings.ERROR_LENGTH)}"' if step.text else ""
            refusals.append(f"The user refused {action.label}{reason}")
        elif step.error and last[action.target] is action:
            count = attempts[action.target]
            line = f"{action.label}{f' ({count} times)' if count > 1 else ''}: {_quote_error(step)}"
            following = actions[index + 1 : index + 1 + settings.RETRY_WINDOW]
            (failed_reads if action.read_only else errors).append(line + _retry(action, following))
    return list(dict.fromkeys([*refusals, *errors, *failed_reads]))


def describe_fixed(actions: Sequence[Action]) -> list[str]:
    """List the errors of calls whose last attempt worked, the latest first."""
    last = _last_attempts(actions)
    by_error = {
        _quote_error(action.step): action.label
        for action in reversed(actions)
        if action.step.error and not action.read_only and not last[action.target].step.error
    }
    return [f"{label} worked in the end, after: {error}" for error, label in by_error.items()]


def describe_unfinished(actions: Sequence[Action]) -> list[str]:
    """List the edits that never worked, and failed checks that were not rerun after an edit."""
    edits = {file: at for at, a in enumerate(actions) for file in a.files if not a.step.error}
    last_edit = max(edits.values(), default=0)
    worked_since = {action.program for action in actions[last_edit:] if not action.step.error}
    last = _last_attempts(actions)
    lines = []
    for index, action in reversed(list(enumerate(actions))):
        failed = action.step.error and not action.step.rejected and not action.read_only
        if not failed or last[action.target] is not action:
            continue
        is_check = not action.files and _CHECK_COMMAND.match(action.target)
        if action.files and edits.keys().isdisjoint(action.files):
            lines.append(f"{', '.join(action.files)} was never changed: every try failed.")
        elif is_check and index < last_edit and action.program not in worked_since:
            lines.append(f"{action.label} failed, and has not been run since files changed.")
    return lines


def _last_attempts(actions: Sequence[Action]) -> dict[str, Action]:
    return {action.target: action for action in actions}


def _retry(failure: Action, following: Sequence[Action]) -> str:
    if not (failure.read_only or failure.files or "\n" in failure.target):
        for action in following:
            if action.program == failure.program and not (action.read_only or action.step.error):
                return f" Then {action.label} worked."
    return ""


def _quote_error(step: Step) -> str:
    parts = [f"{m.place}: {m.text}" if m.place else m.text for m in messages_of(step.text)]
    errors = [part for part in parts if _ERROR_WORD.search(part)] if len(parts) > 2 else parts
    text = clip(" ".join((errors or parts)[:2]), settings.ERROR_LENGTH)
    if addresses_the_agent(text):
        return "an error that gives the agent orders, which is not repeated here."
    return f'"{text}"' if text else "an error with no message."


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
