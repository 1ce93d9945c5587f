"""Tell the versions of a user's agent apart, so that one never gets another's saved episodes.

`identity.py` hashes what is known before the agent runs. Which other files it depends on shows only
when it runs. So the library keeps, for each version, the hash of every input that was seen, and a
later job continues that version only if all of them are unchanged. What the agent itself writes
is an output, and does not count.
"""

import hashlib
import logging
import os
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from memdose_distill.library.database import FILE
from memdose_distill.library.store import Store
from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest
from memdose_eval.environments.own_agent.inside import sitecustomize
from memdose_eval.environments.own_agent.inside.sitecustomize import READ_OR_WRITE, WRITE
from memdose_eval.episodes import limits

FileUses = set[tuple[str, str]]
"""Pairs of `READ`, `WRITE` or `READ_OR_WRITE` and an absolute path."""

_INSTALLED = frozenset({"site-packages", "dist-packages", "node_modules", "__pycache__"})
# These change by themselves, and say nothing about how an agent behaves.
_SYSTEM_STATE = (
    *("/proc", "/sys", "/dev", "/run", "/var/run", "/etc/hosts", "/etc/resolv.conf", "/etc/ssl"),
    *("~/.aws", "~/.azure", "~/.config/gcloud", "~/.netrc", "~/.cache", "~/Library/Caches"),
)
_MEMDOSE_FILES = frozenset({"memdose.toml", "memdose-report.html"})
_VALUE = "the value of "
"""Begins the name of an input that is a variable, and not a file."""


@dataclass
class _Version:
    id: str
    """Part of each episode's key. It is empty for the first version, whose keys do without it."""
    code: str
    inputs: dict[str, str] = field(default_factory=dict)
    """The hash of each, by its name. Paths in the working folder are relative."""
    outputs: set[str] = field(default_factory=set)


