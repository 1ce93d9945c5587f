"""How well `judge` estimates outcomes from 60 labels, and what mining gains from its estimates.

    OMP_NUM_THREADS=1 python scripts/bench/outcomes.py LOG [--tuning] [--shuffled] [--mining]

The log must have outcomes. They are hidden, with the scores, feedback and expected answers, and 60
are given back as labels. Every second scenario, in the order of a hash, is put aside: no label
comes from it, and the estimates are scored on it. Each seed draws other labels.

--tuning never reads the scenarios that are put aside. It splits the others anew for each seed.
--shuffled deals the outcomes at random, so that there is nothing to learn.
--anywhere draws the labels from the whole log, as a user would, and scores all the other runs.
--next takes them from `label --next` instead of at random.
--mining compares mining with no outcomes, the labels, labels and estimates, and all outcomes.
"""

import argparse
import hashlib
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

from memdose_distill.library import judging, mining, outcomes
from memdose_distill.library.store import Store
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.read import read_runs
from memdose_distill.replay import replay


def split(runs):
    """Return the runs to tune on, and those that are put aside."""
    scenarios = sorted(
        {run.scenario for run in runs},
        key=lambda name: hashlib.sha256(f"put aside {name}".encode()).digest(),
    )
    aside = set(scenarios[1::2])
    return [r for r in runs if r.scenario not in aside], [r for r in runs if r.scenario in aside]


@contextmanager
def library(runs, labels=()):
    """A library of runs with their outcomes hidden, and labels for some."""
    hidden = [replace(r, success=None, score=None, expected=None, feedback="") for r in runs]
    with TemporaryDirectory() as folder, Store.open(folder, create=True) as store:
        store.add_runs(hidden, redacted=True, given=True)
        give_labels(store, labels)
        yield store


def give_labels(store, runs):
    with store.database.writing():
        for run in runs:
            outcomes.label(store, run.id, run.success)


def draw(runs, seed, arguments):
    """Return the runs of one trial, those that labels may come from, and those to score."""
    random = Random(seed)
    pool, scored = split(runs)
    if arguments.tuning:
        runs, scenarios = pool, sorted({run.scenario for run in pool})
        held = set(random.sample(scenarios, len(scenarios) // 4))
        pool, scored = ([r for r in runs if (r.scenario in held) == side] for side in (False, True))
    if arguments.anywhere or arguments.next:
        pool = scored = runs
    if arguments.shuffled:
        dealt = random.sample([run.success for run in runs], len(runs))
        changed = {run.id: replace(run, success=x) for run, x in zip(runs, dealt, strict=True)}
        runs, pool, scored = ([changed[r.id] for r in part] for part in (runs, pool, scored))
    return runs, pool, scored


def trial(runs, seed, arguments):
    runs, pool, scored = draw(runs, seed, arguments)
    # The ids decide the order of `label --next`, so each seed gives the runs other ids.
    named = {run.id: replace(run, id=f"{seed}-{run.id}") for run in runs}
    truth = {run.id: run for run in named.values()}
    with library(truth.values()) as store:
        if arguments.next:
            labels = [truth[id] for id in judging.next_to_label(store, arguments.labels)]
        else:
            labels = [named[run.id] for run in Random(seed).sample(pool, arguments.labels)]
        give_labels(store, labels)
        judged = judging.judge(store)
    ids = [id for run in scored if (id := named[run.id].id) in judged.runs]
    right = [judged.runs[id] == truth[id].success for id in ids if judged.runs[id] is not None]
    return len(ids), right, judged.classifier.accuracy


def report_accuracy(runs, arguments):
    trials = [trial(runs, seed, arguments) for seed in range(arguments.seeds)]
    used = [(right, stated) for _, right, stated in trials if right]
    decided = [answer for right, _ in used for answer in right]
    total = sum(count for count, _, _ in trials)
    print(f"It made estimates in {len(used)} of {len(trials)} seeds.")
    print(f"Decided: {len(decided)} of {total} runs ({len(decided) / total:.1%}).")
    if not used:
        return
    stated = sum(len(right) * accuracy.stated for right, accuracy in used) / len(decided)
    tested = sum(len(right) * accuracy.measured for right, accuracy in used) / len(decided)
    print(
        f"Right: {fmean(decided):.1%}. Stated: at least {stated:.1%}. Its test gave {tested:.1%}."
    )
    below = sum(fmean(right) < accuracy.stated for right, accuracy in used)
    print(f"Seeds in which the truth was below the stated bound: {below} of {len(used)}.")
    met = sum(len(right) >= n / 5 and fmean(right) >= 0.85 for n, right, _ in trials)
    print(f"Seeds that decided a fifth and were right on 85%: {met} of {len(trials)}.")


def mined(runs, labels, judge=False):
    with library(runs, labels) as store:
        if judge:
            judging.judge(store)
        mining.mine(store)
        return [guideline for guideline in store.guidelines() if guideline.deliverable]


def report_mining(runs, arguments):
    """Mine the tuning scenarios, and replay the delivered checks on those that are put aside."""
    runs, aside = split(runs)
    best = mined(runs, runs)
    wanted = {guideline.id for guideline in best}
    arms = {"no outcomes": [mined(runs, [])], "labels": [], "labels and estimates": []}
    for seed in range(arguments.seeds):
        labels = Random(seed).sample(runs, arguments.labels)
        arms["labels"].append(mined(runs, labels))
        arms["labels and estimates"].append(mined(runs, labels, judge=True))
    arms["all outcomes"] = [best]
    print(f"Put aside: {dict(Counter('passed' if run.success else 'failed' for run in aside))}")
    print("Means of: guidelines, those that all outcomes give too, failed and passed runs warned")
    for name, results in arms.items():
        rows = []
        for guidelines in results:
            replays = replay([g.check for g in guidelines if g.check], aside).values()
            fired = Counter({f.run: f.success for x in replays for f in x.firings}.values())
            shared = sum(guideline.id in wanted for guideline in guidelines)
            rows.append((len(guidelines), shared, fired[False], fired[True]))
        print(f"{name:22}", *(f"{fmean(column):6.1f}" for column in zip(*rows, strict=True)))
    pairs = zip(arms["labels"], arms["labels and estimates"], strict=True)
    changes = Counter[str]()
    for without, with_estimates in pairs:
        before, after = ({g.id: g.text for g in side} for side in (without, with_estimates))
        changes.update(f"gained: {after[id]}" for id in after.keys() - before.keys())
        changes.update(f"lost: {before[id]}" for id in before.keys() - after.keys())
    for text, count in changes.most_common():
        print(f"In {count} seeds the estimates {text}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log")
    parser.add_argument("--labels", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=20)
    for flag in ("--tuning", "--shuffled", "--anywhere", "--next", "--mining"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    runs = read_runs([arguments.log], ReadOptions(), ReadReport())
    report = report_mining if arguments.mining else report_accuracy
    report([run for run in runs if run.success is not None], arguments)


if __name__ == "__main__":
    main()
