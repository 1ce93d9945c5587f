"""How often the procedure that `recall=turn` gives with a request is the one that it needs.

    python scripts/bench/turns.py FOLDER [--split dev]

FOLDER is `bfcl_eval/data` in BFCL's package. The train tasks' reference solutions are mined as
passing runs, with no results, and each turn of another split is a query. A procedure is right when
the turn's reference calls all its tools. No model runs, so this shows no gain.
"""

import argparse
import ast
import json
import tempfile
from importlib.resources import files
from pathlib import Path

import memdose

FILE = "BFCL_v4_multi_turn_base.json"


def tasks(folder, split):
    """For each task, its turns as a request and the calls that answer it."""
    ids = json.loads((files("memdose_data") / "bfcl-split.json").read_text())[split]
    questions, answers = (
        {row["id"]: row for row in map(json.loads, path.read_text().splitlines())}
        for path in (folder / FILE, folder / "possible_answer" / FILE)
    )
    return {
        id: [
            (turn[0]["content"], [ast.parse(call, mode="eval").body for call in calls])
            for turn, calls in zip(
                questions[id]["question"], answers[id]["ground_truth"], strict=True
            )
        ]
        for id in ids
    }


def messages(turns):
    for t, (request, calls) in enumerate(turns):
        yield {"role": "user", "content": request}
        for c, call in enumerate(calls):
            arguments = {given.arg: ast.literal_eval(given.value) for given in call.keywords}
            function = {"name": call.func.id, "arguments": json.dumps(arguments)}
            yield {"role": "assistant", "tool_calls": [{"id": f"{t}.{c}", "function": function}]}
            yield {"role": "tool", "tool_call_id": f"{t}.{c}", "content": "Done."}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", default="dev")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        library = memdose.Library(folder)
        for id, turns in tasks(options.folder, "train").items():
            library.record(list(messages(turns)), id, success=True)
        memdose.mine(library=library)
        pack = library.pack()
        steps = {
            g.id: set(g.tools) for g in pack.guidelines if g.by_request and not g.about_arguments
        }
        turns = [turn for task in tasks(options.folder, options.split).values() for turn in task]
        given = right = needing = reached = 0
        for request, calls in turns:
            needed = {id for id in steps if steps[id] <= {call.func.id for call in calls}}
            got = steps.keys() & pack.select(request, dose="curated:core=0,recall=turn").retrieved
            given, right = given + len(got), right + len(got & needed)
            needing, reached = needing + bool(needed), reached + bool(got & needed)
    print(f"{len(steps)} procedures, {len(turns)} turns")
    print(f"right: {right} of {given} given. Reached: {reached} of {needing} turns that need one")


if __name__ == "__main__":
    main()
