"""Adding memdose's hooks and its skill to a project, and taking them out again."""

import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from memdose.home import find_project, nearby
from memdose.integrations.coding_agents.agents import AGENTS, Agent
from memdose.integrations.coding_agents.hook import DEADLINE
from memdose.integrations.coding_agents.learning import PYTHON
from memdose.integrations.coding_agents.state import private_folder
from memdose_dosing.errors import InputError
from memdose_dosing.repository import NAME_FILE, Checkout, find_checkout
from memdose_dosing.scope import name_parts
from memdose_dosing.storage import digest, write_atomically

_TIMEOUT = int(DEADLINE) + 5
"""Seconds that the agent allows a hook: enough for it to give up by itself and log the fault."""
_OUR_COMMAND = " -P -m memdose hook "
_OUR_SKILL = "<!-- Written by `memdose install`, which will overwrite it. -->"
_ORIGIN = re.compile(r'^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(\S+)', re.M)


@dataclass(frozen=True, slots=True)
class Installed:
    """What `install` did."""

    changed: bool
    user_steps: list[str]
    """What is left for the user to do."""


def install(agent: Agent, project: Path, library: Path, *, name_library: bool) -> Installed:
    """Add the hooks and the skill to a project and each of its worktrees, and keep them from git.

    Args:
        agent: The coding agent.
        project: The project's folder.
        library: Its library.
        name_library: Put the library's path in the commands. Otherwise they find it by
            themselves, and go on working when the project is moved.
    """
    flags = ["--library", str(library)] if name_library else []
    entries = {name: agent.entry(_command(agent, name, flags), _TIMEOUT) for name in agent.events}
    changed, steps = False, list(agent.user_steps)
    folders = _checkouts(project)
    for folder in folders:  # refuse a broken file before changing any
        _read_settings(agent, folder / agent.settings_file)
    for folder in folders:
        changed |= _set_hooks(agent, folder / agent.settings_file, entries)
        skill = folder / _skill_file(agent)
        if skill.exists() and not _is_our_skill(skill):
            steps.append(f"{nearby(skill)} is not memdose's. Move it away to get the skill.")
        elif not skill.exists() or skill.read_bytes() != _skill(flags):
            write_atomically(skill, _skill(flags))
            changed = True
    if checkout := find_checkout(project):
        _set_ignored(agent, project, checkout, ignored=True)
        _name_project(checkout, library)
        if _is_tracked(project / agent.settings_file):
            steps.append(
                f"git tracks {agent.settings_file}. Do not commit memdose's lines in it: they "
                "name this machine's Python."
            )
    return Installed(changed, steps)


def uninstall(agent: Agent, project: Path) -> bool:
    """Take out what `install` added, apart from the library. Return whether there was any."""
    changed = False
    for folder in _checkouts(project):
        if _is_our_skill(skill := folder / _skill_file(agent)):
            _remove(skill, folder)
            changed = True
        path = folder / agent.settings_file
        if _set_hooks(agent, path, {}):
            changed = True
            if _read_settings(agent, path)[1] == agent.empty_settings() and not path.is_symlink():
                _remove(path, folder)
    if checkout := find_checkout(project):
        _set_ignored(agent, project, checkout, ignored=False)
    return changed


def default_project(agent: Agent, start: Path) -> Path:
    """Find the folder whose settings the agent reads when it is started in `start`."""
    return find_project(start, marks=(Path(agent.settings_file).parts[0],))


def installed_agents(start: Path) -> dict[str, str]:
    """Map the name of each agent that has hooks in this project to what is wrong, or to ""."""
    found = {}
    for agent in AGENTS.values():
        folders = _checkouts(default_project(agent, start))
        commands = {folder: _our_commands(agent, folder) for folder in folders}
        if any(commands.values()):
            found[agent.name] = next(_problems(agent, commands), "")
    return found


def _problems(agent: Agent, commands: dict[Path, list[str]]) -> Iterator[str]:
    for folder, ours in commands.items():
        if not ours and not agent.shares_settings:
            yield f"{folder} has none"
        elif ours and not Path(python := shlex.split(ours[0])[0]).exists():
            yield f"they run {python}, which is gone"
        elif ours and len(ours) < len(agent.events):
            yield "some events have none"


def _checkouts(project: Path) -> list[Path]:
    """List the project's folder in each checkout of its repository."""
    checkout = find_checkout(project)
    if not checkout:
        return [project]
    below = project.resolve().relative_to(checkout.root)
    return [Path(root, below) for root in checkout.roots() if Path(root, below).is_dir()]


def _command(agent: Agent, event: str, flags: list[str]) -> str:
    """`|| true` is for a Python that is gone or broken: Copilot CLI would then deny every call."""
    named = ["--agent", agent.name, *([] if agent.names_event else ["--event", event])]
    return f"{shlex.join([*PYTHON, 'memdose', 'hook', *named, *flags])} || true"


# The agent's settings. Everything in them that is not ours stays as it was.


def _set_hooks(agent: Agent, path: Path, entries: dict[str, dict[str, Any]]) -> bool:
    """Make `entries` the only hooks of ours in a file, and return whether that changed it."""
    text, settings = _read_settings(agent, path)
    before = settings.get("hooks", {})
    hooks = dict(before)
    for event in agent.events:
        present, wanted = before.get(event, []), [entries[event]] if entries else []
        if _commands_in(present) != _commands_in(wanted):
            hooks[event] = [kept for entry in present if (kept := _without_ours(entry))] + wanted
            if not hooks[event]:
                del hooks[event]
    if hooks == before:
        return False
    settings = agent.empty_settings() | settings if not text.strip() else settings
    settings["hooks"] = hooks
    if not hooks:
        del settings["hooks"]
    write_atomically(path, _formatted_like(text, settings))
    return True


