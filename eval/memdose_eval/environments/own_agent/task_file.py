"""Read a `--tasks` file: `{id, instruction, scenario?, split?}`, one a line or in a JSON array."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memdose_dosing.errors import InputError
from memdose_dosing.records import Task

DIFFICULTY_WORDS = {"easy": 1, "medium": 2, "hard": 3}
_EXAMPLE = 'A task is one line such as {"id": "t1", "instruction": "..."}.'


def read_tasks(path: str | Path) -> list[Task]:
    """Read every task in a file, in order. `Task.data` is the whole record, for the agent."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check --tasks.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. {_EXAMPLE}") from error

    tasks: list[Task] = []
    first_place: dict[str, str] = {}
    for record, where, place in _records(text, path):
        task = parse_task(record, where)
        if first_place.setdefault(task.id, place) != place:
            raise InputError(
                f"{where}: the id {task.id!r} is also {first_place[task.id]}. "
                "Give each task its own id, and variants a common `scenario`."
            )
        tasks.append(task)
    if not tasks:
        raise InputError(f"{path}: holds no tasks. {_EXAMPLE}")
    return tasks


def read_split(path: Path, split: str) -> list[Task]:
    """Read the tasks of one split. If the file names no split at all, they all belong to it."""
    tasks = read_tasks(path)
    split, splits = _normalise_split(split), {task.split for task in tasks}
    if splits == {""}:
        return [replace(task, split=split) for task in tasks]
    if "" in splits:
        unassigned = next(task.id for task in tasks if not task.split)
        raise InputError(f"{path}: {unassigned} has no split, and others do. Give it one.")
    if split not in splits:
        raise InputError(
            f"{path} has no task in the split '{split}'. "
            f"Choose from {', '.join(sorted(splits))} with --split."
        )
    return [task for task in tasks if task.split == split]


def _normalise_split(written: str) -> str:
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
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not JSON ({error}). {_EXAMPLE}") from error


def parse_task(record: object, where: str) -> Task:
    """Check one record, and make a task of it. `where` names its place in error messages."""
    if not isinstance(record, dict):
        raise InputError(f"{where}: not a JSON object. {_EXAMPLE}")
    task_id, instruction = _text_field(record, "id", where), record.get("instruction")
    if not task_id:
        raise InputError(f"{where}: `id` is missing. {_EXAMPLE}")
    if not isinstance(instruction, str) or not instruction.strip():
        raise InputError(f"{where}: `instruction` is missing, or is not text. {_EXAMPLE}")
    return Task(
        task_id,
        _text_field(record, "scenario", where) or _text_field(record, "scenario_id", where),
        instruction,
        split=_normalise_split(_text_field(record, "split", where)),
        difficulty=_difficulty(record.get("difficulty"), where),
        # The user may have fields of their own with these two names, in another shape.
        tools=_text_list(record.get("tools")),
        guidelines=_text_list(record.get("guidelines")),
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


def _text_field(record: dict[str, Any], field: str, where: str) -> str:
    value = record.get(field)
    if value is not None and type(value) not in (str, int):
        raise InputError(f"{where}: `{field}` must be text or a whole number.")
    return "" if value is None else str(value)


def _text_list(value: object) -> tuple[str, ...]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return tuple(value)
    return ()
