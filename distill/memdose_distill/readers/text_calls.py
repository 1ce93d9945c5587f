"""Find the calls that an agent wrote into its text, as tags or code, and their results."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from memdose_dosing.dialects.fields import as_dict, dicts_in, first, has, label, parse_json
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem

_HEADING = re.compile(r"^\[(\w+)(?: (?:(?!\n\[\w).){0,4000}?)?\] Result:\n?", re.M | re.S)
_DETAILS = re.compile(r"<environment_details>.*?(?:</environment_details>|\Z)", re.DOTALL)
_TYPED = re.compile(r"<(feedback|user_message)>((?:(?!<\1>).)*?)</\1>", re.DOTALL)


def pair_results(transcript: Transcript) -> list[TranscriptItem]:
    """Give the turns with every call joined to its result, however the two were written."""
    turns = transcript.turns
    if transcript.structured_calls or any(turn.kind == "call" for turn in turns):
        return _with_observations(turns)
    if any(turn.kind == "user" and _is_from_cline(turn.text) for turn in turns):
        return _with_xml_actions(turns)
    return _with_written_actions(turns, _tools_for_code(transcript))


def _with_observations(logged: Sequence[TranscriptItem]) -> list[TranscriptItem]:
    """Some frameworks send a structured call's result back as a user turn."""
    turns: list[TranscriptItem] = []
    for turn in logged:
        waiting = turns and turns[-1].kind == "call" and not turns[-1].answered
        if waiting and turn.kind == "user" and is_observation(turn.text):
            turns[-1] = replace(turns[-1], text=turn.text, answered=True)
        else:
            turns.append(turn)
    return turns


def _tools_for_code(transcript: Transcript) -> list[str]:
    """The tools that may have run the agent's code blocks, the likeliest first."""
    turns = transcript.turns
    if transcript.runs_shell or any(turn.text.startswith("<returncode>") for turn in turns):
        return ["bash"]
    replies = [turn.text for turn in turns if turn.kind == "agent"]
    return tools_by_use(replies) if _code_was_run(transcript) else []


def _code_was_run(transcript: Transcript) -> bool:
    """A block of code in a chat is only advice, unless something shows that it ran."""
    turns = transcript.turns
    if any(
        turn.kind == "result" or (turn.kind == "user" and is_observation(turn.text))
        for turn in turns[1:]
    ):
        return True
    prompts = [*transcript.system, *(turn.text for turn in turns[:1])]
    return any("```" in turn.text for turn in turns) and any(map(promises_to_run_code, prompts))


def _with_written_actions(
    logged: Sequence[TranscriptItem], tools: Sequence[str]
) -> list[TranscriptItem]:
    turns: list[TranscriptItem] = []
    waiting: list[TranscriptItem] = []
    refused = _refused_replies(logged)
    for number, turn in enumerate(logged):
        if turn.kind == "agent" and waiting and turn.text.startswith(LISTED_CALLS):
            continue  # smolagents lists again the code that was just written
        if number in refused or number - 1 in refused:
            turns.append(replace(turn, harness=turn.kind == "user"))
        elif turn.kind == "agent":
            words, actions = tagged_actions(turn.text)
            if tools and not actions:
                words, actions = code_actions(words, tools)
            waiting = [
                TranscriptItem("call", tool=tool, arguments=given) for tool, given in actions
            ]
            turns += [TranscriptItem("agent", words.strip())] if words.strip() else []
            turns += waiting
        elif waiting:
            parts = turn.text.split("<tool_response>")[1:] or [turn.text]
            for part in parts:
                call = waiting.pop(0) if waiting else turns[-1]
                call.text += part.replace("</tool_response>", "").strip("\n")
                call.error, call.answered = turn.error, True
            if turn.kind == "user" and "<tool_response>" not in turn.text:
                waiting = []
        else:
            turns.append(turn)
    return turns


def _refused_replies(turns: Sequence[TranscriptItem]) -> set[int]:
    """mini-swe-agent runs no block of a reply that has several, and so gives no return code."""
    ran = [turn.text.startswith("<returncode>") for turn in turns]
    return {
        number
        for number, (turn, answer) in enumerate(pairwise(turns) if any(ran) else ())
        if (turn.kind, answer.kind) == ("agent", "user")
        and not ran[number + 1]
        and has_several_commands(turn.text)
    }


def _is_from_cline(text: str) -> bool:
    return "<environment_details>" in text or ("] Result:" in text and bool(_HEADING.match(text)))


def _with_xml_actions(logged: Sequence[TranscriptItem]) -> list[TranscriptItem]:
    """Cline, Roo and their forks name a tag after the tool, and head its result with that name."""
    turns: list[TranscriptItem] = []
    waiting: list[TranscriptItem] = []
    for turn in logged:
        if turn.kind == "agent":
            words, actions = xml_actions(turn.text)
            waiting = [
                TranscriptItem("call", tool=tool, arguments=given) for tool, given in actions
            ]
            turns += [TranscriptItem("agent", words.strip())] * bool(words.strip()) + waiting
        else:
            turns += _after_answering(waiting, turn)
    return turns