def _our_commands(agent: Agent, folder: Path) -> list[str]:
    try:
        hooks = _read_settings(agent, folder / agent.settings_file)[1].get("hooks", {})
    except InputError:  # the agent cannot read them either
        return []
    return [command for event in agent.events for command in _commands_in(hooks.get(event, []))]


def _commands_in(entries: list[dict[str, Any]]) -> list[str]:
    """List our commands. An entry is one handler, or a group of them under `hooks`."""
    handlers = (handler for entry in entries for handler in entry.get("hooks", [entry]))
    commands = (h.get("command", h.get("bash")) for h in handlers if isinstance(h, dict))
    return [c for c in commands if isinstance(c, str) and _OUR_COMMAND in f"{c} "]


def _without_ours(entry: dict[str, Any]) -> dict[str, Any] | None:
    if not _commands_in([entry]):
        return entry
    others = [h for h in entry.get("hooks", []) if not _commands_in([{"hooks": [h]}])]
    return entry | {"hooks": others} if others else None


def _read_settings(agent: Agent, path: Path) -> tuple[str, dict[str, Any]]:
    untouched = "It was left untouched: mend it, and run this again."
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        settings = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). {untouched}") from error
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(_are_entries(hooks.get(e, [])) for e in agent.events):
        shape = '{"hooks": {EVENT: [{...}]}}'
        raise InputError(f"{path} does not have the shape {shape}. {untouched}")
    return text, settings


def _are_entries(entries: Any) -> bool:
    return isinstance(entries, list) and all(
        isinstance(entry, dict) and isinstance(entry.get("hooks", []), list) for entry in entries
    )


def _formatted_like(old: str, settings: dict[str, Any]) -> bytes:
    """Write settings with the indentation and the line ends that the file had."""
    indented = re.search(r"^[ \t]+", old, re.MULTILINE)
    text = json.dumps(settings, indent=indented[0] if indented else 2, ensure_ascii=False)
    text += "\n" if old.endswith("\n") or not old else ""
    return text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(errors="backslashreplace")


# The skill


def _skill_file(agent: Agent) -> str:
    return f"{agent.skills_folder}/memdose/SKILL.md"


def _skill(flags: list[str]) -> bytes:
    text = files("memdose.integrations").joinpath("skill.md").read_text("utf-8")
    text += f"\nIf `memdose` is not found, run `{shlex.join([*PYTHON, 'memdose'])}` in its place.\n"
    if flags:
        text += f"End every `memdose` command with `{shlex.join(flags)}`.\n"
    return f"{text}\n{_OUR_SKILL}\n".encode()


def _is_our_skill(path: Path) -> bool:
    return path.is_file() and _OUR_SKILL.encode() in path.read_bytes()


def _remove(path: Path, project: Path) -> None:
    """Delete a file, and the folders of the project that this leaves empty."""
    path.unlink()
    with suppress(OSError):
        for folder in path.relative_to(project).parents[:-1]:
            (project / folder).rmdir()


# git


def _set_ignored(agent: Agent, project: Path, checkout: Checkout, *, ignored: bool) -> None:
    """Use git's own list of ignored files, which the worktrees share and nobody commits."""
    path = Path(checkout.git, "info/exclude")
    below = project.resolve().relative_to(checkout.root)
    names = ((below / name).as_posix() for name in (agent.settings_file, _skill_file(agent)))
    patterns = "".join("/" + re.sub(r"([][*?\\])", r"\\\1", name) + "\n" for name in names)
    ours = f"# memdose install {agent.name}\n{patterns}".encode()
    old = path.read_bytes() if path.exists() else b""
    if ignored and ours not in old:
        write_atomically(path, old + (b"\n" if old and not old.endswith(b"\n") else b"") + ours)
    elif not ignored and ours in old:
        write_atomically(path, old.replace(ours, b""))


def _is_tracked(path: Path) -> bool:
    command = ["git", "ls-files", "--", path.name]
    with suppress(OSError):  # without git, nothing is committed either
        return bool(subprocess.run(command, cwd=path.parent, capture_output=True).stdout)
    return False


def _name_project(checkout: Checkout, library: Path) -> None:
    """Save the project's name in the repository, where renaming its folder does not change it.

    A clone takes the name of the first clone of its origin that was installed with this library.
    """
    own, config = Path(checkout.git, NAME_FILE), Path(checkout.git, "config")
    name = checkout.name().encode(errors="surrogateescape")
    if config.is_file() and (origin := _ORIGIN.search(config.read_text(errors="replace"))):
        source = find_checkout(origin[1]) if Path(origin[1]).is_absolute() else None
        if source and not own.exists() and Path(source.git, NAME_FILE).exists():
            name = source.name().encode(errors="surrogateescape")  # cloned from a folder
        first = private_folder(library / "projects") / digest(name_parts(origin[1]), length=16)
        if not first.exists():
            write_atomically(first, name)
        name = name if own.exists() else first.read_bytes()
    write_atomically(own, name + b"\n")
