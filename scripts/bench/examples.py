"""How often a request gets a worked example, and how often that names only calls which it needs.

    memdose bfcl setup
    python scripts/bench/examples.py dev test

SmolLM3-3B's saved BFCL train runs are mined, and each turn of the given splits is a query. No model
runs, so this shows no gain.
"""

import sys
import tempfile
from pathlib import Path

import memdose
from memdose_eval.environments.registry import load_tasks
from memdose_eval.episodes.jobs import OFFERED_TOOLS
from memdose_eval.episodes.protocol import EnvironmentOptions

TRAIN_RUNS = Path(__file__).resolve().parents[2] / "eval/results/bfcl/train-runs.jsonl.gz"


def main(splits):
    with tempfile.TemporaryDirectory() as folder:
        library = memdose.Library(folder)
        memdose.mine(TRAIN_RUNS, library=library)
        pack = library.pack()
        tools = {example.id: set(example.tools) for example in pack.examples}
        for split in splits:
            tasks, right = load_tasks(EnvironmentOptions("bfcl-turns"), split), []
            for task in tasks:
                request = task.data["case"].requests[task.data["turns"].start]
                found = pack.select(request, dose="none:examples=2", tools=task.data[OFFERED_TOOLS])
                if found.retrieved:
                    right.append(all(tools[id] <= set(task.tools) for id in found.retrieved))
            print(
                f"{split}: {len(right)} of {len(tasks)} requests get some of the {len(tools)} "
                f"examples, and for {sum(right)} of them every call is needed"
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["dev"])
