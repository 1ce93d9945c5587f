"""What `pack.check` costs beside embedding one query.

    python scripts/bench/checks.py [--checks 1000] [--steps 200] [--tools 50]

The checks and the conversation are synthetic. Every step is a call with a JSON result, and all of
them are in one turn, which is the slowest case.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_dosing.checks import Check
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline
from memdose_dosing.retrieval.embedder import load_embedder
from tests.packs.conversations import Anthropic, Chat, Responses, Use, write

QUERY = "Please cancel my last order, and refund the amount to the card that I paid with."
REPEATS = 60


def make_pack(size, tools):
    def check(n):
        source = f"tool_{(n * 7 + n // tools) % tools}"
        tests = (
            [{"called": source, "same": "order_id", "not": True}, {"arg": "amount", "gt": n}],
            [{"result": source, "path": "status", "matches": f"shipped-{n}"}],
            [{"seen": "order_id", "in": source, "not": True}, {"user": f"gift {n}"}],
            [{"arg": "reason", "matches": f"^code-{n}$"}],
            [{"error": f"E{n:04}"}],
        )[n // tools % 5]
        return Check.from_json({"before": f"tool_{n % tools}", "if": tests})

    guidelines = (Guideline(id=f"g{n}", text=f"Rule {n}.", check=check(n)) for n in range(size))
    return build_pack(guidelines, embedder=None)


def make_use(n, tools):
    items = [{"sku": f"A{n}-{k}", "price": 10 + k} for k in range(5)]
    result = json.dumps({"order_id": n, "status": "open", "items": items})
    arguments = {"order_id": n, "amount": 0, "reason": "late"}
    return Use(f"call_{n}", f"tool_{n % tools}", arguments, result)


def milliseconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return (time.process_time() - started) * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--tools", type=int, default=50)
    options = parser.parse_args()
    embedder = load_embedder() or sys.exit("This benchmark needs the embedding model.")
    pack, dose = make_pack(options.checks, options.tools), "curated:checks=on"
    uses = [make_use(n, options.tools) for n in range(options.steps)]
    print(f"{options.checks:,} checks on {options.tools} tools, {options.steps} steps. CPU time:")
    for dialect in (Chat(), Anthropic(), Responses()):
        checking, embedding = [], []
        for n in range(REPEATS):
            use = make_use(options.steps + n, options.tools)
            # A new conversation each time, so that nothing can be remembered from the last.
            events = [("user", f"{QUERY} {n}"), *(("calls", [each]) for each in uses)]
            messages = write(dialect, events) + dialect.calls([use])
            checking.append(milliseconds(pack.check, messages, use.call, None, dose))
            embedding.append(milliseconds(embedder.embed, [QUERY]))
        check, embed = statistics.median(checking), statistics.median(embedding)
        name = type(dialect).__name__
        print(f"{name}: check {check:.2f} ms, embed {embed:.2f} ms: {check / embed:.2f} times")


if __name__ == "__main__":
    main()
