"""Whether recording loses runs in a crowd, and the delay that an agent sees.

    python scripts/bench/recording.py [--processes 20] [--runs 10000] [--kills 8]

The agent is LangChain's. Its model is a script that answers at once, so a run is two model calls
and one tool call with a result of 1 KB. The delay is measured first, on one agent alone.
"""

import argparse
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import memdose
from tests.support.crowd import make_agent, record_in_a_crowd

TIMED_RUNS = 500
LOCK_SECONDS = 8


def measure_delay(folder):
    """Time the three cases in turns, so that a change in the machine's load reaches all alike."""
    free, locked = (memdose.Library(folder / name).path for name in ("free", "locked"))
    cases = {"without memdose": None, "library free": free, "library locked": locked}
    agents = {name: make_agent(library) for name, library in cases.items()}
    times = {name: [] for name in cases}
    with closing(sqlite3.connect(locked / "library.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        for number in range(TIMED_RUNS + 1):
            for name, run in agents.items():
                start = time.perf_counter()
                run(f"run-{number}")
                times[name].append(1000 * (time.perf_counter() - start))
    bare = np.median(times["without memdose"])
    print(f"{'ms a run':16} {'first':>7} {'median':>7} {'p99':>7} {'max':>7} {'ratio':>6}")
    for name, (first, *rest) in times.items():
        median, p99, most = np.percentile(rest, [50, 99, 100])
        print(f"{name:16} {first:7.1f} {median:7.1f} {p99:7.1f} {most:7.1f} {median / bare:6.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=20)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=8)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure_delay(Path(scratch))
        sys.stdout.flush()
        folder = Path(scratch) / "crowd"
        tally = record_in_a_crowd(folder, given.processes, given.runs, given.kills, LOCK_SECONDS)
    for name, value in asdict(tally).items():
        print(f"{name.replace('_', ' '):16} {value:7,}")
    return int(bool(tally.lost or tally.doubled))


if __name__ == "__main__":
    sys.exit(main())
