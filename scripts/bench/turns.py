"""How often the procedure that `recall=turn` gives with a request is one that it needs.

    python scripts/bench/turns.py

SmolLM3-3B's saved BFCL train runs are mined, and each turn of its test split is a query, but for a
task's last, whose solution the episodes do not hold. A procedure is right if the turn's reference
solution calls all of its tools. No model runs, so this shows no gain.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import memdose
from scripts.bench.mined_checks import STUDY, episodes, last_request, reference_calls


def held_out_turns():
    """Yield each request once, with the tools that its reference solution calls."""
    runs = {run.task_id: run for run in episodes("test")}
    reference = reference_calls(runs.values())
    for run in (runs[id] for id in runs if id in reference):
        start = last_request(run)
        earlier = sum(step.kind == "call" for step in run.steps[:start])
        yield run.steps[start].text, {call.tool for call in reference[run.task_id][earlier:]}


def main():
    turns = list(held_out_turns())
    given = right = needing = reached = 0
    with tempfile.TemporaryDirectory() as folder:
        library = memdose.Library(folder)
        memdose.mine(STUDY / "train-runs.jsonl.gz", library=library)
        pack = library.pack()
        steps = {g.id: set(g.tools) for g in pack.guidelines if g.is_procedure}
        for request, tools in turns:
            needed = {id for id in steps if steps[id] <= tools}
            got = steps.keys() & pack.select(request, dose="curated:core=0,recall=turn").retrieved
            given, right = given + len(got), right + len(got & needed)
            needing, reached = needing + bool(needed), reached + bool(got & needed)
    print(f"{len(steps)} procedures, {len(turns)} turns")
    print(f"right: {right} of {given} given. Reached: {reached} of {needing} turns that need one")


if __name__ == "__main__":
    main()
