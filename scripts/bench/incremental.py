"""What `memdose mine` costs when a few runs are added.

The runs are copies of a real log's, each under its own task id, or else simulated.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_distill.readers.plain import record_from_run
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from tests.support.planted import generate
from tests.support.planted_domains import TUNED


def seconds_to_mine(runs, library: Path) -> float:
    log = library.with_suffix(".jsonl")
    log.write_text("".join(json.dumps(record_from_run(run)) + "\n" for run in runs))
    command = [sys.executable, "-m", "memdose", "mine", log, "--library", library]
    # An installed package has its bytecode, and a checkout should be allowed to keep its own.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env) as process:
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return used.ru_utime + used.ru_stime


def copies(runs, count):
    for number, run in enumerate(islice(cycle(runs), count)):
        task = f"{run.task_id}-{number // len(runs)}"
        yield replace(run, id=f"copy-{number}", task_id=task, scenario=task)


def main(logs: list[str], size: int, folder: Path) -> None:
    real = list(read_runs(logs, ReadOptions(), ReadReport())) if logs else []
    simulated = chain.from_iterable(zip(*(generate(d, size) for d in TUNED), strict=True))
    runs = list(copies(real, size + 10) if real else islice(simulated, size + 10))
    whole = seconds_to_mine(runs[:size], folder / "many")
    more = seconds_to_mine(runs[size:], folder / "many")
    print(f"{size:,} runs: {whole:.1f} s of CPU. 10 more: {more:.1f} s, or {more / whole:.0%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*")
    parser.add_argument("--runs", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.logs, options.runs, Path(scratch))
