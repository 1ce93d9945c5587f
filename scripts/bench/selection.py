"""What a selection costs beside embedding its query, and whether it finds a named guideline.

    python scripts/bench/selection.py [--guidelines 10000] [--peer-python VENV/bin/python]

The guidelines are synthetic look-alikes that differ in one identifier, with three source tasks
each from a pool a fifth of their number. The peer is altk-evolve, on the same embedding model.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import read_pack, write_pack
from memdose_dosing.retrieval.embedder import MODEL, load_embedder
from tests.packs.examples import look_alike

PEER = """
import datetime, importlib.metadata, json, os, sys, time
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or importing it goes online
from altk_evolve.llm.guidelines.retrieval import select_guidelines
from altk_evolve.schema.core import RecordedEntity
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

model, guidelines, tasks = json.load(sys.stdin)
TextEmbedding.add_custom_model(model, PoolingType.MEAN, True, ModelSource(hf=model), 384)
entities = [
    RecordedEntity(id=id, type="guideline", content=text, created_at=datetime.datetime.now(),
                   metadata={"task_description": task})
    for id, text, task in guidelines
]
select_guidelines(entities[:2], "load the model", embedding_model=model)
seconds = []
for task in tasks:
    started = time.process_time()
    select_guidelines(entities, task, embedding_model=model)
    seconds.append(time.process_time() - started)
print(json.dumps([importlib.metadata.version("altk-evolve"), min(seconds)]))
"""


def library(size):
    cases = [look_alike(n) for n in range(size)]
    pool = [task for _, task in cases[: max(size // 5, 1)]]
    guidelines = [
        replace(g, source_tasks=tuple(pool[(n + 5 * k) % len(pool)] for k in range(3)))
        for n, (g, _) in enumerate(cases)
    ]
    return guidelines, [task for _, task in cases]


def timed(function, *arguments):
    started = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - started


def peer_seconds(python, size):
    guidelines, tasks = library(size)
    given = [MODEL, [(g.id, g.text, g.source_tasks[0]) for g in guidelines], tasks[:2]]
    done = subprocess.run(
        [python, "-c", PEER], input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def new_process_seconds(script):
    """The least CPU time of five runs, the interpreter's start included."""
    command = [sys.executable, "-c", f"{script}\nimport time; print(time.process_time())"]
    return min(float(subprocess.check_output(command)) for _ in range(5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guidelines", type=int, default=10_000)
    parser.add_argument("--peer-python", help="A Python that has altk-evolve installed.")
    parser.add_argument("--peer-guidelines", type=int, default=1_000)
    options = parser.parse_args()
    embedder = load_embedder() or sys.exit("This benchmark needs the embedding model.")

    guidelines, tasks = library(options.guidelines)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pack.json"
        _, writing = timed(write_pack, build_pack(guidelines), path)
        pack, loading = timed(read_pack, path)
        print(f"{len(guidelines):,} guidelines, {path.stat().st_size / 1e6:.1f} MB. CPU time:")
        once = new_process_seconds(f"import memdose; memdose.load_pack({str(path)!r}).select('Hi')")
        floor = new_process_seconds("import numpy")
        print(f"a new process loads and selects in {once:.2f} s: {once / floor:.1f} numpy imports")
    _, indexing = timed(pack.select, tasks[0])
    print(f"write {writing:.1f} s, load {loading:.2f} s, first selection {indexing:.2f} s")

    found = first = 0
    embedding, selecting = [], []
    for n, (guideline, task) in enumerate(zip(guidelines, tasks, strict=True)):
        chosen, seconds = timed(pack.select, task)
        found += guideline.id in chosen.retrieved
        first += chosen.retrieved[:1] == (guideline.id,)
        if n % 11 == 0:
            selecting.append(seconds)
            embedding.append(timed(embedder.embed, [task])[1])
    embed, select = statistics.median(embedding), statistics.median(selecting)
    print(f"embed {embed * 1e3:.2f} ms, select {select * 1e3:.2f} ms: {select / embed:.2f} times")
    print(f"the named guideline: retrieved for {found:,} of {len(tasks):,}, first for {first:,}")
    if options.peer_python:
        version, seconds = peer_seconds(options.peer_python, options.peer_guidelines)
        print(f"altk-evolve {version} at {options.peer_guidelines:,}: {seconds:.2f} s a selection")


if __name__ == "__main__":
    main()
