"""The episode runner beside its ideal rate: real engine, agent and library, a scripted model."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.records import Selection
from memdose_eval.environments.appworld.install import setup
from memdose_eval.environments.registry import load_tasks, open_runner
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import EnvironmentOptions
from memdose_eval.episodes.runner import raise_for_errors
from tests.support.model_server import ScriptedServer
from tests.support.scripted_solver import MODEL, block

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--at-once", type=int, default=8)
    parser.add_argument("--waves", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--delay", type=float, default=2, help="seconds that a reply takes")
    options = parser.parse_args()
    setup()
    practice = EnvironmentOptions("practice", max_steps=options.steps)
    first, *tasks = load_tasks(practice, "train")[: 1 + options.at_once * options.waves]
    reply, nothing = block("print(apis.phone.show_alarms())", finish=False), Selection(dose="none")
    with (
        ScriptedServer(lambda _: reply) as server,
        tempfile.TemporaryDirectory() as folder,
        Store.open(folder, create=True) as store,
        open_runner(
            practice, ModelSettings(MODEL, server.url, concurrency=options.at_once), store
        ) as runner,
    ):
        started = time.monotonic()
        runner.run([Job(first, nothing)])
        server.delay, warm = options.delay, time.monotonic()
        episodes = runner.run([Job(task, nothing) for task in tasks])
        wall = time.monotonic() - warm
    raise_for_errors(episodes)
    ideal = sum(episode.usage.calls for episode in episodes) * options.delay / options.at_once
    print(f"start-up: {warm - started:.1f} s")
    print(f"{len(episodes)} episodes in {wall:.1f} s; ideal {ideal:.1f} s: {ideal / wall:.0%}")
