"""What everything that is saved needs: hashes, the cache folder, atomic writes and typed JSON."""

import dataclasses
import functools
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from memdose_dosing.errors import InputError


def digest(*parts: object, length: int = 32) -> str:
    """Hash JSON values with SHA-256, alike on every machine and for any order of keys."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def cache_dir(name: str) -> Path:
    """Return a folder in `MEMDOSE_CACHE`, or in the user's cache. It may not exist yet."""
    from platformdirs import user_cache_path

    root = os.environ.get("MEMDOSE_CACHE")
    return (Path(root).expanduser().resolve() if root else user_cache_path("memdose")) / name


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
    temporary = target.with_name(_TEMPORARY.format(os.urandom(16).hex()))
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
    """Raise `InputError` for a read-only file, which a rename would replace all the same."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only. Make it writable, or give another path.")


def _keep_owner(old: os.stat_result, new: Path) -> None:
    if hasattr(os, "chown"):  # not on Windows
        for user in (-1, old.st_uid):  # only root can give a file away; others can keep its group
            with suppress(PermissionError):
                os.chown(new, user, old.st_gid)


def from_json(kind: Any, value: Any, where: str) -> Any:
    """Build a frozen record from JSON, checked against its type hints. Unknown fields are ignored.

    Args:
        kind: A dataclass, a tuple of them, or a plain type. A class with its own `from_json`
            reads itself.
        value: The parsed JSON.
        where: The name of the value, for error messages.

    Raises:
        TypeError: A field has the wrong type. The message names it.
    """
    return _reader(kind)(value, where)


def to_json(value: Any) -> Any:
    """Turn a record into JSON values, as `from_json` reads them. A class may write itself."""
    if hasattr(value, "to_json"):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        return {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value


@functools.cache
def _reader(kind: Any) -> Callable[[Any, str], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if hasattr(kind, "from_json"):
        return lambda value, where: kind.from_json(value, where)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
        return lambda value, where: kind(
            **{
                name: fields[name](member, f"{where}.{name}")
                for name, member in _expect(dict, value, where).items()
                if name in fields
            }
        )
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda value, where: tuple(
            item(x, f"{where}[{i}]") for i, x in enumerate(_expect(list, value, where))
        )
    if origin is UnionType:  # always `X | None`
        given = _reader(arguments[0])
        return lambda value, where: None if value is None else given(value, where)
    if origin is Literal:
        return partial(_one_of, arguments)
    return partial(_expect, dict if origin is Mapping else kind)


def _expect(kind: type, value: Any, where: str) -> Any:
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not kind:
        raise TypeError(f"{where} holds {type(value).__name__} where {kind.__name__} belongs")
    return value


def _one_of(choices: tuple[str, ...], value: Any, where: str) -> Any:
    if value not in choices:
        raise TypeError(f"{where} is not one of {', '.join(choices)}")
    return value
