"""Kill real memdose commands at random points, and see what resuming them costs.

The model is scripted and deterministic, so an unbroken run says what the result must be.
"""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.resources import files

import psutil

from memdose_distill.library.store import Store
from memdose_dosing.storage import digest
from tests.support.model_server import ScriptedServer, prompt_text
from tests.support.scripted_solver import MODEL, asked, block, solve

CONCURRENCY = 2
AGENT = """
import json, os, sys, urllib.request
asked = json.load(sys.stdin)
body = json.dumps({"messages": [{"role": "user", "content": json.dumps(asked)}]}).encode()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
reply = json.load(opener.open(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
print(json.dumps({"success": reply["choices"][0]["message"]["content"] == "yes", "tokens": 9}))
"""


def _teach(request):
    lesson = {"steps": [1], "kind": "strategy", "when": "calling a tool"}
    lesson["text"] = "Read the request again before you call anything."
    return json.dumps({"lessons": [lesson]})


def _act(request):
    if len(request["messages"]) < 6:
        return block(f"print({len(request['messages'])})", finish=False)
    return solve(request) if asked(request).id.endswith(("1", "2")) else block("pass")


def _judge(request):
    return "yes" if int(digest(prompt_text(request)), 16) % 3 else "no"


def _command(name, folder):
    if name == "mine":
        return ["mine", str(files("memdose_data") / "sample-runs.jsonl")]
    if name == "run":
        return ["run", "--env", "practice", "--split", "train", "--limit", "3"]
    (folder / "agent.py").write_text(AGENT)
    tasks = [{"id": f"t{n}", "instruction": f"Tidy the desk {n}"} for n in range(16)]
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    (folder / "advice.md").write_text("- Tidy the desk from the left.\n")
    assert start(["import", "advice.md"], folder).wait() == 0
    agent = shlex.join([sys.executable, "-S", "agent.py"])
    return ["calibrate", "--env", "command", "--tasks", "tasks.jsonl", "--command", agent]


def command(name, folder, server):
    folder.mkdir(parents=True, exist_ok=True)
    reach = ["--model", MODEL, "--api-base", server.url, "--concurrency", str(CONCURRENCY)]
    return [*_command(name, folder), *reach]


def server_for(name):
    return ScriptedServer({"mine": _teach, "run": _act, "calibrate": _judge}[name], delay=0.1)


def start(arguments, folder):
    with (folder / "output").open("w") as output:
        return subprocess.Popen(
            [sys.executable, "-m", "memdose", *arguments, "--library", "library"],
            cwd=folder,
            stdout=output,
            stderr=subprocess.STDOUT,
        )


def signal_after(process, server, requests, pause, number=signal.SIGKILL):
    """Returns the processes that it left behind, or `None` if it had finished already."""
    wanted = len(server.requests) + requests
    while len(server.requests) < wanted and process.poll() is None:
        time.sleep(0.01)
    time.sleep(pause)
    if process.poll() is not None:
        return None
    children = psutil.Process(process.pid).children(recursive=True)
    os.kill(process.pid, number)
    process.wait()
    return survivors(children)


def survivors(processes, seconds=30):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(running, processes))


def state(folder):
    """All that the library concluded."""
    with Store.open(folder / "library") as store:
        episodes = sorted((e.key, e.success, e.usage) for e in store.episodes())
        runs = sorted(run.id for run in store.runs())
        return runs, store.guidelines(), episodes, store.prescriptions()


@dataclass
class Outcome:
    kills: int = 0
    differing: int = 0
    """Finished jobs whose library is not that of the unbroken one."""
    paid_again: int = 0
    left_behind: int = 0


def kill_repeatedly(name, folder, kills, seed=0):
    """Repeats the job, in a new library whenever it finishes, until it has been killed enough."""
    chance, outcome = random.Random(seed), Outcome()
    with server_for(name) as server:
        unbroken = folder / "unbroken"
        code = start(command(name, unbroken, server), unbroken).wait()
        assert code == 0, (unbroken / "output").read_text()
        calls = len(server.requests)
        while outcome.kills < kills:
            here = folder / f"broken-{outcome.kills}-{len(server.requests)}"
            arguments, before = command(name, here, server), len(server.requests)
            while True:
                process = start(arguments, here)
                point = chance.randrange(calls // 2), chance.uniform(0, 0.3)
                left = signal_after(process, server, *point) if outcome.kills < kills else None
                if left is None:
                    break
                outcome.kills += 1
                outcome.left_behind += len(left)
            assert process.wait() == 0, (here / "output").read_text()
            outcome.differing += state(here) != state(unbroken)
            outcome.paid_again += len(server.requests) - before - calls
    return outcome
