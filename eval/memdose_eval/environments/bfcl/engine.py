"""BFCL's engine: its installation, and the worker process that serves one episode."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from memdose_distill.progress import SILENT, Progress
from memdose_dosing.errors import InputError
from memdose_dosing.storage import cache_dir
from memdose_eval.environments.virtualenv import VirtualEnv, failure_cause, worker_variables
from memdose_eval.episodes.protocol import EpisodeError

VERSION = "2026.3.23"
# Its other dependencies are providers' clients, which the services and the checker do not import.
_PACKAGES = ("--no-deps", f"bfcl-eval=={VERSION}", "mpmath==1.4.1")
_SERVER = Path(__file__).parent / "inside" / "server.py"


def home() -> Path:
    """Return the folder of BFCL's virtual environment."""
    return cache_dir("bfcl") / f"engine-{VERSION}"


def virtualenv() -> VirtualEnv:
    return VirtualEnv("BFCL", home())


def data_folder() -> Path:
    """Return the folder of the installed tasks. Raise `InputError` if BFCL is not set up."""
    if not virtualenv().is_ready:
        raise InputError("BFCL is not set up yet. Run: memdose bfcl setup")
    return next(home().glob("lib/*/site-packages/bfcl_eval/data"))


def setup(progress: Progress = SILENT) -> None:
    """Install BFCL if it is missing. It may be interrupted, or run twice at once."""
    venv = virtualenv()
    if venv.is_ready:  # a cache that is complete may be read-only, so it is not locked
        return
    with venv.lock(progress):
        if not venv.is_ready:
            venv.build(sys.executable, _PACKAGES, progress)


class Worker:
    """memdose's end of the connection to `inside/server.py`. One thread uses it."""

    def __init__(self, process: "subprocess.Popen[str]", log: IO[str]) -> None:
        self._process, self._log = process, log

    def execute(self, call: str, world: str) -> str | None:
        """Run a call, or return `None` if it is refused. Each `world` has its own services."""
        result: str | None = self._ask({"do": "execute", "call": call, "world": world})
        return result

    def judge(
        self, made: Sequence[Sequence[str]], reference: Sequence[Sequence[str]]
    ) -> tuple[bool, str]:
        """Return BFCL's verdict on each turn's calls, and its reason. It works only once."""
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
        cause = failure_cause(self._log.read()) or f"exit code {self._process.wait()}"
        raise EpisodeError(f"The BFCL worker died during '{request['do']}': {cause}")


@contextmanager
def start_worker(entry: Mapping[str, Any], tools: Sequence[str]) -> Iterator[Worker]:
    """Start a worker for one episode. It ends when its input closes, so it never outlives us."""
    with TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [virtualenv().python, "-P", _SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=worker_variables(),
            start_new_session=True,
        )
        try:
            opened = Worker(process, log)
            opened.send({"entry": entry, "tools": tools})
            yield opened
        finally:
            process.kill()
            process.communicate()