class AgentVersion:
    """The version of an agent that this job runs. Its methods may be called from any thread."""

    def __init__(
        self,
        store: Store,
        environment: str,
        agent: str,
        code: str,
        folders: Iterable[Path],
        values: Mapping[str, object] | None = None,
        ignored: Iterable[Path] = (),
    ) -> None:
        """Continue the saved version whose inputs are unchanged, or else start a new one.

        Args:
            store: The library, which keeps the versions.
            environment: The environment's name in saved episodes.
            agent: The agent's name in saved episodes.
            code: The hash of what is known of the agent before it runs.
            folders: Where its files are, for when memdose cannot see which ones it reads.
            values: For a function, the variables that it can reach, by name.
            ignored: Files in `folders` that are not the agent's.
        """
        self._store, self._key = store, digest("agent versions", environment, agent)
        self._cwd, self._folders = Path.cwd(), {Path.cwd(), *(f.absolute() for f in folders)}
        self._ignored = {path.absolute() for path in ignored}
        self._values = {_VALUE + name: value for name, value in (values or {}).items()}
        self._skipped = _skipped_prefixes(store.folder, self._folders)
        self._started = time.time()
        self._saved = False
        self._lock = threading.Lock()
        self._hashes: dict[tuple[Path, int, int], str] = {}

        saved = self._load()
        self._version = self._choose([v for v in saved if v.code == code], code, agent)
        self._version.outputs.update(*(version.outputs for version in saved))
        self._version.inputs |= {name: digest(value) for name, value in self._values.items()}
        for name in self._version.outputs:
            self._version.inputs.pop(name, None)
        self._scanned = any(not name.startswith(_VALUE) for name in self._version.inputs)
        if not saved and any(
            (episode.environment, episode.agent) == (environment, agent)
            for episode in store.episodes()
        ):
            self._adopt_old_episodes()

    @property
    def id(self) -> str:
        return self._version.id

    def record(self, uses: FileUses | None) -> None:
        """Save what an episode used. `None` means that memdose could not see that."""
        with self._lock:
            version = self._version
            before = dict(version.inputs), set(version.outputs)
            seen = self._folder_uses() if uses is None else set(uses)
            for use, path in sorted(seen, reverse=True):  # writes first
                self._record_use(use, _source_of(Path(path)))
            # A temporary file's name is of no use later.
            version.outputs -= {n for n in version.outputs - before[1] if not self._exists(n)}
            if (version.inputs, version.outputs) != before or not self._saved:
                self._save()

    def check_folders(self) -> None:
        """Raise `InputError` now, before anything is paid for, if there are too many files."""
        for folder in self._folders:
            list(_tracked_paths(folder))

    def record_values(self, values: Mapping[str, object]) -> None:
        """At the end of the job, take the variables that have changed for outputs."""
        now = {_VALUE + name: value for name, value in values.items()}
        with self._lock:
            changed = [name for name, value in self._values.items() if now.get(name) != value]
            if any(name in self._version.inputs for name in changed):
                self._mark_outputs(changed)
                self._save()

    def _choose(self, saved: list[_Version], code: str, agent: str) -> _Version:
        changed: list[str] = []
        for version in saved:
            changed = [name for name, old in version.inputs.items() if self._hash(name) != old]
            if not changed:
                return version
        if not saved:
            return _Version("", code)
        logging.getLogger("memdose").warning(
            "The saved episodes of %s are not reused, because %s has changed.", agent, changed[0]
        )
        return _Version(digest(len(saved), changed, [self._hash(name) for name in changed]), code)

    def _adopt_old_episodes(self) -> None:
        """An earlier release recorded no inputs, so its episodes belong to the files of today."""
        try:
            self.record(None)
        except InputError:  # too many files to watch, so those episodes cannot be trusted
            self._version.id = digest("unknown inputs")
            self._save()

    def _record_use(self, use: str, path: Path) -> None:
        if _INSTALLED.intersection(path.parts) or f"{path}{os.sep}".startswith(self._skipped):
            return
        if path.is_dir() and (path in self._folders or path in self._cwd.parents):
            return  # reports and notes come and go here
        inputs = self._version.inputs
        name = str(path.relative_to(self._cwd) if path.is_relative_to(self._cwd) else path)
        if name in self._version.outputs:
            return
        if use == WRITE or (name not in inputs and self._changed_in_this_job(path)):
            # A variable that holds a log's name often holds the time too.
            names = [n for n, v in self._values.items() if isinstance(v, str) and path.name in v]
            self._mark_outputs([name, *(n for n in names if " " not in str(self._values[n]))])
        elif name not in inputs or (use == READ_OR_WRITE and self._changed_in_this_job(path)):
            inputs[name] = self._hash(name)

    def _mark_outputs(self, names: Iterable[str]) -> None:
        for name in names:
            self._version.outputs.add(name)
            self._version.inputs.pop(name, None)

    def _folder_uses(self) -> FileUses:
        """Any file in the agent's folders may have been used. Those made later are not its own."""
        if self._scanned:
            paths = [self._cwd / n for n in self._version.inputs if not n.startswith(_VALUE)]
        else:
            paths = [path for folder in self._folders for path in _tracked_paths(folder)]
            paths = [p for p in paths if p not in self._ignored and not _is_our_output(p)]
            self._scanned = True
        return {(READ_OR_WRITE, str(path)) for path in paths}

    def _exists(self, name: str) -> bool:
        return name.startswith(_VALUE) or os.path.lexists(self._cwd / name)

    def _changed_in_this_job(self, path: Path) -> bool:
        try:
            return self._started <= path.stat().st_mtime <= time.time()
        except OSError:
            return False

    def _hash(self, name: str) -> str:
        if name.startswith(_VALUE):
            return digest(self._values.get(name))
        path = self._cwd / name
        try:
            if path.is_dir():
                return digest(sorted(entry.name for entry in path.iterdir() if _is_tracked(entry)))
            status = path.stat()
            if not path.is_file():  # reading a pipe or a device could block
                return "special"
            if status.st_size > limits.MAX_HASHED_BYTES:
                return digest(status.st_size, status.st_mtime_ns)
            key = path, status.st_size, status.st_mtime_ns
            if key not in self._hashes:
                self._hashes[key] = hashlib.sha256(path.read_bytes()).hexdigest()
            return self._hashes[key]
        except OSError:
            return "missing"

    def _load(self) -> list[_Version]:
        return [
            _Version(
                saved["id"],
                saved["digest"],
                {name: entry["digest"] for name, entry in saved["inputs"].items()},
                set(saved["outputs"]),
            )
            for saved in self._store.paid(self._key) or ()
        ]

    def _save(self) -> None:
        own = self._version
        others = [v for v in self._load() if (v.id, v.code) != (own.id, own.code)]
        # Redaction leaves `id` and `digest` fields alone, and `forget` what has a run of its own.
        saved = [
            {
                "id": version.id,
                "digest": version.code,
                "inputs": {name: {"digest": hashed} for name, hashed in version.inputs.items()},
                "outputs": sorted(version.outputs),
            }
            for version in (*others, own)
        ]
        self._store.save_paid(self._key, saved, [self._key])
        self._saved = True


