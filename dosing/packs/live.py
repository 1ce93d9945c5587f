"""A pack file that a server follows as it is exported again."""

import threading
from pathlib import Path

from dosing.packs.file import load_pack
from dosing.packs.pack import Pack


class PackFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._loaded: tuple[object, Pack] | None = None

    def current(self) -> Pack:
        """Raises `InputError` for as long as the file is missing or damaged."""
        with self._lock:
            status = self._path.stat() if self._path.is_file() else None
            stamp = status and (status.st_ino, status.st_mtime_ns, status.st_size)
            if self._loaded is None or self._loaded[0] != stamp:
                self._loaded = stamp, load_pack(self._path)
            return self._loaded[1]
