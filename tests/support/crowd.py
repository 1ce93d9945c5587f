"""Many LangChain agents record into one library while it is mined, locked, and they are killed.

The model is a script in the agent's process. Run as a module, this is one agent's process.
"""

import random
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import memdose

ROOT = Path(__file__).resolve().parents[2]
RESULT = "The order is open, and has not been shipped yet. " * 20


def texts(id):
    """What each step of a finished run says."""
    return [f"Where is order {id}?", RESULT, "It is on its way."]


def make_agent(library):
    """Return a function that does one run. With no library, the agent has no memdose."""
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    from memdose.integrations.langchain import Memdose

    class Script(BaseChatModel):
        _llm_type = "script"

        def bind_tools(self, *given, **named):
            return self

        def _generate(self, messages, *given, **named):
            call = {"name": "get_order", "args": {"id": 7}, "id": "c"}
            said = (
                AIMessage("", tool_calls=[call]) if len(messages) == 1 else AIMessage(texts(0)[2])
            )
            return ChatResult(generations=[ChatGeneration(message=said)])

    def get_order(id: int) -> str:
        """Look an order up."""
        return RESULT

    agent = create_agent(
        Script(), [get_order], middleware=[Memdose(library=library)] if library else []
    )
    return lambda id: agent.invoke({"messages": [("user", texts(id)[0])]}, {"thread_id": id})


@dataclass
class Tally:
    finished: int
    lost: int
    """Finished runs that are not in the library, or that lack a step."""
    doubled: int
    """Runs in which a step stands twice or out of place, and runs that nobody started."""
    cut_short: int
    """Runs that a kill ended, whose first steps are stored."""
    agents_killed: int
    mines: int
    mined: int


def _work(library, name, share, kill_after):
    """Have `share` runs finished, by a second process if the first is killed. Return their ids."""
    finished = []
    for attempt in ("a", "b"):
        command = [sys.executable, "-m", "tests.support.crowd", library, f"{name}{attempt}"]
        command.append(str(share - len(finished)))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
            for line in process.stdout:
                finished.append(line.strip())
                if attempt == "a" and len(finished) == kill_after:
                    time.sleep(0.007)  # into the next run
                    process.kill()
        if len(finished) >= share:
            break
    return finished


def _disturb(library, over, seconds):
    """Mine, hold the write lock, and kill a `mine`, in turns. Return how many were started."""
    command, mines = [sys.executable, "-m", "memdose", "mine", "--library", library], 0
    while not over.is_set():
        with closing(sqlite3.connect(Path(library) / "library.db", timeout=120)) as other:
            other.execute("BEGIN IMMEDIATE")
            mine = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            over.wait(seconds)
        mines += 1
        with suppress(subprocess.TimeoutExpired):
            mine.wait(0.3 if mines % 2 == 0 else None)
        mine.kill()
        mine.wait()
    return mines


def record_in_a_crowd(folder, processes, runs, kills, lock_seconds):
    library, over, rng = memdose.Library(folder), threading.Event(), random.Random(0)
    share = runs // processes
    points = [rng.randint(1, share // 2) if n < kills else None for n in range(processes)]
    with ThreadPoolExecutor(processes + 1) as pool:
        mines = pool.submit(_disturb, str(library.path), over, lock_seconds)
        try:
            work = [
                pool.submit(_work, str(library.path), f"p{n}", share, point)
                for n, point in enumerate(points)
            ]
            finished = {id for job in work for id in job.result()}
        finally:
            over.set()
    mined = memdose.mine(library).runs
    stored = {run.id: [step.text for step in run.steps] for run in library.runs()}
    whole = {id: [text.strip() for text in texts(id)] for id in stored.keys() | finished}
    stored = {id: [text.strip() for text in said] for id, said in stored.items()}
    return Tally(
        finished=len(finished),
        lost=sum(stored.get(id, [])[:3] != whole[id] for id in finished),
        doubled=sum(said != whole[id][: len(said)] for id, said in stored.items()),
        cut_short=len(stored.keys() - finished),
        agents_killed=len({id.partition("-")[0] for id in finished}) - processes,
        mines=mines.result(),
        mined=mined,
    )


if __name__ == "__main__":
    library, name, count = sys.argv[1:]
    run = make_agent(library)
    for number in range(int(count)):
        run(f"{name}-{number}")
        print(f"{name}-{number}", flush=True)
