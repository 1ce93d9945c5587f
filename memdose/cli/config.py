"""Defaults from the project's `memdose.toml`. Flags and variables beat them.

A key is a flag without its dashes. At the top it holds for every command that has the flag; under
`[calibrate]` it holds for that command alone.
"""

import json
from pathlib import Path
from typing import Any

from memdose.home import SETTINGS, find_library, find_settings, nearby, read_settings
from memdose_dosing.errors import InputError

_PLACES = ("FILE", "DIR", "PATH")


def read_defaults(root: Any) -> dict[str, Any]:
    """Typer's default map for the command tree under `root`."""
    found = find_settings()
    settings = read_settings(found) if found else {}
    return _defaults(root, settings, {"library": str(find_library())}, "", found or Path(SETTINGS))


def _defaults(
    command: Any, settings: dict[str, Any], inherited: dict[str, Any], where: str, file: Path
) -> dict[str, Any]:
    children = getattr(command, "commands", {})
    values = dict(inherited)
    known = _all_flags(command)
    for key, value in settings.items():
        flag = key.replace("_", "-")
        if isinstance(value, dict) and flag == "model-arg" and flag in known:
            values[flag] = [f"{name}={json.dumps(v, default=str)}" for name, v in value.items()]
        elif isinstance(value, dict):
            if key not in children:
                raise InputError(f"{nearby(file)}: [{where}{key}] is not a command.")
        elif flag in known:
            values[flag] = value
        else:
            raise InputError(
                f"{nearby(file)}: '{where}{key}' is unknown; there is no flag --{flag} here."
            )
    defaults = {
        option.name: _fit(values[flag], option, file.parent)
        for flag, option in _flags(command).items()
        if flag in values
    }
    for name, child in children.items():
        own = settings.get(name)
        defaults[name] = _defaults(
            child, own if isinstance(own, dict) else {}, values, f"{where}{name}.", file
        )
    return defaults


def _fit(value: Any, option: Any, folder: Path) -> Any:
    """A path in the file means the same place from every folder."""

    def placed(item: Any) -> Any:
        if option.metavar not in _PLACES or not isinstance(item, str) or item in ("", "-"):
            return item
        return str(nearby(folder / Path(item).expanduser()))

    if isinstance(value, list):
        return [placed(item) for item in value]
    return [placed(value)] if option.multiple else placed(value)


def _flags(command: Any) -> dict[str, Any]:
    return {
        name[2:]: option for option in command.params for name in option.opts if name[:2] == "--"
    }


def _all_flags(command: Any) -> set[str]:
    children = getattr(command, "commands", {}).values()
    return set(_flags(command)).union(*map(_all_flags, children))
