"""memdose beside altk-evolve: mine one tau-bench file against the same scripted server.

    python scripts/bench/peer.py LOG --peer-python VENV/bin/python

The peer is installed from its package into an environment of its own, and is given each run through
`save_trajectory`, its own way in. Both use their defaults. The server gives each extraction three
guidelines, and lets nothing merge.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.model_server import ScriptedServer, prompt_text, prompt_tokens

PEER = """
import json, sys
from altk_evolve.frontend.mcp import mcp_server
save = getattr(mcp_server.save_trajectory, "fn", mcp_server.save_trajectory)
for run in json.load(open(sys.argv[1])):
    save(json.dumps(run["traj"]), f"{run['task_id']}-{run['trial']}")
"""
VERBS = ["Check", "Confirm", "Read back", "Look up", "Add up", "Compare", "State"]
THINGS = ["the fare", "the dates", "the cabin", "the balance", "the bags", "the policy"]
ADVICE = itertools.cycle(
    f"{verb} {thing} before you make a change." for verb in VERBS for thing in THINGS
)


def reply(request):
    schema = request.get("response_format", {}).get("json_schema", {}).get("schema", {})
    fields, when = list(schema.get("properties", ())), "making a change"
    advice = list(itertools.islice(ADVICE, 3))
    if "lessons" in fields:
        fixed = {"steps": [2, 3], "kind": "strategy", "when": when}
        return json.dumps({"lessons": [fixed | {"text": text} for text in advice]})
    if fields == ["guidelines"]:
        fixed = {"rationale": "It avoids a mistake.", "category": "strategy", "trigger": when}
        fixed |= {"implementation_steps": [], "support": 1, "evidence": None}
        return json.dumps({"guidelines": [fixed | {"content": text} for text in advice]})
    if fields:  # memdose's judge
        return json.dumps({field: [] for field in fields})
    new = dict.fromkeys(re.findall(r"Unprocessed_Entity_\d+", prompt_text(request)))
    added = [{"id": id, "type": "guideline", "event": "ADD"} for id in new]
    return json.dumps({"entities": [entity | {"content": next(ADVICE)} for entity in added]})


def seconds(arguments, variables=()):
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        done = subprocess.run(
            arguments, cwd=folder, env=os.environ | dict(variables), capture_output=True, text=True
        )
    if done.returncode or "Traceback" in done.stderr:  # the peer logs a failure, and goes on
        sys.exit(done.stderr[-2000:])
    return time.monotonic() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", type=lambda path: Path(path).resolve())
    parser.add_argument("--peer-python", type=Path, required=True)
    parser.add_argument("--delay", type=float, default=1, help="seconds that a reply takes")
    options = parser.parse_args()
    ours, peer = Path(sys.executable).with_name("memdose"), options.peer_python.absolute()
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_API_KEY": "unused"}
    figures = {}
    with ScriptedServer(reply, options.delay) as server:
        mine = [ours, "mine", options.log, "--model", "openai/gpt-4o", "--api-base", server.url]
        for name, mining, program in (
            ("memdose", mine, ours),
            ("altk-evolve", [peer, "-c", PEER, options.log], peer.with_name("evolve")),
        ):
            server.requests.clear()
            wall = seconds(mining, offline | {"OPENAI_BASE_URL": server.url})
            tokens = sum(map(prompt_tokens, server.requests))
            helping = min(seconds([program, "--help"], offline) for _ in range(3))
            figures[name] = tokens, wall, helping
            print(
                f"{name}: {len(server.requests)} calls, {tokens:,} prompt tokens, {wall:.1f} s; "
                f"--help {helping:.2f} s",
                flush=True,
            )
    ratios = [a / b for a, b in zip(*figures.values(), strict=True)]
    print("memdose / altk-evolve: tokens {:.2f}, wall time {:.3f}, --help {:.2f}".format(*ratios))
