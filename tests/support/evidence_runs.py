"""Small runs written out step by step, for the evidence miner's tests."""

from distill.miners.evidence.mine import mine_evidence
from distill.run import Run, Step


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


def mine(runs):
    return mine_evidence(lambda: runs)


def texts(runs):
    return sorted(lesson.text for lesson in mine(runs))
