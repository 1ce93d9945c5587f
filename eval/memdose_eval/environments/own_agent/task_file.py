"""Reads a `--tasks` file: one JSON object a line, `{id, instruction, scenario?, split?}`."""

import json
from pathlib import Path
from typing import Any

from dosing.errors import InputError
from dosing.task import Task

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
    first_line: dict[str, int] = {}
    # Not splitlines(): JSON strings may hold U+2028 and other separators unescaped.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        task = _task(line, f"{path}:{number}")
        if first_line.setdefault(task.id, number) != number:
            raise InputError(
                f"{path}:{number}: the id {task.id!r} is also on line {first_line[task.id]}. "
                "Give each task its own id, and variants a common `scenario`."
            )
        tasks.append(task)
    if not tasks:
        raise InputError(f"{path}: holds no tasks. {_SHAPE}")
    return tasks


def split_name(written: str) -> str:
    return written.strip().lower()


def _task(line: str, where: str) -> Task:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as failure:
        raise InputError(f"{where}: not JSON ({failure}). {_SHAPE}") from failure
    return task_from(record, where)


def task_from(record: object, where: str) -> Task:
    if not isinstance(record, dict):
        raise InputError(f"{where}: not a JSON object. {_SHAPE}")
    task_id, instruction = _name(record, "id", where), record.get("instruction")
    if not task_id:
        raise InputError(f"{where}: `id` is missing. {_SHAPE}")
    if not isinstance(instruction, str) or not instruction.strip():
        raise InputError(f"{where}: `instruction` is missing, or is not text. {_SHAPE}")
    # The remaining fields are the user's own, so one of another shape is simply not ours.
    difficulty = record.get("difficulty")
    return Task(
        task_id,
        _name(record, "scenario", where) or _name(record, "scenario_id", where),
        instruction,
        split=split_name(_name(record, "split", where)),
        difficulty=difficulty if type(difficulty) is int else None,
        tools=_names(record.get("tools")),
        guidelines=_names(record.get("guidelines")),
        data=record,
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
