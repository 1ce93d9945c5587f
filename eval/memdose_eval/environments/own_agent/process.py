"""Run a command so that neither it nor its children outlive the episode, or memdose."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Protocol, Self

from memdose_dosing.errors import InputError
from memdose_eval.episodes import limits
from memdose_eval.episodes.protocol import EpisodeError

# The guard leads the agent's process group and waits on a pipe that only memdose holds. However
# memdose ends, even by SIGKILL, the kernel closes the pipe and the guard ends the group. While it
# is unreaped, the group's id cannot be given to another process.
_GUARD_SCRIPT = """
import os, signal
for name in "SIGINT SIGTERM SIGHUP SIGTTIN SIGTTOU".split():
    signal.signal(getattr(signal, name), signal.SIG_IGN)
os.close(1)
os.read(0, 1)
os.killpg(0, signal.SIGKILL)
"""


@dataclass(frozen=True, slots=True)
class CommandResult:
    code: int | None
    """`None` if it ran out of time. A negative code is the signal that ended it."""
    last_line: str
    stderr: str
    """Only its end."""


class Launcher(Protocol):
    """Where commands run: on this machine, or on a cluster."""

    def run(
        self,
        arguments: Sequence[str],
        stdin: str,
        variables: Mapping[str, str],
        timeout: float | None,
    ) -> CommandResult:
        """Run a command with some more environment variables, and wait for it to end."""


class LocalLauncher:
    """Runs commands on this machine. Leaving its `with` block ends those still running."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: set[int] = set()
        self._closed = False
        self._inherited = dict(os.environ)  # before another thread imports litellm, and adds to it

    def run(
        self,
        arguments: Sequence[str],
        stdin: str,
        variables: Mapping[str, str],
        timeout: float | None,
    ) -> CommandResult:
        env = self._inherited | dict(variables)
        if "OPENAI_BASE_URL" in variables:
            # OpenAI's clients refuse to start without a key, even for a server that needs none.
            env["OPENAI_API_KEY"] = env.get("OPENAI_API_KEY") or "unused"
        # Files, not pipes: a child left in the background would hold a pipe open for ever.
        with (
            tempfile.TemporaryFile() as request,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            request.write(stdin.encode())
            request.seek(0)
            with self._process_group() as group:
                try:
                    agent = subprocess.Popen(
                        arguments,
                        stdin=request,
                        stdout=out,
                        stderr=err,
                        env=env,
                        process_group=group,
                    )
                except OSError as failure:
                    raise InputError(
                        f"--command: cannot start {arguments[0]!r}: {failure.strerror}. "
                        "Name the interpreter too, as in 'python agent.py'."
                    ) from failure
                code = _wait(agent, timeout)
            last_line = _tail(out, limits.MAX_RESULT_BYTES).rstrip().rpartition("\n")[2]
            return CommandResult(code, last_line, _tail(err, limits.STDERR_BYTES).strip())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._closed = True
            for group in self._groups:
                _kill_group(group)

    @contextmanager
    def _process_group(self) -> Iterator[int]:
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        ) as guard:
            assert guard.stdout is not None
            guard.stdout.read()  # it closes its output once signals cannot end it
            try:
                with self._lock:
                    if self._closed:
                        raise EpisodeError("memdose is stopping, so the agent was not started.")
                    self._groups.add(guard.pid)
                yield guard.pid
            finally:
                with self._lock:
                    self._groups.discard(guard.pid)
                    _kill_group(guard.pid)


def _wait(agent: "subprocess.Popen[bytes]", timeout: float | None) -> int | None:
    try:
        return agent.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if agent.returncode is None:
            _kill_group(agent.pid)  # a wrapper such as timeout(1) moves to a group of its own
            agent.kill()
            agent.wait()


def _kill_group(group: int) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read(size).decode(errors="replace")
