"""Small runs written out step by step, for the evidence miner's tests."""

import json

from memdose_distill.miners.rules.log.log import logs_of
from memdose_distill.miners.rules.log.noting import note_on
from memdose_distill.miners.rules.mine import lessons_of
from memdose_distill.run import Run, Step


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


def logs(runs):
    """Through JSON, as the library keeps its notes."""
    return logs_of((run.id, json.loads(json.dumps(note_on(run)))) for run in runs)


def mine(runs):
    return lessons_of(logs(runs))


def texts(runs):
    """Of the lessons that would be delivered."""
    return sorted(x.text for x in mine(runs) if not (x.doubt or x.superseded))
