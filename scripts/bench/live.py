"""How often SIMULATED traffic, looked at after every 50 runs, proves a gain within 1,500.

python scripts/bench/live.py [STREAMS]
"""

import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.traffic import ever_proven, traffic

CASES = ((0.425, 0.15, 0.5), (0.425, 0.15, 0.1), (0.5, 0, 0.5), (0.9, 0, 0.1))

if __name__ == "__main__":
    streams = int(sys.argv[1]) if sys.argv[1:] else 200
    for rate, gain, holdout in CASES:
        proven = fmean(
            ever_proven(traffic(1500, rate, rate + gain, holdout, seed)) for seed in range(streams)
        )
        print(f"SIMULATED: {rate:.1%} + {gain:.0%}, {holdout:.0%} held out: {proven:.1%} proven")