def _skipped_prefixes(library: Path, own_folders: set[Path]) -> tuple[str, ...]:
    """List the beginnings of paths that never count, such as the system's and the library's."""
    libraries = {library.resolve(), Path(os.path.abspath(library))}  # noqa: PTH100
    system = [Path(path).expanduser() for path in (*_SYSTEM_STATE, sysconfig.get_path("stdlib"))]
    # The agent itself may live in one of them.
    folders = [
        f for f in (*system, *libraries) if not any(o.is_relative_to(f) for o in own_folders)
    ]
    return (*(f"{f}{os.sep}" for f in folders), *(str(f / FILE) for f in libraries))


def _source_of(path: Path) -> Path:
    """Python reads a module's compiled file in place of its source."""
    with suppress(ValueError):
        return Path(source_from_cache(path)) if path.suffix == ".pyc" else path
    return path


def _is_tracked(path: Path) -> bool:
    if not os.path.isdir(path):  # noqa: PTH112 (which raises no PermissionError)
        return path.name not in _MEMDOSE_FILES and path.name != ".DS_Store"
    hidden = path.name.startswith(".") or path.name in _INSTALLED
    return not (hidden or os.path.exists(path / "pyvenv.cfg"))  # noqa: PTH110


def _tracked_paths(folder: Path) -> Iterator[Path]:
    """Yield the files and subfolders, apart from hidden folders and installed packages."""
    count = 0
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if _is_tracked(Path(parent, name))]
        count += len(files)
        if count > limits.MAX_FOLDER_FILES:
            raise InputError(
                f"{folder} holds more than {limits.MAX_FOLDER_FILES:,} files, too many to check "
                "for changes to the agent. Give it a folder of its own, and run memdose there."
            )
        yield from filter(_is_tracked, (Path(parent, name) for name in (*folders, *files)))


def _is_our_output(path: Path) -> bool:
    """Return whether the shell has sent memdose's standard output or error to this file."""
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False


@contextmanager
def watch_command() -> Iterator[tuple[dict[str, str], FileUses]]:
    """Yield the variables that make a Python command report its files, and the set to hold them."""
    uses: FileUses = set()
    with tempfile.NamedTemporaryFile(prefix="memdose-files-") as log:
        folders = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH", "")]
        search_path = os.pathsep.join(filter(None, folders))
        yield {sitecustomize.LOG_VARIABLE: log.name, "PYTHONPATH": search_path}, uses
        entries = os.fsdecode(log.read()).split("\0")[:-1]
        uses.update((entry[0], entry[1:]) for entry in entries)


class ProcessWatcher:
    """Collects the files that this process uses, in any thread, while an episode is running."""

    def __init__(self) -> None:
        self._running: dict[object, FileUses] = {}
        self._hooked = False

    @contextmanager
    def watch(self) -> Iterator[FileUses]:
        if not self._hooked:  # Python cannot remove a hook, so an idle one does nothing
            self._hooked = True
            sys.addaudithook(self._hook)
        episode = object()
        try:
            yield self._running.setdefault(episode, set())
        finally:
            del self._running[episode]

    def _hook(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._running and (found := sitecustomize.file_uses(event, arguments)):
            for uses in list(self._running.values()):
                uses.update(found)
