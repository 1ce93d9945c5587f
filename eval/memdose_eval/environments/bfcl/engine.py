"""BFCL's own virtual environment, and the process that serves one episode from it."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from filelock import FileLock

from distill.progress import SILENT, Progress
from dosing.cache import cache_dir
from dosing.errors import InputError, MemdoseError
from memdose_eval.episodes.environment import EpisodeError

VERSION = "2026.3.23"
# Its other dependencies are providers' clients, which the services and the checker do not import.
_PACKAGES = ("--no-deps", f"bfcl-eval=={VERSION}", "mpmath==1.4.1")
_SERVER = Path(__file__).parent / "inside" / "server.py"
_INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


def home() -> Path:
    return cache_dir("bfcl") / f"engine-{VERSION}"


def data_folder() -> Path:
    if not _is_installed():
        raise InputError("BFCL is not set up yet. Run: memdose bfcl setup")
    return next(home().glob("lib/*/site-packages/bfcl_eval/data"))


def setup(progress: Progress = SILENT) -> None:
    """Safe to repeat, interrupt, or run twice at once."""
    if os.name != "posix":
        raise InputError("BFCL's workers need Linux or macOS. On Windows, run memdose in WSL.")
    if _is_installed():  # a cache that is complete may be read-only, so it is not locked
        return
    home().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(home().parent / "setup.lock"):
        if not _is_installed():
            progress.note(f"Installing BFCL {VERSION} into {home()} (once).")
            _run("venv could not make its environment", sys.executable, "venv", "--clear", home())
            _run("pip could not install BFCL", _python(), "pip", "install", *_PACKAGES)
            (home() / "ready").touch()


class Worker:
    """Made by `worker`, and used by one thread."""

    def __init__(self, process: "subprocess.Popen[str]", log: IO[str]) -> None:
        self._process, self._log = process, log

    def execute(self, call: str, world: str) -> str | None:
        """`None` for a call that was refused. Each `world` has its own copy of the services."""
        result: str | None = self._ask({"do": "execute", "call": call, "world": world})
        return result

    def judge(
        self, made: Sequence[Sequence[str]], reference: Sequence[Sequence[str]]
    ) -> tuple[bool, str]:
        """BFCL's own verdict on the calls of each turn, and its reason. It can be asked once."""
        verdict = self._ask({"do": "judge", "made": made, "reference": reference})
        return verdict["valid"], verdict["why"]

    def send(self, request: Mapping[str, Any]) -> None:
        with suppress(BrokenPipeError):  # the missing reply reports it
            print(json.dumps(request), file=self._process.stdin, flush=True)

    def _ask(self, request: Mapping[str, Any]) -> Any:
        assert self._process.stdout is not None
        self.send(request)
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        cause = _last_line(self._log.read()) or f"exit code {self._process.wait()}"
        raise EpisodeError(f"The BFCL worker died during '{request['do']}': {cause}")


@contextmanager
def worker(entry: Mapping[str, Any], tools: Sequence[str]) -> Iterator[Worker]:
    """It holds no key, and ends when its standard input closes, however memdose ends."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [_python(), "-P", _SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=inherited | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "TZ": "UTC"},
            start_new_session=True,
        )
        try:
            opened = Worker(process, log)
            opened.send({"entry": entry, "tools": tools})
            yield opened
        finally:
            process.kill()
            process.communicate()


def _python() -> Path:
    return home() / "bin" / "python"


def _is_installed() -> bool:
    return (home() / "ready").exists() and _python().exists()


def _run(failure: str, python: str | Path, *module: str | Path) -> None:
    step = subprocess.run(
        [python, "-I", "-m", *module], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if step.returncode:
        said = _last_line(step.stderr or step.stdout)
        raise MemdoseError(f"{failure}: {said.rstrip('.')}. Mend that, and run the command again.")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300]
