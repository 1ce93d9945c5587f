"""What a coding agent waits for each hook, beside starting a bare Python.

    python scripts/bench/hook.py [--guidelines 1000] [--checks 20] [--megabytes 50]

The guidelines, the checks and the transcript are synthetic. Times are the CPU seconds of a whole
new process, which is the wait on an idle core. It fails if a call on which memdose has nothing to
say takes over four times Python's start, or if the long transcript takes over half of the hook's
deadline or over 200 MB.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from reading import write_log

from memdose.integrations.coding_agents.hook import DEADLINE
from tests.packs.examples import look_alike
from tests.support.claude_code import SETTINGS, learning_done, new_repository

MAX_QUIET_RATIO = 4
MAX_MEGABYTES = 200
MEMDOSE = shlex.join([sys.executable, "-m", "memdose"])
WITHOUT_DEADLINE = (
    "from memdose.integrations.coding_agents import hook; hook.DEADLINE = 600;"
    "import sys; sys.argv[1:] = ['hook']; from memdose.__main__ import main; main()"
)
"""The deadline is in wall time, so on a busy machine it would cut the measurement short."""


def measure(command: str, folder: Path, given: str = "") -> tuple[float, float, str]:
    """Run a shell command, and return its CPU seconds, its peak megabytes and its output."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, shell=True, cwd=folder, text=True, **pipes) as process:
        process.stdin.write(given)
        process.stdin.close()
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, peak, output


def fire(project: Path, name: str, session: str = "s", **fields) -> tuple[float, float, str]:
    """Send one event to the command that `install` wrote."""
    command = json.loads((project / SETTINGS).read_text())["hooks"][name][0]["hooks"][0]["command"]
    if "transcript_path" in fields:
        command = shlex.join([sys.executable, "-P", "-c", WITHOUT_DEADLINE])
    event = {"session_id": session, "cwd": str(project), "hook_event_name": name, **fields}
    return measure(command, project, json.dumps(event))


def bash(command: str) -> dict:
    return {"tool_name": "Bash", "tool_input": {"command": command}}


def set_up(project: Path, guidelines: list[str], checks: int) -> None:
    (project / "rules.md").write_text("".join(f"- {text}\n" for text in guidelines))
    measure(f"{MEMDOSE} import rules.md", project)
    for number in range(checks):
        tests = [{"arg": "command", "matches": rf"(^|[;&|])\s*tool{number} (add|install)\b"}]
        tests += [{"called": "Lint", "not": True}] * (number == 0)
        check = shlex.quote(json.dumps({"before": "Bash", "if": tests}))
        measure(
            f"{MEMDOSE} add 'Do not use tool{number}.' --when adding --check {check} 2>&1", project
        )
    measure(f"{MEMDOSE} install claude-code", project)


def quiet_call_ratio(project: Path, repeats: int) -> float:
    """Alternate the two commands, so that a busy machine slows both alike."""
    fire(project, "UserPromptSubmit", prompt="Run the tests")
    bare = f"{shlex.quote(sys.executable)} -P -c pass"
    pairs = [
        (measure(bare, project)[0], fire(project, "PreToolUse", **bash("pytest -q"))[0])
        for _ in range(repeats)
    ]
    start, quiet = map(statistics.median, zip(*pairs, strict=True))
    print(f"A bare Python: {start:.3f} s")
    print(f"PreToolUse with nothing to say: {quiet:.3f} s, {quiet / start:.1f} times that")
    return quiet / start


def other_events(project: Path, tasks: list[str]) -> None:
    for name in (
        "PreToolUse",
        "UserPromptSubmit",
        "PostToolUseFailure",
        "SessionStart",
        "SessionEnd",
    ):
        times = []
        for number, task in enumerate(tasks):
            fields = bash("tool1 add a") | {"prompt": task, "error": task * ("Failure" in name)}
            seconds, _, output = fire(project, name, f"{name}{number}", **fields)
            if name == "PreToolUse" and "deny" not in output:
                sys.exit("The call was not held.")
            times.append(seconds)
            learning_done(project)
        print(f"{name}{', held' * (name == 'PreToolUse')}: {statistics.median(times):.2f} s")


def long_transcript_fits(project: Path, megabytes: float) -> bool:
    """Measure the two events that read the whole transcript."""
    transcript = project.with_name("long.jsonl")
    write_log(transcript, megabytes, "session")
    events = {
        "A check on earlier calls": ("PreToolUse", bash("tool0 add a"), "deny"),
        "A briefing after a compaction": ("SessionStart", {"source": "compact"}, "ls "),
    }
    fits = True
    for label, (name, fields, expected) in events.items():
        seconds, peak, output = fire(project, name, name, transcript_path=str(transcript), **fields)
        print(f"{label}, {megabytes:.0f} MB of transcript: {seconds:.1f} s, {peak:.0f} MB")
        if expected not in output:
            sys.exit("It gave no answer.")
        fits &= seconds < DEADLINE / 2 and peak < MAX_MEGABYTES
    learning_done(project)
    return fits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guidelines", type=int, default=1000)
    parser.add_argument("--checks", type=int, default=20, help="at least 2, all on the shell")
    parser.add_argument("--megabytes", type=float, default=50)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for name in ("MEMDOSE_LIBRARY", "CLAUDE_PROJECT_DIR", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    cases = [look_alike(5 * (n // 2) + n % 2) for n in range(options.guidelines)]
    with tempfile.TemporaryDirectory() as folder:
        project = new_repository(Path(folder, "shop"))
        set_up(project, [guideline.text for guideline, _ in cases], options.checks)
        ratio = quiet_call_ratio(project, 5 * options.repeats)
        other_events(project, [task for _, task in cases[:: len(cases) // options.repeats]])
        fits = long_transcript_fits(project, options.megabytes)
    if ratio > MAX_QUIET_RATIO or not fits:
        sys.exit("A target is missed.")


if __name__ == "__main__":
    main()
