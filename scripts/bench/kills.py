"""Kill `mine`, `run` and `calibrate` at random points, against a scripted model."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_eval.environments.appworld.install import setup
from tests.support.killing import CONCURRENCY, kill_repeatedly

SHARES = {"mine": 0.36, "run": 0.24, "calibrate": 0.4}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    setup()
    for name, share in SHARES.items():
        with tempfile.TemporaryDirectory() as folder:
            found = kill_repeatedly(name, Path(folder), round(kills * share))
        print(
            f"{name}: {found.kills} kills; {found.differing} results differ from an unbroken run; "
            f"{found.paid_again} calls paid again, of at most {found.kills * CONCURRENCY} in "
            f"flight; {found.left_behind} processes left behind",
            flush=True,
        )
