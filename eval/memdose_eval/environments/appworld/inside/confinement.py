"""Confine a worker, which runs model-written code, to its own folder.

There are two layers. The Linux kernel enforces Landlock. Python enforces the audit hook, so that
works on every system, but it stops only accidents. The manual says what each layer stops.
"""

import errno
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

# What Python needs in order to load an extension module, or to look up a time zone.
SYSTEM_PATHS = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"),
    *("/usr/share/zoneinfo", "/etc/localtime", "/dev/urandom"),
)
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND

# Python's audit events: https://docs.python.org/3/library/audit_events.html
READ_EVENTS = frozenset({"os.listdir", "os.scandir", "os.getxattr", "os.listxattr", "os.chdir"})
WRITE_EVENTS = frozenset(
    {"os.mkdir", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree", "sqlite3.connect"}
    | {"os.chmod", "os.chown", "os.chflags", "os.utime", "os.setxattr", "os.removexattr"}
)
TWO_PATH_EVENTS = frozenset({"os.rename", "os.link", "os.symlink"})
REFUSED_EVENTS = frozenset(
    {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "subprocess.Popen"}
    | {"os.kill", "os.killpg", "socket.bind", "socket.connect", "socket.sendto", "socket.sendmsg"}
    | {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"}
)
CHECKED_EVENTS = READ_EVENTS | WRITE_EVENTS | TWO_PATH_EVENTS | REFUSED_EVENTS | {"open"}


def has_landlock() -> bool:
    """Return whether this system lets a process use Landlock."""
    import landlockpy

    try:
        return bool(landlockpy.supported())
    except PermissionError:  # a container's system call filter may forbid even the question
        return False


def readable_paths(data: Iterable[Path]) -> list[Path]:
    """List what a worker may read: `data`, Python's modules, and the system's libraries."""
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    paths: list[str | Path] = [
        *data,
        *sys.path,
        Path(sys.base_prefix, "lib"),
        *libraries,
        *SYSTEM_PATHS,
    ]
    return [Path(path).resolve() for path in paths if path and Path(path).exists()]


def apply_landlock(folder: Path, readable: Sequence[Path]) -> None:
    """Have the kernel confine this thread, and every thread and process that it starts."""
    from landlockpy import AccessFS, Ruleset, Scope

    with Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        forbidden = AccessFS.EXECUTE | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
        rules.allow_path(folder, rules.handled_fs & ~forbidden)
        rules.allow_path(os.devnull, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
        for path in readable:
            listing = AccessFS.READ_DIR if path.is_dir() else AccessFS.NONE
            rules.allow_path(path, AccessFS.READ_FILE | listing)
        rules.restrict()


def add_audit_hook(folder: Path, readable: Sequence[Path]) -> None:
    """Have Python refuse other paths, new processes, signals and the network, from now on."""
    may_write = (f"{folder.resolve()}/", f"{os.devnull}/")
    may_read = (*may_write, *(f"{path}/" for path in readable))

    def require(path: Any, allowed: tuple[str, ...]) -> None:
        if isinstance(path, int):  # a descriptor, which was checked when it was opened
            return
        name = os.fsdecode("." if path is None else path)
        if not f"{os.path.realpath(name)}/".startswith(allowed):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in CHECKED_EVENTS:
            return
        if event in REFUSED_EVENTS:
            raise PermissionError(errno.EACCES, f"{event} is not allowed here")
        reads = event in READ_EVENTS or (event == "open" and not arguments[2] & WRITE_FLAGS)
        if event == "sqlite3.connect":  # the engine reads its data so, and asks for no mode
            reads = os.path.isfile(arguments[0])  # noqa: PTH113
        for path in arguments[: 2 if event in TWO_PATH_EVENTS else 1]:
            require(path, may_read if reads else may_write)

    sys.addaudithook(check)
