"""Writing a file so that a reader sees all of the old one or all of the new one."""

import os
import shutil
import stat
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path

from memdose_dosing.errors import InputError

_TEMPORARY = ".memdose-{}.tmp"


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Write a file in one step. Follows a symbolic link, and leaves an equal file's bytes alone.

    Args:
        path: The file. Missing folders are made.
        content: All of its bytes.
        private: Let only the owner read it, from its first byte on. Use this for a file that
            holds text from logs. Otherwise a file keeps its mode, and a new one follows the umask.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Give the path of a file to write.")
    remove_unfinished(target.parent)
    if target.exists() and target.read_bytes() == content:
        if private:
            target.chmod(target.stat().st_mode & 0o600)
        return
    refuse_read_only(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        while not _replace(target, content, private):
            pass
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def remove_unfinished(folder: Path) -> None:
    """Delete the temporary files that killed writers left. A live writer just writes again."""
    for file in folder.glob(_TEMPORARY.format("[0-9a-f]" * 32)):
        with suppress(OSError):  # gone already, another user's, or open on Windows
            file.unlink()


def _replace(target: Path, content: bytes, private: bool) -> bool:
    """False if another writer's `remove_unfinished` took the temporary file away."""
    temporary = target.with_name(_TEMPORARY.format(uuid.uuid4().hex))
    opener = partial(os.open, mode=0o600 if private else 0o666)
    try:
        with open(temporary, "xb", opener=opener) as file, suppress(FileNotFoundError):
            if target.exists():
                _keep_owner(target.stat(), temporary)
                if not private:
                    shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            file.close()  # Windows cannot rename an open file
            temporary.replace(target)
            return True
        return False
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
