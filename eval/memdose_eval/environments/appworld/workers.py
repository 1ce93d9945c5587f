"""Run AppWorld tasks in worker processes.

A *world* is one task's apps and databases. A process can hold only one, so a fork server loads the
engine once, and forks a fresh worker for each. All deadlines are kept on this side, because an open
world freezes the clocks of its process.
"""

import json
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from memdose_distill.llm.errors import JobStopped
from memdose_dosing.errors import InputError
from memdose_dosing.records import Task
from memdose_eval.agents.code_agent import Observation
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.dataset import OUTPUTS, Dataset
from memdose_eval.environments.virtualenv import failure_cause
from memdose_eval.episodes import limits
from memdose_eval.episodes.protocol import EpisodeError

_GITIGNORE = "*\n!leaderboard.bundle\n"
"""AppWorld's licence lets outputs be shared only in the encrypted file from `appworld pack`."""


class WorldPool:
    """Opens worlds for many episodes at once. Use it in a `with` block, from any thread."""

    def __init__(
        self,
        dataset: Dataset,
        size: int,
        *,
        step_timeout: int = limits.STEP_TIMEOUT_SECONDS,
        grace: float = limits.WORKER_GRACE_SECONDS,
    ) -> None:
        """Make a pool. Nothing starts before the first world is opened.

        Args:
            dataset: The tasks' data.
            size: The most worlds that are open at once.
            step_timeout: Seconds after which the engine stops a step. The agent sees an error.
            grace: Seconds after that at which a silent worker counts as hung.
        """
        if size < 1 or step_timeout < 1:
            raise InputError("A pool needs a size and a step timeout of at least 1.")
        self._dataset, self._step_timeout, self._grace = dataset, step_timeout, grace
        self._slots = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._server: ForkServer | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._closed = True
            if self._server:
                self._server.close()

    @contextmanager
    def world(self, task: Task, experiment: str | None = None) -> Iterator["World"]:
        """Open a fresh world for a task.

        Args:
            task: The task.
            experiment: Keep the outputs under this name in the data set's root, where
                `appworld evaluate` looks for them. Without it they are removed.
        """
        kept = None if experiment is None else self._dataset.experiment_folder(experiment)
        with self._slots:
            server = self._running_server()
            outputs = server.root / OUTPUTS / uuid4().hex
            open_request = {
                "task": task.id,
                "experiment": outputs.name,
                "signed_in": bool(task.data.get("signed_in")),
                "timeout": self._step_timeout,
                "keep": bool(experiment),
            }
            deadline = self._step_timeout + self._grace
            try:
                with server.worker() as channel:
                    yield World(channel, open_request, deadline)
                if kept:
                    self._keep_outputs(outputs, kept, task)
            finally:
                shutil.rmtree(outputs, ignore_errors=True)

    def _running_server(self) -> "ForkServer":
        with self._lock:
            if self._closed:
                raise EpisodeError("The pool of AppWorld workers is closed.")
            if self._server and not self._server.alive:
                self._server.close()
                self._server = None
            self._server = self._server or ForkServer(self._dataset)
            return self._server

    def _keep_outputs(self, outputs: Path, experiment: Path, task: Task) -> None:
        kept = experiment / "tasks" / task.id
        with self._lock:
            shutil.rmtree(kept, ignore_errors=True)
            kept.parent.mkdir(parents=True, exist_ok=True)
            (experiment / ".gitignore").write_text(_GITIGNORE)
            shutil.move(outputs / "tasks" / task.id, kept)


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The verdict of AppWorld's evaluator, with how many of its requirements were met."""

    success: bool
    passed: int
    total: int
    failures: str = field(default="", compare=False)
    """A line for each requirement that failed. It gives the answer away, so no agent sees it."""


