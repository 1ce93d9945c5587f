"""Records data/sample-runs.jsonl: the example agent on its training tasks, with no guidelines.

python scripts/record_sample_runs.py > data/sample-runs.jsonl
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from memdose_distill.llm.local import serve
from memdose_eval.environments.own_agent.task_file import read_tasks

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
SHOP = Path(__file__).parents[1] / "examples" / "shop"


def main() -> None:
    with serve(MODEL) as server:
        for task in read_tasks(SHOP / "tasks.jsonl"):
            if task.split != "train":
                continue
            request = {
                "task": task.data,
                "model": MODEL,
                "dose": "none",
                "guidelines": "",
                "trial": 0,
            }
            printed = subprocess.check_output(
                [sys.executable, SHOP / "agent.py"],
                input=json.dumps(request).encode(),
                env={**os.environ, "OPENAI_BASE_URL": server.api_base},
            )
            result = json.loads(printed)
            run = {
                "task_id": task.id,
                "scenario_id": task.scenario,
                "split": task.split,
                "model": MODEL,
                "agent": "agent.py",
                "environment": "command",
                "success": result["success"],
                "tokens": result["tokens"]["input"] + result["tokens"]["output"],
                "messages": result["messages"],
            }
            print(json.dumps(run), flush=True)


if __name__ == "__main__":
    main()
