"""Adding memdose's hooks to a project's Claude Code settings, and taking them out."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from memdose.integrations.claude_code.hook import DEADLINE
from memdose.integrations.claude_code.learning import PYTHON
from memdose_dosing.errors import InputError
from memdose_dosing.storage import write_atomically

FILE = Path(".claude/settings.local.json")
"""Not the shared settings.json: the command names this machine's Python."""

_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUseFailure", "SessionEnd")


def install(project: Path, library: Path | None) -> bool:
    """Whether anything changed. Without a `library`, the hooks find it as commands do."""
    named = ["--library", str(library)] if library else []
    command = shlex.join([*PYTHON, "memdose", "hook", *named])
    return _set(
        project / FILE, {"type": "command", "command": command, "timeout": int(DEADLINE) + 5}
    )


def uninstall(project: Path) -> bool:
    return _set(project / FILE, None)


def is_installed(project: Path) -> bool:
    path = project / FILE
    return path.is_file() and b"-m memdose hook" in path.read_bytes()


def _set(path: Path, handler: dict[str, Any] | None) -> bool:
    text, settings = _read(path)
    before = settings.get("hooks", {})
    hooks = dict(before)
    for event in _EVENTS:
        groups = before.get(event, [])
        ours = [found for group in groups for found in group.get("hooks", []) if _is_ours(found)]
        if [found["command"] for found in ours] == ([handler["command"]] if handler else []):
            continue
        kept = [_without_ours(group) for group in groups]
        hooks[event] = [group for group in kept if group is not None]
        hooks[event] += [{"hooks": [handler]}] if handler else []
        if not hooks[event]:
            del hooks[event]
    if hooks == before:
        return False
    settings["hooks"] = hooks
    if not hooks:
        del settings["hooks"]
    if settings or path.is_symlink():
        write_atomically(path, _like(text, settings))
    else:
        path.unlink()
    return True


def _is_ours(handler: Any) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    return isinstance(command, str) and " -P -m memdose hook " in f"{command} "


def _without_ours(group: dict[str, Any]) -> dict[str, Any] | None:
    others = [found for found in group.get("hooks", []) if not _is_ours(found)]
    if others == group.get("hooks", []):
        return group
    return group | {"hooks": others} if others else None


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    untouched = "It was left untouched: mend it, and run this again."
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        settings = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). {untouched}") from error
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(_are_groups(hooks.get(e, [])) for e in _EVENTS):
        shape = '{"hooks": {EVENT: [{"hooks": [...]}]}}'
        raise InputError(f"{path} does not have the shape {shape}. {untouched}")
    return text, settings


def _are_groups(groups: Any) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
    )


def _like(old: str, settings: dict[str, Any]) -> bytes:
    """With the indentation and the line ends that the file had."""
    indented = re.search(r"^[ \t]+", old, re.MULTILINE)
    text = json.dumps(settings, indent=indented[0] if indented else 2, ensure_ascii=False)
    text += "\n" if old.endswith("\n") or not old else ""
    return text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(errors="backslashreplace")
