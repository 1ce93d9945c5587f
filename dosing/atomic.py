"""Writing a file so that a reader sees all of the old one or all of the new one."""

import os
import shutil
import stat
import uuid
from contextlib import suppress
from pathlib import Path

from dosing.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    """Follows a symbolic link, keeps mode and owner, and leaves an equal file untouched."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Give the path of a file to write.")
    if target.exists() and target.read_bytes() == content:
        return
    refuse_read_only(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".memdose-{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                _keep_owner(target.stat(), temporary)
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def refuse_read_only(path: Path) -> None:
    """Replacing a file asks only its folder's leave, so the file's own has to be asked here."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only. Make it writable, or give another path.")


def _keep_owner(old: os.stat_result, new: Path) -> None:
    if hasattr(os, "chown"):  # not on Windows
        for user in (-1, old.st_uid):  # only root can give a file away; others can keep its group
            with suppress(PermissionError):
                os.chown(new, user, old.st_gid)
