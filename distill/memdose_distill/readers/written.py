"""A run whose calls were written as text: finds each one's result in the turn that follows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memdose_distill.readers.actions import (
    LISTED_CALLS,
    code_actions,
    is_observation,
    promises_to_run_code,
    tagged_actions,
    tools_by_use,
    xml_actions,
)
from memdose_distill.readers.transcript import Event, Transcript

_HEADING = re.compile(r"^\[(\w+)(?: (?:(?!\n\[\w).){0,4000}?)?\] Result:\n?", re.M | re.S)
_DETAILS = re.compile(r"<environment_details>.*?(?:</environment_details>|\Z)", re.DOTALL)
_TYPED = re.compile(r"<(feedback|user_message)>((?:(?!<\1>).)*?)</\1>", re.DOTALL)


def settled(transcript: Transcript) -> list[Event]:
    """The turns, with every call beside its result, however the two were written down."""
    turns = transcript.turns
    if transcript.literal or any(turn.kind == "call" for turn in turns):
        return _with_observations(turns)
    if any(turn.kind == "user" and _is_clines(turn.text) for turn in turns):
        return _with_xml_actions(turns)
    return _with_written_actions(turns, _tools_for_code(transcript))


def _with_observations(logged: Sequence[Event]) -> list[Event]:
    """Some frameworks send a structured call's result back as a user turn."""
    turns: list[Event] = []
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


def _with_written_actions(logged: Sequence[Event], tools: Sequence[str]) -> list[Event]:
    turns: list[Event] = []
    waiting: list[Event] = []
    for turn in logged:
        if turn.kind == "agent" and waiting and turn.text.startswith(LISTED_CALLS):
            continue  # smolagents lists again the code that was just written
        if turn.kind == "agent":
            words, actions = tagged_actions(turn.text)
            if tools and not actions:
                words, actions = code_actions(words, tools)
            waiting = [Event("call", tool=tool, arguments=given) for tool, given in actions]
            turns += [Event("agent", words.strip())] if words.strip() else []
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


def _is_clines(text: str) -> bool:
    return "<environment_details>" in text or ("] Result:" in text and bool(_HEADING.match(text)))


def _with_xml_actions(logged: Sequence[Event]) -> list[Event]:
    """Cline, Roo and their forks name a tag after the tool, and head its result with that name."""
    turns: list[Event] = []
    waiting: list[Event] = []
    for turn in logged:
        if turn.kind == "agent":
            words, actions = xml_actions(turn.text)
            waiting = [Event("call", tool=tool, arguments=given) for tool, given in actions]
            turns += [Event("agent", words.strip())] * bool(words.strip()) + waiting
        else:
            turns += _after_answering(waiting, turn)
    return turns


def _after_answering(waiting: list[Event], turn: Event) -> Iterator[Event]:
    """Gives each call its result, and yields what else the turn holds."""
    before, *headed = _HEADING.split(_DETAILS.sub("", turn.text))
    if not headed:
        yield turn
        return
    if before.strip():
        yield Event("user", before.strip())
    for tool, text in zip(headed[::2], headed[1::2], strict=True):
        call = next((c for c in waiting if c.tool == tool and not c.answered), None)
        if call is None:
            yield Event("result", text.strip(), tool)
            continue
        call.text, call.answered = text.strip(), True
        if "denied this operation" not in text[:80]:  # a refusal keeps its reason with it
            yield from (Event("user", typed.strip()) for _, typed in _TYPED.findall(text))
    for call in waiting:
        call.cancelled = not call.answered and "was not executed because" in turn.text
