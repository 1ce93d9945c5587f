"""Run docs/tutorial.md, and write each command's output into it. A test checks that it is current.

A `console` block's `$` lines run in a shell, in a new folder. A Python block is saved there under
the name in its first line. A guideline's id in a command becomes the first id that was printed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from memdose_dosing.retrieval.embedder import load_embedder

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/tutorial.md"
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ID = re.compile(r"\b[0-9a-f]{10}\b")


class Terminal:
    def __init__(self, folder):
        self.folder, self.printed = folder, ""
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
        }
        for name in ("MEMDOSE_LIBRARY", "COLUMNS"):
            self.variables.pop(name, None)

    def run(self, command):
        if first := ID.search(self.printed):
            command = ID.sub(first[0], command)
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"`{command}` ended with {done.returncode}:\n{done.stdout}")
        self.printed += done.stdout
        return f"$ {command}\n{done.stdout}"

    def replay(self, block):
        language, body = block.groups()
        if language == "python":
            (self.folder / body.splitlines()[0].removeprefix("# ")).write_text(body)
            return block[0]
        commands = re.findall(r"^\$ (.*)", body, re.MULTILINE)
        return f"```console\n{''.join(map(self.run, commands))}```"


def page():
    load_embedder()  # a first download would show in the output
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").mkdir()
        shutil.copy(ROOT / "data/sample-runs.jsonl", Path(folder, "data"))
        return BLOCK.sub(Terminal(Path(folder)).replay, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
