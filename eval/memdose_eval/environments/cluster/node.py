"""The Ray actor on each node: the same pool and processes that a single machine uses."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from uuid import uuid4

from dosing.errors import InputError
from dosing.task import Task
from memdose_eval.agents.loop import Observation
from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.install import setup
from memdose_eval.environments.appworld.pool import WorldPool
from memdose_eval.environments.appworld.world import Evaluation, World
from memdose_eval.environments.own_agent.process import Exit, Processes


class Node:
    """Its children watch pipes that only it holds, so they end when Ray ends it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._pool: WorldPool | None = None
        self._worlds: dict[str, tuple[World, ExitStack]] = {}
        self._processes = Processes()

    def open(self, dataset: str, task: Task, fingerprint: str) -> str:
        with self._lock:
            if self._pool is None:
                setup()
                self._dataset = open_dataset(dataset)
                self._pool = WorldPool(self._dataset, self._size)
        if self._dataset.fingerprint(task) != fingerprint:
            raise InputError(
                f"A Ray node has another version of the task {task.id}. Install the same memdose, "
                "and the same data, on every node."
            )
        handle, stack = uuid4().hex, ExitStack()
        self._worlds[handle] = stack.enter_context(self._pool.world(task)), stack
        return handle

    def execute(self, handle: str, code: str) -> Observation:
        return self._worlds[handle][0].execute(code)

    def evaluate(self, handle: str) -> Evaluation:
        return self._worlds[handle][0].evaluate()

    def close(self, handle: str) -> None:
        self._worlds.pop(handle)[1].close()

    def command(
        self,
        folder: str,
        arguments: Sequence[str],
        stdin: str,
        api_base: str | None,
        timeout: float | None,
    ) -> Exit:
        try:
            os.chdir(folder)
        except OSError as error:
            raise InputError(
                f"A Ray node cannot enter {folder}. Your agent has to be at the same path on "
                "every node."
            ) from error
        return self._processes.run(arguments, stdin, api_base, timeout, {})
