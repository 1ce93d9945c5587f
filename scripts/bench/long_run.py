"""What `memdose mine` costs for one simulated run of 4,000 steps, and for one of 40,000."""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_distill.records import Run, Step
from scripts.bench.incremental import seconds_to_mine


def steps_of(count):
    """Look-ups that each show new ids, changes that use them, errors, retries and new requests."""
    rng = random.Random(0)
    for number in range(count // 10):
        ids = [f"X{rng.randrange(10**8)}" for _ in range(30)]
        tool, day = f"ship_{'abcdefghij'[number % 10]}", rng.randint(1, 28)
        yield Step("user", f"Ship batch {number}.") if number % 50 == 0 else Step("agent", "Next.")
        yield Step("call", json.dumps({"ids": ids}), "list_orders", {"batch": number})
        wrong = {"order_id": ids[0], "day": f"{day}.03.2031"}
        yield Step("call", f"Order {ids[0]}: bad day", tool, wrong, error=True)
        for id in ids[:5]:
            yield Step("call", '{"sent": 1}', tool, {"order_id": id, "day": f"2031-03-{day:02}"})
        yield Step("call", f"{ids[1]} is not packed", "bash", {"command": "make label"}, error=True)
        yield Step("call", "ok", "bash", {"command": f"make pack ID={ids[1]} && make label"})


def seconds(count, folder):
    run = Run(
        id="long",
        task_id="long",
        scenario="long",
        task="Ship batch 0.",
        steps=tuple(steps_of(count)),
        success=False,
    )
    return seconds_to_mine([run], Path(folder, f"steps-{count}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40_000)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as scratch:
        start, short, long = (seconds(count, scratch) for count in (10, steps // 10, steps))
    print(f"{steps // 10:,} steps: {short:.1f} s of CPU. {steps:,} steps: {long:.1f} s.")
    net = (long - start) / (short - start)
    print(f"That is {long / short:.1f} times as much, or {net:.1f} times with starting up aside.")
