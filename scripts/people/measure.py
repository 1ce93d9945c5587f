"""What the people miner finds in the held-apart messages, and in the user turns of any logs.

python scripts/people/measure.py [LOGS...]
"""

import sys
import time
from collections import Counter

from train import examples

from distill.miners.people.classifier import Classifier
from distill.miners.people.statements import statements_of
from distill.readers.read import ReadOptions, ReadReport, read_runs
from distill.run import Run, Step


def fate(statements):
    if any(not (statement.doubt or statement.unsure) for statement in statements):
        return "delivered"
    return "review" if statements else "nothing"


def held_apart():
    fates = Counter()
    for text, label in examples("held_apart.txt"):
        steps = (Step("user", "Help me."), Step("agent", "Done."), Step("user", text))
        run = Run(id="r", task_id="t", scenario="t", task="Help me.", steps=steps)
        fates[label, fate(list(statements_of(run, Classifier())))] += 1
    for (label, outcome), count in sorted(fates.items()):
        print(f"{label}: {outcome} {count}")


def logs(path):
    runs = list(read_runs([path], ReadOptions(), ReadReport()))
    turns = [s.text for run in runs for s in run.steps if s.kind == "user" and not s.harness]
    started = time.process_time()
    found = [statement for run in runs for statement in statements_of(run, Classifier())]
    seconds = time.process_time() - started
    print(f"\n{path}: {len(turns)} user turns, {seconds:.1f} CPU seconds")
    for statement in found:
        print(f"  {fate([statement])}: {statement.text}")


if __name__ == "__main__":
    held_apart()
    for path in sys.argv[1:]:
        logs(path)
