"""Build a virtual environment for a benchmark's engine.

Each engine has its own, because its dependencies conflict with memdose's. AppWorld, for example,
needs pydantic 1, while litellm and DSPy need pydantic 2.
"""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from memdose_distill.progress import Progress
from memdose_dosing.errors import InputError, MemdoseError
from memdose_eval.episodes import limits

_INHERITED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


@dataclass(frozen=True, slots=True)
class VirtualEnv:
    """One benchmark's virtual environment. The set-up lock and log lie beside its folder."""

    benchmark: str
    """The name to use in messages."""
    folder: Path

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def is_ready(self) -> bool:
        # A virtual environment cannot be renamed into place, so a marker, written last, says that
        # it is whole. Its `python` is a link, which dangles once that interpreter is removed.
        return (self.folder / "ready").exists() and self.python.exists()

    @contextmanager
    def lock(self, progress: Progress) -> Iterator[None]:
        """Keep other processes from setting up this benchmark. Hold it around `build`."""
        if os.name != "posix":
            raise InputError(
                f"{self.benchmark}'s workers need Linux or macOS. On Windows, run memdose in WSL."
            )
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder.parent / "setup.lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            progress.note(f"Waiting for another memdose that is setting up {self.benchmark}.")
            held = lock.acquire()
        with held:
            yield

    def build(
        self,
        interpreter: str,
        pip_arguments: Sequence[str | Path],
        progress: Progress,
        post_install: str = "",
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Build the environment from nothing. It is safe to interrupt.

        Args:
            interpreter: The Python to build it from.
            pip_arguments: What follows `pip install`.
            progress: Where to say that it has begun.
            post_install: Python code to run in the new environment, as the last step.
            variables: The environment variables for that code.
        """
        progress.note(f"Installing {self.benchmark} into {self.folder} (needed only once).")
        (self.folder / "ready").unlink(missing_ok=True)
        self.run_step(
            [interpreter, "-I", "-m", "venv", "--clear", self.folder],
            f"{interpreter} could not make a virtual environment: install its venv module "
            "(a package such as python3.11-venv on Debian).",
        )
        self.run_step(
            [self.python, "-I", "-m", "pip", "install", "--no-input", *pip_arguments],
            f"pip could not install {self.benchmark}: check the network, and try again.",
        )
        if post_install:
            self.run_step(
                [self.python, "-P", "-c", post_install],
                f"{self.benchmark} could not finish installing: run the command again.",
                variables,
            )
        (self.folder / "ready").touch()

    def run_step(
        self, command: Sequence[str | Path], advice: str, variables: Mapping[str, str] | None = None
    ) -> None:
        """Run one step of set-up. If it fails, raise with `advice`, the cause and the log."""
        log = self.folder.parent / "setup.log"
        with log.open("wb") as output:
            step = subprocess.run(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        if step.returncode:
            output_text = log.read_text(encoding="utf-8", errors="replace")
            cause = failure_cause(output_text) or f"exit code {step.returncode}"
            raise MemdoseError(f"{advice} It said: {cause} (the whole output is in {log})")


def worker_variables() -> dict[str, str]:
    """Return the environment variables for a benchmark's worker. No provider key is among them."""
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    # What an episode sees must not depend on the machine or the process.
    return inherited | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "TZ": "UTC"}


def failure_cause(output: str) -> str:
    """Pick the line of a failed program's output that says why: pip's first error, or the last."""
    lines = output.strip().splitlines()
    errors = [line for line in lines if line.startswith("ERROR:")]
    return (errors[:1] or lines[-1:] or [""])[0].strip()[: limits.CAUSE_CHARS]
