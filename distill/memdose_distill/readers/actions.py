"""Actions that an agent wrote into its text, as tags or as code, instead of as tool calls."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from memdose_distill.readers.fields import as_map, first, has, label, maps, parsed

Action = tuple[str, Any]
"""A tool and its arguments."""

LISTED_CALLS = "Calling tools:\n"
_FENCE = re.compile(r"^[ \t]*```(\w*)[ \t]*\r?\n(.*?)(?:^[ \t]*```|```[ \t]*$|\Z)", re.M | re.S)
_LANGUAGES = {
    "python": ({"python", "py", "python3", "ipython", "tool_code"}, "code"),
    "bash": ({"bash", "sh", "shell", "zsh", "mswea_bash_command"}, "command"),
}
"""For each tool, the names that its code blocks have, and the argument that takes the code."""
# Each body may run to the end of the text, since stop sequences eat closing tags.
_FUNCTION = re.compile(
    r"<(?:function=|invoke name=\")([\w.-]+)\"?>(.*?)(?:</function>|</invoke>|\Z)", re.S
)
_PARAMETER = re.compile(
    r"<parameter(?:=| name=\")([\w.-]+)\"?>\n?(.*?)\n?(?:</parameter>|\Z)", re.S
)
_TAG = re.compile(
    r"<(tool_call|function_call|execute_bash|execute_ipython|execute|keystrokes|mswea_bash_command)"
    r"(?: [^<>]{0,200})?>(.*?)(?:</\1>|\Z)",
    re.S,
)
_CALL_TOKEN = re.compile(r"^\s*(?:\[TOOL_CALLS\]|<\|python_tag\|>)")
_XML_TOOL = re.compile(r"<([a-z]+(?:_[a-z]+)+)>\s*((?:<\w+>.*?)?)(?:</\1>|\Z)", re.S)
_XML_ARGUMENT = re.compile(r"<(\w+)>\n?(.*?)\n?(?:</\1>|\Z)", re.S)
_CODE_TAG = re.compile(r"<code>(.*?)(?:</code>|\Z)", re.S)
_REACT = re.compile(
    r"^Action ?\d*:\s*+(?:([\w.-]+)\s++Action Input:(.*?)|([\w.-]+)\[([^\n]*)\]\s*+|(\{.*?))"
    r"(?=^Observation|^Thought|\Z)",
    re.M | re.S,
)
_OBSERVATION = re.compile(
    r"\s*(?:(?:code |execution |tool |api )?(?:output|observation|result)s?(?: ?\d+| of \[\w+\])?:"
    r"|<(?:returncode|output|observation|tool_response|tool_result|function_results?|result)>"
    r"|exit ?code:"
    r"|execution (?:failed|succ)|Traceback \(most|Error:|\w+Error:)",
    re.IGNORECASE,
)
_RUNS_CODE = re.compile(
    r"\bREPL\b|\b(?:be|is|are|gets?) (?:\w+ly |then )?(?:executed|run)\b"
    r"|will (?:then )?(?:execute|run) (?:it|the|your)|(?:executes|runs) (?:it|your|the code)"
    r"|you can (?:execute|run)",
    re.IGNORECASE,
)


def is_observation(text: str) -> bool:
    """Whether a user turn is plainly a harness reporting what ran."""
    return bool(_OBSERVATION.match(text))


def promises_to_run_code(prompt: str) -> bool:
    return bool(_RUNS_CODE.search(prompt))


def tagged_actions(text: str) -> tuple[str, list[Action]]:
    """The words around the actions, and the actions, in forms that can be nothing else."""
    if text.startswith(LISTED_CALLS) and (listed := _listed(text.removeprefix(LISTED_CALLS))):
        return "", listed
    if "<" in text:
        if calls := _FUNCTION.findall(text):
            words = re.sub(r"</?(?:tool_call|function_calls)>", "", _FUNCTION.sub("", text))
            return words, [(n, dict(_PARAMETER.findall(b)) or b.strip()) for n, b in calls]
        if actions := [a for tag, body in _TAG.findall(text) for a in _tagged(tag, body.strip())]:
            return _TAG.sub("", text), actions
    if "Action" in text and (actions := [a for m in _REACT.findall(text) for a in _react(*m)]):
        return _REACT.sub("", text), actions
    if '"keystrokes"' in text or '"task_complete"' in text:
        reply = parsed(text[text.find("{") : text.rfind("}") + 1])
        if has(reply, "commands"):
            words = "\n".join(label(reply.get(key)) for key in ("analysis", "plan"))
            keys = "".join(str(c.get("keystrokes", "")) for c in maps(reply["commands"])).strip()
            return words, [("bash", {"command": keys})] if keys else []
    return code_actions(text, ["bash"]) if "```mswea_bash_command" in text else (text, [])


def code_actions(text: str, tools: Sequence[str] = ("python", "bash")) -> tuple[str, list[Action]]:
    """The same for code blocks. A turn's blocks share one result, so they are one action.

    The first of `tools` that has a block is the one that ran. Other blocks are only quoted.
    """
    blocks = [(name.lower(), body.rstrip()) for name, body in _FENCE.findall(text)]
    for tool in tools:
        names, argument = _LANGUAGES[tool]
        if code := [body for name, body in blocks if name in names]:
            return _FENCE.sub("", text), [(tool, {argument: "\n".join(code)})]
    bare = parsed(_CALL_TOKEN.sub("", text))  # how Llama and Mistral write calls
    named = [call for call in maps(bare if isinstance(bare, list) else [bare]) if "name" in call]
    if calls := [
        (label(c["name"]), c[k]) for c in named for k in ("arguments", "parameters") if k in c
    ]:
        return "", calls
    if "python" in tools and (code := _CODE_TAG.findall(text)):
        return _CODE_TAG.sub("", text), [("python", {"code": "\n".join(code).strip()})]
    return text, []


def tools_by_use(replies: Sequence[str]) -> list[str]:
    """The tools for code, the one whose blocks stand in the most replies first."""
    used = [{name.lower() for name, _ in _FENCE.findall(reply)} for reply in replies]
    return sorted(_LANGUAGES, key=lambda tool: sum(map(_LANGUAGES[tool][0].isdisjoint, used)))


def xml_actions(text: str) -> tuple[str, list[Action]]:
    """The same for tags that are named after a tool and hold a tag for each argument."""
    calls = [(tool, dict(_XML_ARGUMENT.findall(body))) for tool, body in _XML_TOOL.findall(text)]
    return (_XML_TOOL.sub("", text), list(calls)) if calls else tagged_actions(text)


def _listed(text: str) -> list[Action]:
    try:
        calls = [as_map(call.get("function")) for call in maps(ast.literal_eval(text.strip()))]
    except (SyntaxError, ValueError, TypeError, MemoryError):
        return []
    return [(label(call.get("name")), call.get("arguments")) for call in calls]


def _tagged(tag: str, body: str) -> Iterator[Action]:
    if tag in ("execute_ipython", "execute"):
        yield "python", {"code": body}
    elif tag not in ("tool_call", "function_call"):
        yield "bash", {"command": body}
    elif name := label(first(call := parsed(body), "name", "tool", "action")):
        yield name, first(call, "arguments", "parameters", "args", "action_input")
    elif found := re.search(r"""["']name["']: ?["']([\w.-]+)""", body):
        yield found[1], body  # broken JSON is still an attempt, and its error is worth learning


def _react(name: str, given: str, short: str, bracketed: str, blob: str) -> Iterator[Action]:
    if blob:
        yield from _tagged("tool_call", blob.strip())
    else:
        yield name or short, given.strip() or bracketed
