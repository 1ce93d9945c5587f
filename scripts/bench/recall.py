"""Recall of retrieval on held-out tasks, by meaning, by words and by both.

    python scripts/bench/recall.py RUNS [--distractors GUIDELINE_FILE ...]

Each scenario is held out in turn and the others are mined, with no model. A guideline is relevant
to a held-out task when it was learned from a kind of error (tool and template) that a run of that
task met. Distractors are imported guidelines about other things.
"""

import argparse
import functools
import statistics
import sys
import tempfile
from collections import defaultdict

import numpy as np

from memdose_distill.actions.mine import mine
from memdose_distill.actions.pack import anonymous_tasks, unaided_tasks
from memdose_distill.importers.read import read_guidelines
from memdose_distill.library.store import Store
from memdose_distill.merge.confidence import confidence
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.read import read_runs
from memdose_distill.tool_calls.templates import error_template
from memdose_dosing.dose import Dose
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline
from memdose_dosing.retrieval.embedder import load_embedder

AT = 5


class Remembering:
    """Spares embedding the distractors again for each held-out task."""

    def __init__(self):
        embedder = load_embedder() or sys.exit("This benchmark needs the embedding model.")
        self.name = embedder.name
        self._row = functools.cache(lambda text: embedder.embed([text])[0])

    def embed(self, texts):
        return np.array([self._row(text) for text in texts])


def error_kinds(steps):
    return {(step.tool, error_template(step.text)) for step in steps if step.error}


def learn(runs):
    """The mined guidelines, the kinds of error that each cites, the tasks that needed none,
    and the words of each task that a pack embeds."""
    by_id = {run.id: run for run in runs}
    with tempfile.TemporaryDirectory() as folder, Store.open(folder, create=True) as store:
        mine(store, runs, redacted=True)
        book, guidelines = store.snapshot(), store.guidelines()
        unaided = unaided_tasks(store.sources(), guidelines)
        words = anonymous_tasks(store, store.sources(), guidelines, unaided)
    cited = {
        id: error_kinds(
            by_id[citation.run].steps[step]
            for lesson in book.lessons_of(entry)
            for citation in lesson.citations
            for step in citation.steps
        )
        for id, entry in book.entries.items()
    }
    return guidelines, cited, unaided, words


def measure(pack, relevant, task):
    """Recall of each ranking's first five, and of what the thresholds let through."""
    retriever = pack.retriever()
    scores = retriever.scores(task)
    found = {}
    for name, score in (("meaning", scores.meaning), ("words", scores.words + scores.named)):
        found[name] = [pack.guidelines[i] for i in np.argsort(-score)[:AT] if score[i] > 0]
    found["both"] = [pack.guidelines[i] for i in np.argsort(-scores.combined)[:AT]]
    found["delivered"] = retriever.retrieve(scores, Dose("curated", core=0, top=AT))
    recall = {
        name: len(relevant & {g.id for g in top}) / len(relevant) for name, top in found.items()
    }
    chance = min(AT / len(pack.guidelines), 1)
    sizes = {"(delivered count)": len(found["delivered"]), "(guidelines)": len(pack.guidelines)}
    return {"chance": chance} | recall | sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs")
    parser.add_argument("--distractors", nargs="*", default=[])
    parser.add_argument("--tasks", type=int, help="Hold out only this many.")
    options = parser.parse_args()
    runs = list(read_runs([options.runs], ReadOptions(), ReadReport()))
    imported = read_guidelines(options.distractors).lessons if options.distractors else []
    distractors = [
        Guideline(id=f"d{n}", text=x.text, when=x.when, confidence=confidence(0, 0, imported=True))
        for n, x in enumerate(imported)
    ]
    scenarios = sorted({run.scenario for run in runs if error_kinds(run.steps)})[: options.tasks]
    results, embedder = defaultdict(list), Remembering()
    for scenario in scenarios:
        held_out = [run for run in runs if run.scenario == scenario]
        others = [run for run in runs if run.scenario != scenario]
        guidelines, cited, unaided, words = learn(others)
        met = error_kinds(step for run in held_out for step in run.steps)
        relevant = {g.id for g in guidelines if g.deliverable and cited[g.id] & met}
        if not relevant:
            continue
        for extra in ([], distractors) if distractors else ([],):
            pack = build_pack(
                [*guidelines, *extra], embedder=embedder, unaided=unaided, embed_as=words
            )
            trials = [measure(pack, relevant, run.task) for run in held_out]
            results["with distractors" if extra else "mined alone"].append(means(trials))
    for library, rows in results.items():
        print(f"{library}: {len(rows)} of {len(scenarios)} tasks with errors had a guideline")
        for name, mean in means(rows).items():
            error = (
                statistics.stdev(row[name] for row in rows) / len(rows) ** 0.5
                if rows[1:]
                else np.nan
            )
            print(f"  {name:18} {mean:7.2f}  (standard error {error:.2f})")


def means(rows):
    return {name: statistics.mean(row[name] for row in rows) for name in rows[0]}


if __name__ == "__main__":
    main()
