"""The controller's handle on one running `inside/server.py`."""

import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distill.gateway.errors import JobStopped
from dosing.errors import InputError
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.dataset import Dataset
from memdose_eval.episodes.environment import EpisodeError

_START_SECONDS = 600
_STOP_SECONDS = 20


class ForkServer:
    """Starts loading at once. It and its workers end when this process does, however that is."""

    def __init__(self, dataset: Dataset) -> None:
        first = next((task for split in dataset.splits for task in dataset.tasks(split)), None)
        if first is None:
            raise InputError(f"{dataset.root / 'data' / 'datasets'} lists no tasks.")
        # A root of its own: no two servers share an output, and the data may be read-only.
        self.root = engine.scratch_root()
        (self.root / "data").symlink_to(dataset.root / "data")
        self._log = self.root / "server.log"
        self._lock = threading.Lock()
        self._ready = False
        self._failure = ""
        self._control, theirs = socket.socketpair()
        script = engine.SCRIPTS / "server.py"
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [engine.engine_python(), script, str(theirs.fileno()), first.id],
                cwd=self.root,
                env=engine.engine_environment(self.root),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the controller to handle
            )

    @property
    def alive(self) -> bool:
        return not self._failure and self._process.poll() is None

    @contextmanager
    def worker(self) -> Iterator[socket.socket]:
        """The line to a fresh worker, which is dead by the time the block is left."""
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
            self._process.wait(_STOP_SECONDS if self._ready else 0)
        self._process.kill()
        self._process.wait()
        self._control.close()
        shutil.rmtree(self.root, ignore_errors=True)

    def _send(self, descriptors: list[int]) -> None:
        with self._lock:
            if not self._failure:
                try:
                    self._control.settimeout(_START_SECONDS)
                    self._ready = self._ready or bool(self._control.recv(16))
                    socket.send_fds(self._control, [b"w"], descriptors)
                    return
                except OSError as failure:
                    said = engine.last_line(self._log) if self._log.exists() else ""
                    self._failure = said or str(failure)
        if not self._ready:  # every other episode would wait for it, only to fail the same way
            raise JobStopped(
                f"The AppWorld engine did not start ({self._failure}). Check the data, or remove "
                f"{engine.home()} and run: memdose appworld setup"
            )
        raise EpisodeError(f"The AppWorld engine is no longer running ({self._failure}).")

    def _release(self, lease: socket.socket) -> None:
        """The server closes its end of the lease once it has reaped the worker."""
        lease.settimeout(_STOP_SECONDS)
        try:
            lease.shutdown(socket.SHUT_WR)
            lease.recv(1)
        except TimeoutError:
            self._failure = "it stopped answering"
        except OSError:
            pass  # the server is dead, which `alive` tells the pool
