"""One episode's services and checker: a JSON request a line in, and a JSON reply a line out.

BFCL keeps its services in global variables, so each episode gets a process of its own.
"""

import ast
import json
import resource
import signal
import sys
from typing import Any

_CALL_SECONDS, _EPISODE_SECONDS = 5, 60
"""Limits on processor time. The second ends a computation that does not notice the first."""


def is_safe_call(call: str, tools: list[str]) -> bool:
    """BFCL passes a call's text to `eval`, so it must be a known tool with literal arguments."""
    try:
        node = ast.parse(call, mode="eval").body
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            return False
        for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
            ast.literal_eval(argument)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return False
    return node.func.id in tools and all(keyword.arg for keyword in node.keywords)


def main() -> None:
    from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker
    from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_utils import (
        execute_multi_turn_func_call,
    )

    opening = json.loads(sys.stdin.readline())
    entry, tools = opening["entry"], opening["tools"]

    def execute(call: str, world: str) -> str | None:
        if not is_safe_call(call, tools):
            return None
        start = entry["initial_config"], entry["involved_classes"]
        return str(execute_multi_turn_func_call([call], *start, world, entry["id"])[0][0])

    def judge(made: list[list[str]], reference: list[list[str]]) -> dict[str, Any]:
        steps = [[[call] for call in turn if is_safe_call(call, tools)] for turn in made]
        verdict = multi_turn_checker(steps, reference, entry, "multi_turn_base", "judge")
        return {"valid": verdict["valid"], "why": verdict.get("error_message", "")}

    for line in sys.stdin:
        request = json.loads(line)
        action = {"execute": execute, "judge": judge}[request.pop("do")]
        signal.setitimer(signal.ITIMER_VIRTUAL, _CALL_SECONDS, _CALL_SECONDS)
        print(json.dumps(action(**request)), flush=True)  # type: ignore[operator]


def _too_slow(*_: object) -> None:
    raise TimeoutError("the call took too long")


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, _too_slow)
    resource.setrlimit(resource.RLIMIT_CPU, (_EPISODE_SECONDS, _EPISODE_SECONDS))
    main()
