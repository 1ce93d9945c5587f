"""How often a request gets a worked example, and how often that names only calls which it needs.

    python scripts/bench/examples.py LOG [LOG ...]   # five folds, split by scenario
    python scripts/bench/examples.py --bfcl SPLIT    # after `memdose bfcl setup`

For a log, each user turn of a passing run is a request, and needs the calls that answered it. For
BFCL, SmolLM3-3B's saved train runs are mined. No model runs, so this shows no gain.
"""

import argparse
import tempfile

from mined_checks import episodes, folds

import memdose
from memdose_distill.library.store import Store
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_eval.environments.registry import load_tasks
from memdose_eval.episodes.jobs import OFFERED_TOOLS
from memdose_eval.episodes.protocol import EnvironmentOptions


def bfcl_requests(split):
    """Yield each request with the tools that it needs, and those that it is offered."""
    for task in load_tasks(EnvironmentOptions("bfcl-turns"), split):
        request = task.data["case"].requests[task.data["turns"].start]
        yield request, set(task.tools), task.data[OFFERED_TOOLS]


def logged_requests(runs):
    turns = []
    for step in (step for run in runs if run.success for step in run.steps):
        if step.kind == "user":
            turns.append((step.text, set(), None))
        elif step.kind == "call" and turns:
            turns[-1][1].add(step.tool)
    return turns


def verdicts(runs, requests):
    """Mine the runs. For each request, yield whether its examples are right, or None."""
    with tempfile.TemporaryDirectory() as folder:
        with Store.open(folder, create=True) as store:
            store.add_runs(runs)
        library = memdose.Library(folder)
        memdose.mine(library=library)
        pack = library.pack()
        tools = {example.id: set(example.tools) for example in pack.examples}
        for request, needed, offered in requests:
            found = pack.select(request, dose="none:examples=2", tools=offered).retrieved
            yield all(tools[id] <= needed for id in found) if found else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*")
    parser.add_argument("--bfcl", metavar="SPLIT")
    options = parser.parse_args()
    if options.bfcl:
        pairs = [(episodes("train"), bfcl_requests(options.bfcl))]
    else:
        runs = list(read_runs(options.logs, ReadOptions(), ReadReport()))
        pairs = [(mined, logged_requests(tested)) for mined, tested in folds(runs)]
    found = [verdict for pair in pairs for verdict in verdicts(*pair)]
    print(
        f"{len(found) - found.count(None)} of {len(found)} requests get an example, and for "
        f"{found.count(True)} of them every call is needed."
    )


if __name__ == "__main__":
    main()
