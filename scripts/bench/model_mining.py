"""The model miner against a scripted server: its rate beside the ideal, and its prompt tokens.

    python scripts/bench/model_mining.py LOG [--tasks 320] [--delay 2] [--concurrency 32]

The log's tasks are repeated under new ids to make up `--tasks`. The server is a process of its
own, and replies with three fixed lessons, so grounding and saving take their real time.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from memdose_distill.library.store import Store
from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.miners.llm.mine import mine_with_model
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support.model_server import ScriptedServer

LESSON = {"steps": [2, 3], "kind": "strategy", "when": "making a change"}
LESSON["text"] = "Read the record and add up the amounts before you change anything."


def serve(pipe, delay):
    with ScriptedServer(lambda _: json.dumps({"lessons": [LESSON] * 3}), delay) as server:
        pipe.send(server.url)
        pipe.recv()


def repeated(tasks, count, label):
    return [
        [replace(run, id=f"{label}{number}-{run.id}") for run in runs]
        for number, runs in zip(range(count), cycle(tasks))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--tasks", type=int, default=320)
    parser.add_argument("--delay", type=float, default=2)
    parser.add_argument("--concurrency", type=int, default=32)
    options = parser.parse_args()
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs, options.delay), daemon=True).start()
    tasks = defaultdict(list)
    for run in read_runs([options.log], ReadOptions(), ReadReport()):
        tasks[run.task_id].append(run)
    settings = ModelSettings("openai/scripted", ours.recv(), concurrency=options.concurrency)
    with (
        tempfile.TemporaryDirectory() as folder,
        Store.open(Path(folder), create=True) as store,
        LLMClient(settings) as llm,
    ):
        warm_up, work = (
            repeated(tasks.values(), 1, "w"),
            repeated(tasks.values(), options.tasks, ""),
        )
        store.add_runs(run for runs in warm_up + work for run in runs)
        mine_with_model(warm_up, llm, store)  # start-up is set aside
        before, started, cpu = llm.usage, time.monotonic(), time.process_time()
        mined = mine_with_model(work, llm, store)
        wall, cpu = time.monotonic() - started, time.process_time() - cpu
    calls = llm.usage.calls - before.calls
    ideal = -(-calls // options.concurrency) * options.delay
    print(f"{calls} calls, {len(mined.failed)} failed, in {wall:.1f} s; ideal {ideal:.1f} s")
    print(f"rate: {ideal / wall:.0%} of ideal; CPU: {1000 * cpu / calls:.0f} ms a call")
    print(f"prompt tokens: {(llm.usage.input - before.input) / calls:,.0f} a task")


if __name__ == "__main__":
    main()
