"""What Claude Code waits for each hook, beside starting Python and embedding one text.

    python scripts/bench/hook.py [--guidelines 1000]

The guidelines are synthetic look-alikes. Times are the CPU seconds of a whole new process, which
is the wait on an idle core.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.packs.examples import look_alike
from tests.support.claude_code import SETTINGS, learning_done

FLOOR = "from memdose_dosing.retrieval.embedder import load_embedder; load_embedder().embed(['a prompt'])"


def seconds(command, folder, given=""):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    shell = isinstance(command, str)
    out = subprocess.check_output(command, shell=shell, cwd=folder, input=given, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guidelines", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for name in ("MEMDOSE_LIBRARY", "CLAUDE_PROJECT_DIR"):
        os.environ.pop(name, None)
    cases = [look_alike(5 * (n // 2) + n % 2) for n in range(options.guidelines)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.md").write_text("".join(f"- {g.text}\n" for g, _ in cases))
        memdose = [sys.executable, "-m", "memdose"]
        imported = json.loads(seconds([*memdose, "import", "rules.md", "--json"], folder)[1])
        seconds([*memdose, "install", "claude-code"], folder)
        hooks = json.loads(Path(folder, SETTINGS).read_text())["hooks"]
        repeats = range(options.repeats)
        floor = statistics.median(
            seconds([sys.executable, "-c", FLOOR], folder)[0] for _ in repeats
        )
        print(f"{imported['guidelines']:,} guidelines. Embedding one text: {floor:.2f} s")
        for name, groups in hooks.items():
            times, found = [], 0
            for n in repeats:
                guideline, task = cases[n * len(cases) // options.repeats]
                event = {"session_id": f"{name}{n}", "cwd": folder, "hook_event_name": name}
                event |= {"prompt": task, "tool_name": "Bash", "error": task}
                taken, out = seconds(groups[0]["hooks"][0]["command"], folder, json.dumps(event))
                times.append(taken)
                found += json.dumps(guideline.text)[1:-1] in out
                learning_done(Path(folder))
            median = statistics.median(times)
            right = f"; the right guideline in {found} of {len(times)}" * (
                name == "UserPromptSubmit"
            )
            print(f"{name}: {median:.2f} s, {median / floor:.1f} times that{right}")


if __name__ == "__main__":
    main()
