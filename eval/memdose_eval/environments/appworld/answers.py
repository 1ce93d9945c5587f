"""What should have happened in a practice task, for the miners. No agent is shown it."""

import ast
from functools import cache

from distill.run import Step
from memdose_eval.environments.appworld.definitions import read_definitions


@cache
def answer_keys() -> dict[str, str | tuple[Step, ...]]:
    """By task id, for train alone: the solution's calls or, where it computes values, its code."""
    return {d.id: _calls(d.reference) for d in read_definitions() if d.split == "train"}


def _calls(code: str) -> str | tuple[Step, ...]:
    steps = []
    for statement in ast.parse(code).body:
        call = statement.value if isinstance(statement, ast.Expr) else None
        if not isinstance(call, ast.Call):
            return code
        try:
            arguments = {str(given.arg): ast.literal_eval(given.value) for given in call.keywords}
        except ValueError:
            return code
        steps.append(Step("call", "", ast.unparse(call.func), arguments))
    return tuple(steps)
