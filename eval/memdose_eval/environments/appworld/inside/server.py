"""The fork server: loads the engine once, then forks a fresh worker for every episode.

A process can hold one world, and once it has evaluated a task it judges later attempts at that
task by the first one's database. So no worker is ever used twice.

memdose sends two sockets for each episode. The worker answers JSON lines on the first. The
second is a lease: when it closes, for whatever reason, the worker is killed.
"""

import ctypes
import gc
import json
import os
import resource
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import confinement  # type: ignore[import-not-found]  # beside this script

FAILURE_PREFIX = "Execution failed."
MAX_OUTPUT_CHARS = 1_000_000
"""Of one step. The agent is shown far less, so more would only fill memory."""
MAX_MEMORY_BYTES = 4 << 30
"""Of one worker, so that runaway code fails before the machine does."""
PR_SET_PDEATHSIG = 1


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    workers: dict[socket.socket, int] = {}
    try:
        warm_up(sys.argv[2])
        control.sendall(b"ready\n")
        serve(control, workers)
    except ConnectionError:
        pass  # memdose has gone, and only the cleaning up is left
    finally:
        for pid in workers.values():
            kill_worker(pid)
    shutil.rmtree(os.environ["APPWORLD_ROOT"], ignore_errors=True)
    os._exit(0)


def warm_up(task_id: str) -> None:
    """Open and close one world, so that every worker inherits the engine's imports and caches."""
    gc.disable()  # loading makes much that lives and little garbage
    from appworld import AppWorld
    from appworld.apps import get_all_apps, model_lib
    from appworld.requester import _get_api_name_to_doc

    with AppWorld(task_id=task_id, experiment_name="warm-up") as world:
        world.execute("print(apis.supervisor.show_active_task())")
        world.execute("apis.supervisor.no_such_api()")
    for app in get_all_apps(skip_admin=True):
        _get_api_name_to_doc(app, include_private_apis=True)
    AppWorld.close_all()
    model_lib.CachedDBHandler.reset()
    model_lib.get_direct_cached_sqlite3_connection.cache_clear()  # SQLite must not cross a fork
    confinement.has_landlock()  # loads the library once, for all workers
    gc.freeze()  # or each worker's collector would touch, and so copy, every inherited page
    gc.enable()


def serve(control: socket.socket, workers: dict[socket.socket, int]) -> None:
    waiting = selectors.PollSelector()
    waiting.register(control, selectors.EVENT_READ)
    while True:
        ready = {key.fileobj for key, _ in waiting.select()}
        for lease in [lease for lease in workers if lease in ready]:
            kill_worker(workers.pop(lease))
            waiting.unregister(lease)
            lease.close()
        if control not in ready:
            continue
        message, descriptors, _, _ = socket.recv_fds(control, 1, 2)
        if not message:
            return
        channel, lease = (socket.socket(fileno=descriptor) for descriptor in descriptors)
        server = os.getpid()
        pid = os.fork()
        if pid == 0:
            for other in (control, lease, *workers):
                other.close()
            run_worker(channel, server)
        channel.close()
        workers[lease] = pid
        waiting.register(lease, selectors.EVENT_READ)


def kill_worker(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)  # and anything that its code started
    os.waitpid(pid, 0)


def run_worker(channel: socket.socket, server: int) -> NoReturn:
    """Run a worker until it exits. It must never return into the server's loop."""
    leave = os._exit  # the engine's safety guard replaces such functions
    try:
        os.setpgid(0, 0)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            with suppress(ValueError):  # a lower limit is in force already
                resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        if os.getppid() == server:
            answer_requests(channel)
    finally:
        if sys.exception():
            traceback.print_exc()
        leave(0)


def answer_requests(channel: socket.socket) -> None:
    world = None
    for line in channel.makefile("rb"):
        request = json.loads(line)
        try:
            if request["do"] == "open":
                confine(request)
                world = open_world(request)
                reply: dict[str, Any] = {"pid": os.getpid()}
            elif request["do"] == "execute":
                reply = execute(world, request["code"])
            else:
                reply = evaluate(world, request["keep"])
        except Exception as failure:  # noqa: BLE001 - memdose raises it
            reply = {"failure": f"{type(failure).__name__}: {failure}"}
        channel.sendall(json.dumps(reply).encode() + b"\n")


