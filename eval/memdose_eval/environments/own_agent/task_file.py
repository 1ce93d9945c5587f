"""Reads a `--tasks` file: `{id, instruction, scenario?, split?}`, one a line or in a JSON array."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dosing.errors import InputError
from dosing.task import Task

DIFFICULTY_WORDS = {"easy": 1, "medium": 2, "hard": 3}
_SHAPE = 'A task is one line such as {"id": "t1", "instruction": "..."}.'


def read_tasks(path: str | Path) -> list[Task]:
    """Every task in the file, in order. `Task.data` is the whole line, for the agent to read."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as failure:
        raise InputError(f"{path}: {failure.strerror}. Check --tasks.") from failure
    except UnicodeDecodeError as failure:
        raise InputError(f"{path}: not UTF-8 text. {_SHAPE}") from failure

    tasks: list[Task] = []
    first_place: dict[str, str] = {}
    for record, where, place in _records(text, path):
        task = task_from(record, where)
        if first_place.setdefault(task.id, place) != place:
            raise InputError(
                f"{where}: the id {task.id!r} is also {first_place[task.id]}. "
                "Give each task its own id, and variants a common `scenario`."
            )
        tasks.append(task)
    if not tasks:
        raise InputError(f"{path}: holds no tasks. {_SHAPE}")
    return tasks


def split_name(written: str) -> str:
    return written.strip().lower()


def _records(text: str, path: str | Path) -> Iterator[tuple[object, str, str]]:
    """Yield each record with its place, as a message's prefix and in words."""
    if text.lstrip().startswith("["):
        for number, record in enumerate(_parse(text, str(path)), 1):
            yield record, f"{path}, item {number}", f"in item {number}"
        return
    # Not splitlines(): JSON strings may hold U+2028 and other separators unescaped.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield _parse(line, f"{path}:{number}"), f"{path}:{number}", f"on line {number}"


def _parse(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as failure:
        raise InputError(f"{where}: not JSON ({failure}). {_SHAPE}") from failure


def task_from(record: object, where: str) -> Task:
    if not isinstance(record, dict):
        raise InputError(f"{where}: not a JSON object. {_SHAPE}")
    task_id, instruction = _name(record, "id", where), record.get("instruction")
    if not task_id:
        raise InputError(f"{where}: `id` is missing. {_SHAPE}")
    if not isinstance(instruction, str) or not instruction.strip():
        raise InputError(f"{where}: `instruction` is missing, or is not text. {_SHAPE}")
    return Task(
        task_id,
        _name(record, "scenario", where) or _name(record, "scenario_id", where),
        instruction,
        split=split_name(_name(record, "split", where)),
        difficulty=_difficulty(record.get("difficulty"), where),
        # The user may have fields of their own with these two names, in another shape.
        tools=_names(record.get("tools")),
        guidelines=_names(record.get("guidelines")),
        data=record,
    )


def _difficulty(value: object, where: str) -> int | None:
    if value is None or value == "":
        return None
    written = str(value).strip().lower()
    if written in DIFFICULTY_WORDS:
        return DIFFICULTY_WORDS[written]
    with suppress(ValueError):
        if float(written).is_integer():
            return int(float(written))
    raise InputError(
        f"{where}: `difficulty` must be a whole number or one of {', '.join(DIFFICULTY_WORDS)}, "
        f"not {value!r:.40}. Change it, or give the field another name."
    )


def _name(record: dict[str, Any], field: str, where: str) -> str:
    value = record.get(field)
    if value is not None and type(value) not in (str, int):
        raise InputError(f"{where}: `{field}` must be text or a whole number.")
    return "" if value is None else str(value)


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return tuple(value)
    return ()
