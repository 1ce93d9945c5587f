"""Small runs written out step by step, for the rule miner's tests."""

import json
from collections import defaultdict

from memdose_distill.grounding.ground import screen
from memdose_distill.miners.rules.miner import RuleMiner
from memdose_distill.progress import SILENT
from memdose_distill.records import Run, Step


def run(number, *steps, **fields):
    defaults = {"task_id": f"t{number}", "scenario": f"t{number}", "task": "Do it."}
    return Run(id=f"r{number}", steps=steps, **defaults | fields)


def tool(name, error="", result="ok", **arguments):
    return Step("call", error or result, name, arguments, bool(error))


def shell(command, error=""):
    return Step("call", error or "ok", "bash", {"command": command}, bool(error))


def python(code, error="", line=1):
    frame = f'  File "<python-input>", line {line}, in <module>\n    {code.splitlines()[line - 1]}'
    text = f"Execution failed. Traceback:\n{frame}\n{error}" if error else "ok"
    return Step("call", text, "python", {"code": code}, bool(error))


class MemoryCorpus:
    """A corpus over a list of runs. Its notes pass through JSON, as the library's do."""

    def __init__(self, runs):
        self.by_id = {run.id: run for run in runs}
        self.notes = defaultdict(dict)
        self.read = []

    def runs(self, ids=None):
        for id in self.by_id if ids is None else ids:
            self.read.append(id)
            yield self.by_id[id]

    def runs_without_notes(self, name):
        return self.runs([id for id in self.by_id if id not in self.notes[name]])

    def save_notes(self, name, notes):
        self.notes[name].update((id, json.dumps(note)) for id, note in notes)

    def saved_notes(self, name):
        return ((id, json.loads(note)) for id, note in self.notes[name].items())


def _lessons(runs):
    return map(screen, RuleMiner().mine(MemoryCorpus(runs), SILENT).lessons)


def mine(runs):
    return [lesson for lesson in _lessons(runs) if lesson.kind != "example"]


def examples(runs):
    return sorted(x.text for x in _lessons(runs) if x.kind == "example" and x.tools)


def texts(runs):
    """Of the lessons that would be delivered."""
    return sorted(x.text for x in mine(runs) if not (x.doubt or x.superseded))
