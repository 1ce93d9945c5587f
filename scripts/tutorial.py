"""Run the examples of the tutorial, the guides and the README, and write their output into them.

    python scripts/tutorial.py [PAGE...]

A page takes part if it has the comment `MARK`. Its examples run in a new folder that holds the
`LOGS`. In a `console` block, each `$` line runs in a shell. So does each `$` line inside a
comment, whose output is not shown. A block whose first line is `# NAME.py` is saved under that
name. `sh` blocks are not run, since they need a model or the reader's own files.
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
LOGS = "data/sample-runs.jsonl", "eval/results/bfcl/train-runs.jsonl.gz"
MARK = "<!-- scripts/tutorial.py writes the output on this page."
BLOCK = re.compile(r"^```(?P<language>\w+)\n(?P<body>.*?)^```$|^<!--.*?-->", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.M)
FILE_NAME = re.compile(r"# (\w+\.py)\n")


class Terminal:
    """A shell in one folder, in which `memdose` and `python` are this environment's."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
        }
        for name in ("MEMDOSE_LIBRARY", "COLUMNS"):
            self.variables.pop(name, None)

    def run(self, command):
        """Return a command and its output, as a terminal shows them."""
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
        return f"$ {command}\n{done.stdout}"

    def update(self, block):
        """Run or save a block, and return its new text."""
        if block["language"] in ("console", None):
            shown = "".join(map(self.run, COMMAND.findall(block[0])))
            return f"```console\n{shown}```" if block["language"] else block[0]
        if name := FILE_NAME.match(block["body"]):
            (self.folder / name[1]).write_text(block["body"], encoding="utf-8")
        return block[0]


def pages():
    """List the pages that take part."""
    every = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return [page for page in every if MARK in page.read_text(encoding="utf-8")]


def updated(page):
    """Return a page's text with the output that its examples print now."""
    load_embedder()  # a first download would show in the output
    with tempfile.TemporaryDirectory() as folder:
        for log in LOGS:
            Path(folder, log).parent.mkdir(parents=True)
            shutil.copy(ROOT / log, Path(folder, log))
        return BLOCK.sub(Terminal(Path(folder)).update, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in [Path(name) for name in sys.argv[1:]] or pages():
        page.write_text(updated(page), encoding="utf-8")
