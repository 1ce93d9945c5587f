"""Mine two thirds of a log's scenarios, and replay the rules over the third that was put aside."""

import argparse
import hashlib
import json
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_distill.miners.rules.check import check
from memdose_distill.miners.rules.mine import learn
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from tests.support.evidence_runs import logs


def is_aside(run) -> bool:
    return int(hashlib.sha256(run.scenario.encode()).hexdigest(), 16) % 3 == 0


def log_of(runs):
    (log,) = logs([replace(run, environment="") for run in runs]).values()
    return log


def contradicted(rules, aside) -> None:
    """By the checker's own standard, and by any single scenario."""
    records = [(rule, check(rule.rules, aside)) for rule in rules]
    met = [(r, c) for r, c in records if c.kept_worked or c.broke_failed or c.broke_worked]
    once = [(rule, record) for rule, record in met if record.broke_worked]
    refuted = [rule for rule, record in once if not (record.needed or record.usual)]
    print(f"{len(rules)} guidelines; the unseen runs bear on {len(met)}.")
    print(f"They refute {len(refuted)}, and hold some counter-example to {len(once)}:")
    for rule, record in once:
        print(f"  {record.counts}: {rule.advice.when}: {rule.advice.text}")


def broken(rules, runs) -> None:
    """With outcomes and keys hidden, so that a failed run is judged just as a passing one is."""
    blind = log_of([replace(run, success=False, expected=None, feedback="") for run in runs])
    breaches = {}
    for learned in rules:
        occasions = (each for rule in learned.rules for each in rule.replay(blind))
        breaches[learned.key] = {at.trace.run for at, kept, _ in occasions if not kept}
    breaking = set().union(*breaches.values())
    for name, success in (("failed", False), ("passing", True)):
        ids = {run.id for run in runs if run.success is success}
        kinds = {key[0] for key in breaches}
        by_kind = {
            k: len(ids & set().union(*(v for key, v in breaches.items() if key[0] == k)))
            for k in kinds
        }
        count = len(ids & breaking)
        print(f"{count} of {len(ids)} {name} runs break one ({count / len(ids):.0%}).")
        print("  By kind of rule:", dict(+Counter(by_kind)))


def results(runs) -> None:
    """Each kind of short result in the runs put aside, mined alone, for a reader to label."""
    uses = (use for uses in log_of(runs).by_tool.values() for use in uses)
    kinds = Counter((use.name, use.result, use.failed) for use in uses if use.result[:1] == '"')
    for (name, kind, refusal), count in sorted(kinds.items()):
        print(json.dumps({"tool": name, "result": kind[1:-1], "calls": count, "seen": refusal}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--results", action="store_true", help="list the results seen as refusals")
    options = parser.parse_args()
    every = list(read_runs(options.logs, ReadOptions(), ReadReport()))
    unseen = [run for run in every if is_aside(run)]
    mined = [
        r for r in learn(log_of([run for run in every if not is_aside(run)])) if not r.advice.doubt
    ]
    contradicted(mined, log_of(unseen))
    broken(mined, unseen)
    if options.results:
        results(unseen)
