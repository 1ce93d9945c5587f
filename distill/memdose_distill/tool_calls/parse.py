"""The calls of a run, those inside Python code and shell commands included."""

import shlex

from memdose_distill.records import Run, Step
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.python_code import Namespace, python_calls
from memdose_distill.tool_calls.records import ToolCall
from memdose_distill.tool_calls.shell import shell_calls
from memdose_dosing.checks import is_warning

_SHELLS = frozenset({"bash", "sh", "shell", "terminal", "command", "commands", "exec", "execute"})
"""A tool with one of these words in its name, and a command among its arguments, is a shell."""
_PYTHONS = frozenset(
    {"python", "ipython", "python_interpreter", "execute_python", "run_python", "execute_code"}
    | {"execute_ipython_cell", "code_interpreter", "run_code"}
)


def tools_used(run: Run) -> set[str]:
    """Return the names of a run's JSON tools, Python functions and shell programs."""
    outer = {step.tool for step in run.steps if step.kind == "call" and step.tool}
    inner = {call.tool for call in calls_of(run)}
    return (outer - {"python", "bash"}) | inner


def python_steps(run: Run) -> dict[int, str]:
    """Return the code of each step that ran Python."""
    return {
        index: code
        for index, step in enumerate(run.steps)
        if step.tool.lower() in _PYTHONS and isinstance(code := step.arguments.get("code"), str)
    }


def calls_of(run: Run) -> list[ToolCall]:
    """Return the calls that are known to have run, in order.

    Left out are those that a person refused, that a check held, or that have no result.
    """
    calls: list[ToolCall] = []
    names, code = Namespace(), python_steps(run)
    for index, step in enumerate(run.steps):
        if step.kind != "call" or not step.tool or step.rejected or is_warning(step.text):
            continue
        if not step.answered:
            continue
        if index in code:
            calls += python_calls(code[index], index, step.text, step.error, names)
        elif command := _command(step):
            calls += shell_calls(command, index, step.text, step.error)
        elif step.error:
            calls.append(ToolCall(step.tool, step.tool, step.arguments, index, "failed", step.text))
        else:
            calls.append(ToolCall(step.tool, step.tool, step.arguments, index, "worked", step.text))
    return calls


def _command(step: Step) -> str:
    if _SHELLS.isdisjoint(words_of(step.tool)):
        return ""
    if isinstance(several := step.arguments.get("commands"), list):
        return "\n".join(map(str, several))
    command = step.arguments.get("command") or step.arguments.get("cmd")
    if isinstance(command, list):
        words = [str(word) for word in command]
        return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    return command if isinstance(command, str) else ""
