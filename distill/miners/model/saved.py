"""A teacher's program as DSPy saves it: JSON with its instructions and demonstrations."""

import json
import os
from pathlib import Path
from typing import Any

from dosing.errors import InputError

Saved = dict[str, Any]


def program_for(teacher: str | None, path: str | os.PathLike[str] | None) -> Saved | None:
    if path and not teacher:
        raise InputError("A program is what the teacher runs, so it needs a model (--model).")
    return read_program(Path(path)) if path else None


def read_program(path: Path) -> Saved:
    """Only its words are taken. A model that the file names never replaces the teacher."""
    try:
        state = json.loads(path.read_bytes())["draw"]
        saved = {"instructions": state["signature"]["instructions"], "demos": state["demos"]}
        if isinstance(saved["instructions"], str) and all(map(_is_demo, saved["demos"])):
            return saved
    except OSError as error:
        raise InputError(f"Cannot read the program {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(
        f"{path} is not a saved teacher's program. Write one with "
        'memdose.teacher.LessonMiner().save("program.json").'
    )


def _is_demo(demo: Any) -> bool:
    return isinstance(demo, dict) and isinstance(demo.get("runs"), str)