def confine(request: dict[str, Any]) -> None:
    """Make the episode's output folder the only one that this process can write to."""
    root = Path(os.environ["APPWORLD_ROOT"])
    folder = root / "experiments" / "outputs" / request["experiment"]
    folder.mkdir(parents=True)
    os.chdir(folder)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    data = ("api_docs", "base_dbs", f"tasks/{request['task']}")
    readable = confinement.readable_paths(root / "data" / part for part in data)
    if confinement.has_landlock():
        confinement.apply_landlock(folder, readable)
    confinement.add_audit_hook(folder, readable)


def open_world(request: dict[str, Any]) -> Any:
    from appworld import AppWorld

    world = AppWorld(
        task_id=request["task"],
        experiment_name=request["experiment"],
        timeout_seconds=request["timeout"],
        load_ground_truth=False,
    )
    world.save_logs = partial(save_logs, world) if request["keep"] else lambda: None
    if request["signed_in"]:
        stay_signed_in(world)
    return world


def save_logs(world: Any) -> None:
    """Save the logs. The engine's own method breaks on `...` or half a character in them."""
    for call in world.requester.requests:
        text = json.dumps(call, default=repr, skipkeys=True)
        call.update(json.loads(text, parse_int=lambda n: int(n) if len(n) < 19 else n))
    for step in world.environment_io:
        step.update({side: encodable(text) for side, text in step.items()})
    type(world).save_logs(world)


def encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def stay_signed_in(world: Any) -> None:
    """Pass the supervisor's `access_token` to every function that takes one."""
    send = world.requester.request
    supervisor = world.task.supervisor
    accounts = send("supervisor", "show_account_passwords", track=False)
    passwords = {account["account_name"]: account["password"] for account in accounts}
    tokens: dict[str, str] = {}

    def request(_app_name: str, _api_name: str, **arguments: Any) -> Any:
        doc = world.task.api_docs.get(_app_name, {}).get(_api_name, {})
        if any(parameter["name"] == "access_token" for parameter in doc.get("parameters", ())):
            if _app_name not in tokens:
                name = supervisor.phone_number if _app_name == "phone" else supervisor.email
                login = {"username": name, "password": passwords[_app_name]}
                tokens[_app_name] = send(_app_name, "login", track=False, **login)["access_token"]
            arguments["access_token"] = tokens[_app_name]
        return send(_app_name, _api_name, **arguments)

    world.requester.request = request


def execute(world: Any, code: str) -> dict[str, Any]:
    try:
        text = world.execute(encodable(code))
    except OSError:
        raise
    except BaseException as failure:  # noqa: BLE001 - the agent is told
        # The engine lets some faults of the code through: KeyboardInterrupt, or nesting too deep to
        # parse. They are the agent's, so the step is finished here as the engine would have.
        text = f"{FAILURE_PREFIX} Traceback:\n{type(failure).__name__}: {failure}"
        world.safety_guard.disable()
        world._save_state(world.output_db_home_path_on_disk)
    text = encodable(text)
    if len(text) > MAX_OUTPUT_CHARS:
        text = f"{text[:MAX_OUTPUT_CHARS]}\n[{len(text) - MAX_OUTPUT_CHARS:,} more characters cut]"
    return {
        "text": text,
        "error": text.startswith(FAILURE_PREFIX),
        "completed": world.task_completed(),
    }


def evaluate(world: Any, report: bool) -> dict[str, Any]:
    from appworld import evaluate_task

    tests = evaluate_task(
        task_id=world.task_id, experiment_name=world.experiment_name, save_report=report
    )
    world.models.reset_db_home_path()  # the evaluator may leave the apps on the starting state
    # A trace is the evaluator's own code, a rule, and then what the assertion said.
    said = [(f["requirement"], f["trace"].rpartition("----------")[2]) for f in tests.failures]
    return {
        "success": tests.success,
        "passed": tests.pass_count,
        "total": tests.num_tests,
        "failures": "\n".join(" ".join(f"Not so: {what} {why}".split()) for what, why in said),
    }


if __name__ == "__main__":
    main()
