"""How often checks that were mined with no model fire in the runs of other scenarios.

    python scripts/bench/mined_checks.py LOG [LOG ...]   # five folds, split by scenario
    python scripts/bench/mined_checks.py --bfcl          # SmolLM3-3B's saved train and test runs

A check is in time if it fires no later than the run's first change that the expected calls do not
have. No agent is run again, so this shows that a mistake is spotted, and not that it is then fixed.
"""

import argparse
import hashlib
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_distill.miners.rules.notes import load_indexes
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.replay import moments
from tests.support.evidence_runs import MemoryCorpus, mine

FOLDS = 5
STUDY = Path(__file__).resolve().parents[2] / "eval/results/bfcl"


def folds(runs):
    """Yield pairs of runs to mine and runs to test on."""
    fold = {run.id: hashlib.sha256(run.scenario.encode()).digest()[0] % FOLDS for run in runs}
    for held_out in range(FOLDS):
        yield (
            [run for run in runs if fold[run.id] != held_out],
            [run for run in runs if fold[run.id] == held_out],
        )


def last_request(run):
    return max(number for number, step in enumerate(run.steps) if step.kind == "user")


def episodes(split):
    return list(read_runs([STUDY / f"{split}-runs.jsonl.gz"], ReadOptions(), ReadReport()))


def reference_calls(runs):
    """By task id, the reference's calls up to the end of that turn, as the next turn shows them."""
    calls = {}
    for run in runs:
        earlier = run.steps[: last_request(run)]
        turn = int(run.task_id.rpartition(".")[2])
        calls[f"{run.scenario}.{turn - 1}"] = tuple(s for s in earlier if s.kind == "call")
    return calls


def bfcl_test_runs():
    """Add the expected calls. A last turn's are unknown, so any change there counts as wrong."""
    runs = episodes("test")
    reference = reference_calls(runs)
    for run in runs:
        earlier = tuple(step for step in run.steps[: last_request(run)] if step.kind == "call")
        yield replace(run, expected=reference.get(run.task_id, earlier))


def first_wrong_changes(runs):
    """By run id, the step after which a warning is too late."""
    steps = {}
    for index in load_indexes(MemoryCorpus(runs)).values():
        for run in index.runs:
            wrong = (call for call in run.calls if call.match in ("wrong", "extra"))
            changes = (call.step for call in wrong if not index.is_look_up(call.name))
            steps[run.id] = min(changes, default=sys.maxsize)
    return steps


def measure(pairs, last_turn_only):
    totals, by_lesson = Counter(), Counter()
    for mined, tested in pairs:
        lessons = [x for x in mine(mined) if x.check and not (x.doubt or x.superseded)]
        too_late = first_wrong_changes(tested)
        for run in (run for run in tested if run.success is not None):
            start = last_request(run) if last_turn_only else 0
            fired = {
                (step, lesson.rule.partition(":")[0], lesson.when)
                for step, history, call in moments(run)
                for lesson in lessons
                if step >= start and lesson.check.fires(history, call)
            }
            outcome = "passed" if run.success else "failed"
            totals[outcome] += 1
            totals[outcome, "fires"] += bool(fired)
            totals[outcome, "in time"] += any(step <= too_late[run.id] for step, *_ in fired)
            by_lesson.update({(kind, when, outcome) for _, kind, when in fired})
    return totals, by_lesson


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*")
    parser.add_argument("--bfcl", action="store_true")
    parser.add_argument("--details", action="store_true", help="count the firings of each check")
    options = parser.parse_args()
    if options.bfcl:  # an episode's earlier turns are the reference solution's, not the model's
        pairs = [(episodes("train"), list(bfcl_test_runs()))]
    else:
        pairs = folds(list(read_runs(options.logs, ReadOptions(), ReadReport())))
    totals, by_lesson = measure(pairs, last_turn_only=options.bfcl)
    for outcome, what in (("failed", "in time"), ("failed", "fires"), ("passed", "fires")):
        count, among = totals[outcome, what], totals[outcome]
        how = "fires in time" if what == "in time" else "fires"
        print(f"A check {how} in {count} of {among} {outcome} runs ({count / max(among, 1):.1%}).")
    for kind, when in sorted({key[:2] for key in by_lesson}) if options.details else ():
        counts = by_lesson[kind, when, "failed"], by_lesson[kind, when, "passed"]
        print(f"  {counts[0]:3} failed, {counts[1]:3} passed: {kind}, {when}")


if __name__ == "__main__":
    main()
