"""How often the nightly job raises a false alarm, and how soon it stops a harmful pack.

The traffic is SIMULATED: 150 runs a day, of which 65% pass without the new pack. It is judged
every night.

    python scripts/bench/nightly.py [STREAMS]
"""

import sys
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[2]))

from memdose_eval.experiments.live import compare_live
from tests.support.traffic import traffic

NIGHTS = 30


def alarm_night(loss, baseline_share, nights_a_pack, seed):
    runs = []
    for night in range(1, NIGHTS + 1):
        runs += traffic(150, 0.65, 0.65 - loss, baseline_share, seed, day=night)
        if compare_live(runs)[0].harm_proven:
            return night
        if night % nights_a_pack == 0:
            runs = []
    return None


streams = int(sys.argv[1]) if sys.argv[1:] else 100
print("True loss  Baseline  New pack every  Months with an alarm  Median night")
for loss, share, every in (
    (0, 0.5, 7),
    (0, 0.1, 7),
    (0.1, 0.5, 30),
    (0.3, 0.5, 30),
    (0.3, 0.1, 30),
):
    nights = [n for seed in range(streams) if (n := alarm_night(loss, share, every, seed))]
    night = median(nights) if loss and nights else "-"
    alarms = len(nights) / streams
    print(f"{loss * 100:9.0f}  {share:8.0%}  {every:9} days  {alarms:20.1%}  {night:>12}")
