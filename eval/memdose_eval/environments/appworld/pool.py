"""Worlds for many episodes at once, each in a process of its own."""

import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from uuid import uuid4

from dosing.errors import InputError
from dosing.task import Task
from memdose_eval.environments.appworld.dataset import Dataset
from memdose_eval.environments.appworld.fork_server import ForkServer
from memdose_eval.environments.appworld.world import World
from memdose_eval.episodes.environment import EpisodeError

_OUTPUTS = Path("experiments", "outputs")


class WorldPool:
    """At most `size` worlds are open at once; `world` may be called from any thread.

    The engine stops a step after `step_timeout` seconds, which the agent sees as an error. A worker
    that is still silent `grace` seconds later is hung. Nothing starts before the first world, or
    `warm_up`.
    """

    def __init__(
        self, dataset: Dataset, size: int, *, step_timeout: int = 100, grace: float = 60
    ) -> None:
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

    def warm_up(self) -> None:
        """Have the engine load in the background, while the caller does something else."""
        self._running()

    @contextmanager
    def world(self, task: Task, experiment: str | None = None) -> Iterator[World]:
        """A fresh world. Its outputs are removed, unless they belong to a named `experiment`.

        Those are kept in the data set's root, where `appworld evaluate` looks for them.
        """
        if experiment is not None and not re.fullmatch(r"(?!.*memory)\w[\w.-]*", experiment):
            raise InputError(
                f"'{experiment}' cannot name an AppWorld experiment: use letters, digits, '_', '-' "
                "and '.', and not the word 'memory'."
            )
        with self._slots:
            server = self._running()
            outputs = server.root / _OUTPUTS / uuid4().hex
            opening = {
                "task": task.id,
                "experiment": outputs.name,
                "signed_in": bool(task.data.get("signed_in")),
                "timeout": self._step_timeout,
                "keep": bool(experiment),
            }
            deadline = self._step_timeout + self._grace
            try:
                with server.worker() as channel:
                    yield World(channel, opening, deadline)
                if experiment:
                    self._keep(outputs, experiment, task)
            finally:
                shutil.rmtree(outputs, ignore_errors=True)

    def _running(self) -> ForkServer:
        with self._lock:
            if self._closed:
                raise EpisodeError("The pool of AppWorld workers is closed.")
            if self._server and not self._server.alive:
                self._server.close()
                self._server = None
            self._server = self._server or ForkServer(self._dataset)
            return self._server

    def _keep(self, outputs: Path, experiment: str, task: Task) -> None:
        kept = self._dataset.root / _OUTPUTS / experiment / "tasks" / task.id
        with self._lock:
            shutil.rmtree(kept, ignore_errors=True)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(outputs / "tasks" / task.id, kept)
