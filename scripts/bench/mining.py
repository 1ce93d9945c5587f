"""`memdose mine` without a model, from a file to a saved library: simulated runs at two sizes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_distill.readers.plain import record_from_run
from tests.support.planted import generate
from tests.support.planted_domains import TUNED


def measure(size):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "runs.jsonl")
        with log.open("w") as file:
            for domain in TUNED:
                for run in generate(domain, -(-size // len(TUNED))):
                    print(json.dumps(record_from_run(run)), file=file)
        command = [sys.executable, "-m", "memdose", "mine", log, "--library", folder, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            mined = json.load(process.stdout)
            used = os.wait4(process.pid, 0)[2]
    seconds = used.ru_utime + used.ru_stime
    print(
        f"{mined['runs']:,} runs: {mined['guidelines']} guidelines, {seconds:.0f} s of CPU, "
        f"{used.ru_maxrss / 1024:.0f} MB at the peak",
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    runs = parser.parse_args().runs
    small, large = measure(runs // 10), measure(runs)
    print(f"Ten times the runs took {large / small:.1f} times the CPU.")