class World:
    """One open task: memdose's end of the connection to its worker. One thread uses it."""

    def __init__(
        self, channel: socket.socket, open_request: dict[str, Any], deadline: float
    ) -> None:
        self._channel, self._deadline = channel, deadline
        self._task, self._keep = open_request["task"], open_request["keep"]
        self._failure = ""
        self.pid: int = self._send("open", **open_request)["pid"]

    def execute(self, code: str) -> Observation:
        """Run a block of code. Variables are kept from one block to the next."""
        return Observation(**self._send("execute", code=code))

    def evaluate(self) -> Evaluation:
        """Judge the world as it is now, with AppWorld's own evaluator."""
        return Evaluation(**self._send("evaluate", keep=self._keep))

    def _send(self, action: str, **fields: object) -> dict[str, Any]:
        # After a failure nothing more is sent, since a late reply would pass for the next one.
        if not self._failure:
            try:
                reply = self._exchange({"do": action, **fields})
            except TimeoutError:
                self._failure = f"gave no answer to '{action}' in {self._deadline:g} s"
            except (OSError, EOFError):
                self._failure = f"died during '{action}'"
            else:
                if "failure" not in reply:
                    return reply
                cause = " ".join(reply["failure"].split())[: limits.CAUSE_CHARS]
                self._failure = f"failed during '{action}': {cause}"
        raise EpisodeError(f"The AppWorld worker of task {self._task} {self._failure}.")

    def _exchange(self, request: dict[str, object]) -> dict[str, Any]:
        until = time.monotonic() + self._deadline
        self._channel.settimeout(self._deadline)
        self._channel.sendall(json.dumps(request).encode() + b"\n")
        line = bytearray()
        while not line.endswith(b"\n"):
            self._channel.settimeout(max(until - time.monotonic(), 0.001))
            if not (chunk := self._channel.recv(1 << 16)):
                raise EOFError
            line += chunk
        return dict(json.loads(line))


class ForkServer:
    """A running `inside/server.py`. It and its workers end when this process does, even killed."""

    def __init__(self, dataset: Dataset) -> None:
        first = next((task for split in dataset.splits for task in dataset.tasks(split)), None)
        if first is None:
            raise InputError(f"{dataset.root / 'data' / 'datasets'} lists no tasks.")
        # A root of its own: no two servers share an output, and the data may be read-only.
        self.root = engine.make_scratch_root()
        (self.root / "data").symlink_to(dataset.root / "data")
        self._log = self.root / "server.log"
        self._lock = threading.Lock()
        self._ready = False
        self._failure = ""
        self._control, theirs = socket.socketpair()
        script = engine.SCRIPTS / "server.py"
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [engine.virtualenv().python, script, str(theirs.fileno()), first.id],
                cwd=self.root,
                env=engine.variables(self.root),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for memdose to handle
            )

    @property
    def alive(self) -> bool:
        return not self._failure and self._process.poll() is None

    @contextmanager
    def worker(self) -> Iterator[socket.socket]:
        """Yield the connection to a fresh worker. The worker has ended when the block is left."""
        channel, their_channel = socket.socketpair()
        lease, their_lease = socket.socketpair()
        with channel, lease:
            with their_channel, their_lease:
                self._send([their_channel.fileno(), their_lease.fileno()])
            try:
                yield channel
            finally:
                self._release(lease)

    def close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(limits.SERVER_STOP_SECONDS if self._ready else 0)
        self._process.kill()
        self._process.wait()
        self._control.close()
        shutil.rmtree(self.root, ignore_errors=True)

    def _send(self, descriptors: list[int]) -> None:
        with self._lock:
            if not self._failure:
                try:
                    self._control.settimeout(limits.SERVER_START_SECONDS)
                    self._ready = self._ready or bool(self._control.recv(16))
                    socket.send_fds(self._control, [b"w"], descriptors)
                    return
                except OSError as failure:
                    log = self._log.read_text("utf-8", "replace") if self._log.exists() else ""
                    self._failure = failure_cause(log) or str(failure)
        if not self._ready:  # every other episode would wait for it, only to fail the same way
            raise JobStopped(
                f"The AppWorld engine did not start ({self._failure}). Check the data, or remove "
                f"{engine.home()} and run: memdose appworld setup"
            )
        raise EpisodeError(f"The AppWorld engine is no longer running ({self._failure}).")

    def _release(self, lease: socket.socket) -> None:
        """End a worker by closing its lease. The server closes the other end once it is gone."""
        lease.settimeout(limits.SERVER_STOP_SECONDS)
        try:
            lease.shutdown(socket.SHUT_WR)
            lease.recv(1)
        except TimeoutError:
            self._failure = "it stopped answering"
        except OSError:
            pass  # the server is dead, which `alive` tells the pool
