"""Files that a format keeps beside a log, such as its results."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from memdose_distill.readers.draft import Log
from memdose_distill.readers.sources import BadFile, read_text


def beside(path: Path, log: Log, lines: bool = False) -> Any:
    """The JSON in a file, or `None` if it is absent. One that is broken is reported."""
    log.leans_on.add(path.name)
    path = path if path.is_file() else path.with_name(f"{path.name}.gz")
    if not path.is_file():
        return None
    try:
        status = path.stat()
        return _load(path.resolve(), status.st_mtime_ns, status.st_size, lines)
    except (OSError, BadFile, ValueError, RecursionError) as failure:
        log.skip(str(path), f"it cannot be read ({failure})")
        return None


@lru_cache(maxsize=2)
def _load(path: Path, modified: int, size: int, lines: bool) -> Any:
    text = read_text(path)
    return [json.loads(x) for x in text.split("\n") if x.strip()] if lines else json.loads(text)
