"""Run episodes on a Ray cluster (`--ray`).

The nodes run AppWorld's workers and users' commands. The library and the budget stay in the process
that the user started.
"""

import logging
import os
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

from memdose_dosing.errors import InputError, MemdoseError, missing_extra
from memdose_dosing.records import Task
from memdose_eval.agents.code_agent import Observation
from memdose_eval.environments.appworld.dataset import Dataset, open_dataset
from memdose_eval.environments.appworld.install import setup
from memdose_eval.environments.appworld.workers import Evaluation, World, WorldPool
from memdose_eval.environments.own_agent.process import CommandResult, LocalLauncher
from memdose_eval.episodes import limits
from memdose_eval.episodes.protocol import EpisodeError

NodeCall = Callable[..., Any]
"""Calls a method of one `Node` by its name."""


class Cluster:
    """Hands each episode to the least busy node, and survives the death of a node."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._actors: dict[str, Any] = {}
        self._busy: Counter[str] = Counter()

    @contextmanager
    def node(self) -> Iterator[NodeCall]:
        """Reserve a place on a node, and yield the function that calls its actor."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        with self._lock:
            # Asked each time, so that nodes may join and leave.
            cores = {n["NodeID"]: n["Resources"].get("CPU", 0) for n in ray.nodes() if n["Alive"]}
            if not any(cores.values()):
                raise EpisodeError("The Ray cluster has no live node with a CPU.")
            node_id = min(
                (node_id for node_id in cores if cores[node_id]),
                key=lambda node_id: self._busy[node_id] / cores[node_id],
            )
            if node_id not in self._actors:
                here = NodeAffinitySchedulingStrategy(node_id, soft=False)
                actor_class = ray.remote(Node).options(
                    num_cpus=0, max_concurrency=self._size + 1, scheduling_strategy=here
                )
                self._actors[node_id] = actor_class.remote(self._size)
            call = partial(self._call, node_id, self._actors[node_id])
            self._busy[node_id] += 1
        try:
            yield call
        finally:
            with self._lock:
                self._busy[node_id] -= 1

    def _call(self, node_id: str, actor: Any, method: str, *arguments: object) -> Any:
        import ray

        try:
            return ray.get(getattr(actor, method).remote(*arguments))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, MemdoseError):
                raise cause from None
            with self._lock:
                if self._actors.get(node_id) is actor:
                    del self._actors[node_id]
            reason = str(cause or error).strip().splitlines()[-1]
            raise EpisodeError(
                f"The worker on the Ray node {node_id[:8]} was lost: {reason}"
            ) from error


@dataclass(frozen=True, slots=True)
class _RemoteWorld:
    call: NodeCall
    handle: str

    def execute(self, code: str) -> Observation:
        return cast(Observation, self.call("execute", self.handle, code))

    def evaluate(self) -> Evaluation:
        return cast(Evaluation, self.call("evaluate", self.handle))


@dataclass(frozen=True, slots=True)
class RemoteWorlds:
    """Opens AppWorld's worlds on the nodes, in place of a local `WorldPool`."""

    cluster: Cluster
    dataset: Dataset

    @contextmanager
    def world(self, task: Task) -> Iterator[_RemoteWorld]:
        with self.cluster.node() as call:
            handle = call("open", self.dataset.name, task, self.dataset.fingerprint(task))
            try:
                yield _RemoteWorld(call, handle)
            finally:
                with suppress(EpisodeError):  # a lost node took the world with it
                    call("close", handle)


@dataclass(frozen=True, slots=True)
class RemoteLauncher:
    """Runs a user's command on a node. Leaving the cluster ends the actors and their commands."""

    cluster: Cluster

    def run(
        self,
        arguments: Sequence[str],
        stdin: str,
        variables: Mapping[str, str],
        timeout: float | None,
    ) -> CommandResult:
        with self.cluster.node() as call:
            result: CommandResult = call(
                "command", str(Path.cwd()), arguments, stdin, variables, timeout
            )
            return result


@contextmanager
def connect(address: str, size: int) -> Iterator[Cluster]:
    """Join the Ray cluster at `address`, to run up to `size` episodes at once."""
    if not find_spec("ray"):
        raise missing_extra("ray", "--ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    from ray._private import worker

    # Ray has no public way to keep its news of dead workers off standard output, and out of --json.
    worker._worker_logs_enabled = False
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if port.isdecimal():
            target = host.strip("[]"), int(port)
            socket.create_connection(target, limits.CLUSTER_CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {str(error).splitlines()[0]}. Start one with "
            "`ray start --head`, and give the address that it prints."
        ) from error
    try:
        yield Cluster(size)
    finally:
        ray.shutdown()


class Node:
    """The Ray actor on each node. It uses the same pool and launcher as a single machine.

    Its child processes watch pipes that only it holds, so they end when Ray ends it.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._pool: WorldPool | None = None
        self._worlds: dict[str, tuple[World, ExitStack]] = {}
        self._launcher = LocalLauncher()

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
        variables: Mapping[str, str],
        timeout: float | None,
    ) -> CommandResult:
        try:
            os.chdir(folder)
        except OSError as error:
            raise InputError(
                f"A Ray node cannot enter {folder}. Your agent has to be at the same path on "
                "every node."
            ) from error
        return self._launcher.run(arguments, stdin, variables, timeout)