def _after_answering(
    waiting: list[TranscriptItem], turn: TranscriptItem
) -> Iterator[TranscriptItem]:
    """Gives each call its result, and yields what else the turn holds."""
    before, *headed = _HEADING.split(_DETAILS.sub("", turn.text))
    if not headed:
        yield turn
        return
    if before.strip():
        yield TranscriptItem("user", before.strip())
    for tool, text in zip(headed[::2], headed[1::2], strict=True):
        call = next((c for c in waiting if c.tool == tool and not c.answered), None)
        if call is None:
            yield TranscriptItem("result", text.strip(), tool)
            continue
        call.text, call.answered = text.strip(), True
        if "denied this operation" not in text[:80]:  # a refusal keeps its reason with it
            yield from (TranscriptItem("user", typed.strip()) for _, typed in _TYPED.findall(text))
    for call in waiting:
        call.cancelled = not call.answered and "was not executed because" in turn.text


# Actions that an agent wrote into its text, as tags or as code, instead of as tool calls.

TextCall = tuple[str, Any]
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
    """Say whether a user turn is plainly a harness that reports what ran."""
    return bool(_OBSERVATION.match(text))


def promises_to_run_code(prompt: str) -> bool:
    """Say whether a prompt tells the agent that its code blocks will be run."""
    return bool(_RUNS_CODE.search(prompt))


def tagged_actions(text: str) -> tuple[str, list[TextCall]]:
    """Split a reply into its text and the calls in tags or ReAct lines."""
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
        reply = parse_json(text[text.find("{") : text.rfind("}") + 1])
        if has(reply, "commands"):
            words = "\n".join(label(reply.get(key)) for key in ("analysis", "plan"))
            keys = "".join(
                str(c.get("keystrokes", "")) for c in dicts_in(reply["commands"])
            ).strip()
            return words, [("bash", {"command": keys})] if keys else []
    return code_actions(text, ["bash"]) if "```mswea_bash_command" in text else (text, [])


def code_actions(
    text: str, tools: Sequence[str] = ("python", "bash")
) -> tuple[str, list[TextCall]]:
    """Split a reply into its text and its code blocks, which together are one call.

    The first of `tools` that has a block is the one that ran. Other blocks are only quoted.
    """
    blocks = [(name.lower(), body.rstrip()) for name, body in _FENCE.findall(text)]
    for tool in tools:
        names, argument = _LANGUAGES[tool]
        if code := [body for name, body in blocks if name in names]:
            return _FENCE.sub("", text), [(tool, {argument: "\n".join(code)})]
    bare = parse_json(_CALL_TOKEN.sub("", text))  # how Llama and Mistral write calls
    named = [
        call for call in dicts_in(bare if isinstance(bare, list) else [bare]) if "name" in call
    ]
    if calls := [
        (label(c["name"]), c[k]) for c in named for k in ("arguments", "parameters") if k in c
    ]:
        return "", calls
    if "python" in tools and (code := _CODE_TAG.findall(text)):
        return _CODE_TAG.sub("", text), [("python", {"code": "\n".join(code).strip()})]
    return text, []


def has_several_commands(text: str) -> bool:
    """Say whether a reply holds more than one block of shell commands."""
    return sum(name.lower() in _LANGUAGES["bash"][0] for name, _ in _FENCE.findall(text)) > 1


def tools_by_use(replies: Sequence[str]) -> list[str]:
    """Sort the tools for code by the number of replies that have their blocks."""
    used = [{name.lower() for name, _ in _FENCE.findall(reply)} for reply in replies]
    return sorted(_LANGUAGES, key=lambda tool: sum(map(_LANGUAGES[tool][0].isdisjoint, used)))


def xml_actions(text: str) -> tuple[str, list[TextCall]]:
    """Split a reply into its text and tags that are named after a tool, as Cline writes."""
    calls = [(tool, dict(_XML_ARGUMENT.findall(body))) for tool, body in _XML_TOOL.findall(text)]
    return (_XML_TOOL.sub("", text), list(calls)) if calls else tagged_actions(text)


def _listed(text: str) -> list[TextCall]:
    try:
        calls = [as_dict(call.get("function")) for call in dicts_in(ast.literal_eval(text.strip()))]
    except (SyntaxError, ValueError, TypeError, MemoryError):
        return []
    return [(label(call.get("name")), call.get("arguments")) for call in calls]


def _tagged(tag: str, body: str) -> Iterator[TextCall]:
    if tag in ("execute_ipython", "execute"):
        yield "python", {"code": body}
    elif tag not in ("tool_call", "function_call"):
        yield "bash", {"command": body}
    elif name := label(first(call := parse_json(body), "name", "tool", "action")):
        yield name, first(call, "arguments", "parameters", "args", "action_input")
    elif found := re.search(r"""["']name["']: ?["']([\w.-]+)""", body):
        yield found[1], body  # broken JSON is still an attempt, and its error is worth learning


def _react(name: str, given: str, short: str, bracketed: str, blob: str) -> Iterator[TextCall]:
    if blob:
        yield from _tagged("tool_call", blob.strip())
    else:
        yield name or short, given.strip() or bracketed
