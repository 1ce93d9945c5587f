"""What adding a turn costs at 10,000 turns beside 1,000, and a recall beside embedding its query.

    python scripts/bench/ledger/speed.py

The harness passes the whole history each time, and the ledger is on disk. Timed work uses the real
embedder. To save minutes, the turns between reuse the vector of a sentence with other digits.
"""

import re
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from memdose_distill.session.ledger import Ledger
from memdose_dosing.retrieval.embedder import load_embedder

QUERIES = ["Which port did we choose?", "Which port does svc_77 use?", "Why did the build fail?"]


class Thrifty:
    def __init__(self):
        self.real, self.known, self.timed = load_embedder(), {}, False
        self.name = self.real.name

    def embed(self, texts):
        key = re.sub(r"\d", "", texts[0])
        if self.timed or key not in self.known:
            self.known[key] = self.real.embed(texts)
        return np.array(self.known[key])


def turn(n):
    said = [
        f"Use port {10000 + n} for svc_{n}, because the default is taken.",
        f"Actually, move svc_{n - 1} to port {30000 + n}.",
        f"Never restart worker_{n} during a build.",
        f"Why does the build of module_{n} fail?",
    ]
    return [
        {"role": "user", "content": said[n % 4]},
        {"role": "tool", "content": f"job_{n} finished with {n % 7} warnings"},
        {"role": "assistant", "content": f"The build of module_{n} needed a newer compiler."},
    ]


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def grown(path, turns):
    ledger, history = Ledger(path), [m for n in range(turns) for m in turn(n)]
    ledger.add(history)
    return ledger, history


def main():
    embedder = Thrifty()
    with (
        patch("memdose_distill.session.ledger.load_embedder", lambda: embedder),
        tempfile.TemporaryDirectory() as folder,
    ):
        ledgers = {turns: grown(Path(folder, f"{turns}.db"), turns) for turns in (1000, 10000)}
        embedder.timed = True
        costs = {turns: [] for turns in ledgers}
        for n in range(10000, 10100):  # by turns, so that both meet the same machine
            for turns, (ledger, history) in ledgers.items():
                history += turn(n)
                costs[turns].append(seconds(ledger.add, history))
        small, large = (statistics.mean(cost) for cost in costs.values())
        print(
            f"A turn: {small * 1e3:.1f} ms at 1,000, and {large / small:.2f} times that at 10,000"
        )
        ledger = ledgers[10000][0]
        for query in QUERIES:
            pairs = [
                (seconds(ledger.recall, query), seconds(embedder.real.embed, [query]))
                for _ in range(40)
            ]
            recall, embedding = map(statistics.median, zip(*pairs, strict=True))
            print(f"{query} {recall * 1e3:.1f} ms, {recall / embedding:.2f} times its embedding")


if __name__ == "__main__":
    main()
