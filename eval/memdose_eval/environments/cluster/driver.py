"""The driver's side: hand each episode to the least busy node, and survive a node's death."""

import logging
import os
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from dosing.errors import InputError, MemdoseError, missing_extra
from dosing.task import Task
from memdose_eval.agents.loop import Observation
from memdose_eval.environments.appworld.dataset import Dataset
from memdose_eval.environments.appworld.world import Evaluation
from memdose_eval.environments.cluster.node import Node
from memdose_eval.environments.own_agent.process import Exit
from memdose_eval.episodes.environment import EpisodeError

Call = Callable[..., Any]
"""Calls a method of one `Node` by its name."""


class Cluster:
    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._actors: dict[str, Any] = {}
        self._busy: Counter[str] = Counter()

    @contextmanager
    def node(self) -> Iterator[Call]:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        with self._lock:
            # Asked each time, so that nodes may join and leave.
            cores = {n["NodeID"]: n["Resources"].get("CPU", 0) for n in ray.nodes() if n["Alive"]}
            if not any(cores.values()):
                raise EpisodeError("The Ray cluster has no live node with a CPU.")
            id = min((id for id in cores if cores[id]), key=lambda id: self._busy[id] / cores[id])
            if id not in self._actors:
                here = NodeAffinitySchedulingStrategy(id, soft=False)
                kind = ray.remote(Node).options(
                    num_cpus=0, max_concurrency=self._size + 1, scheduling_strategy=here
                )
                self._actors[id] = kind.remote(self._size)
            call = partial(self._call, id, self._actors[id])
            self._busy[id] += 1
        try:
            yield call
        finally:
            with self._lock:
                self._busy[id] -= 1

    def _call(self, id: str, actor: Any, method: str, *arguments: object) -> Any:
        import ray

        try:
            return ray.get(getattr(actor, method).remote(*arguments))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, MemdoseError):
                raise cause from None
            with self._lock:
                if self._actors.get(id) is actor:
                    del self._actors[id]
            why = str(cause or error).strip().splitlines()[-1]
            raise EpisodeError(f"The worker on the Ray node {id[:8]} was lost: {why}") from error


@dataclass(frozen=True, slots=True)
class _RemoteWorld:
    call: Call
    handle: str

    def execute(self, code: str) -> Observation:
        return cast(Observation, self.call("execute", self.handle, code))

    def evaluate(self) -> Evaluation:
        return cast(Evaluation, self.call("evaluate", self.handle))


@dataclass(frozen=True, slots=True)
class RemoteWorlds:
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
class RemoteProcesses:
    cluster: Cluster

    def run(
        self,
        arguments: Sequence[str],
        stdin: str,
        api_base: str | None,
        timeout: float | None,
        variables: Mapping[str, str],
    ) -> Exit:
        """`variables` name files of this machine, so a node does not get them."""
        with self.cluster.node() as call:
            return cast(Exit, call("command", str(Path.cwd()), arguments, stdin, api_base, timeout))

    def close(self) -> None:
        """Leaving the cluster ends the actors, and their commands with them."""


@contextmanager
def connect(address: str, size: int) -> Iterator[Cluster]:
    if not find_spec("ray"):
        raise missing_extra("ray", "--ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    from ray._private import worker

    # Ray has no public way to keep its news of dead workers off standard output, and out of --json.
    worker._worker_logs_enabled = False
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if port.isdecimal():  # Ray itself would keep trying a dead address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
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
