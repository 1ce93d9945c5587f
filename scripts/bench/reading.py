"""Memory and CPU time of `memdose runs` on a generated file, and on one an eighth of its size.

python scripts/bench/reading.py [--megabytes 1024] [--shape lines|array|object]
python scripts/bench/reading.py --megabytes 50 --shape session
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from uuid import UUID

MEMORY_LIMIT_MB = 400
SESSION_MEMORY_LIMIT_MB = 200
"""For one Claude Code transcript of 50 MB, which a hook reads whole."""
SHAPES = {"lines": ("", "\n", ""), "array": ("[", ",", "]"), "object": ('{"runs": [', ",", "]}")}
POLICY = "Confirm each change with the customer before you make it. " * 100


def invented_run(number: int) -> dict[str, object]:
    """About 17 kB, like a tau-bench run. One in ten holds a password."""
    messages: list[dict[str, object]] = [
        {"role": "system", "content": POLICY},
        {"role": "user", "content": f"Please change order {number}."},
    ]
    for step in range(8):
        arguments = {"order": f"o-{number}", "line": step}
        if step == 0 and number % 10 == 0:
            arguments["password"] = f"pw-{number}-x"
        rows = [{"item": f"i-{number}-{row}", "price": row, "state": "sent"} for row in range(18)]
        result = "Error: no such line" if step == 3 else json.dumps({"rows": rows})
        function = {"name": "get_order", "arguments": json.dumps(arguments)}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{step}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": result},
        ]
    return {"task_id": number // 4, "success": number % 3 == 0, "messages": messages}


def session_lines(number: int) -> Iterator[dict[str, object]]:
    """One call and its result as Claude Code logs them. Short lines cost the most memory."""
    call = {"type": "tool_use", "id": f"toolu_01AbCdEfGh{number:012}", "name": "Bash"}
    call_line = {"id": f"msg_{number}", "content": [call | {"input": {"command": f"ls {number}"}}]}
    usage = dict.fromkeys(("input_tokens", "cache_read_input_tokens", "output_tokens"), 1000)
    output = f"→ file-{number}.py\n" * 12
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
    messages = [("assistant", call_line | {"usage": usage}), ("user", {"content": [result]})]
    for at, (role, message) in enumerate(messages, 2 * number):
        yield {
            "parentUuid": str(UUID(int=at - 1)) if at else None,
            "isSidechain": False,
            "userType": "external",
            "cwd": "/srv/shop",
            "sessionId": str(UUID(int=0)),
            "version": "2.1.0",
            "gitBranch": "main",
            "type": role,
            "message": {"role": role, **message},
            "uuid": str(UUID(int=at)),
            "timestamp": "2026-01-01T00:00:00.000Z",
        }


def write_log(path: Path, megabytes: float, shape: str) -> int:
    """Write a log of that size, and return the number of its runs."""
    opening, between, closing = SHAPES.get(shape, SHAPES["lines"])
    parts = 0
    with path.open("w") as file:
        size = file.write(opening)
        while size < megabytes * 2**20:
            records = session_lines(parts) if shape == "session" else [invented_run(parts)]
            size += file.write((between if parts else "") + "\n".join(map(json.dumps, records)))
            parts += 1
        file.write(closing)
    return 1 if shape == "session" else parts


def measure(path: Path, megabytes: float, shape: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    runs = write_log(path, megabytes, shape)
    command = [sys.executable, "-m", "memdose", "runs", str(path), "--strict", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or json.loads(output)["runs"] != runs:
        sys.exit(f"memdose did not read the {runs:,} runs")
    seconds = usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{megabytes:7,.0f} MB {runs:8,} runs {seconds:7.1f} s of CPU {peak:5.0f} MB at the peak")
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1024)
    parser.add_argument("--shape", choices=[*SHAPES, "session"], default="array")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.json")
        small, _ = measure(path, given.megabytes / 8, given.shape)
        large, peak = measure(path, given.megabytes, given.shape)
    print(f"8 times the size took {large / small:.1f} times the CPU time.")
    limit = SESSION_MEMORY_LIMIT_MB if given.shape == "session" else MEMORY_LIMIT_MB
    if peak > limit or large / small > 12:
        sys.exit(f"Reading must stay under {limit} MB, in time linear in the size.")


if __name__ == "__main__":
    main()
