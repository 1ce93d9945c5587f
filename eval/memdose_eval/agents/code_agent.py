"""The code agent: a ReAct agent that writes one block of Python in each step."""

import ast
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from memdose_distill.llm.errors import ContextExceeded
from memdose_distill.llm.messages import Reply
from memdose_distill.records import Step
from memdose_dosing.checks import Call, History
from memdose_eval.agents.prompts import CUT_OFF, NO_CODE, OUTPUT_REMOVED, Prompt, shorten
from memdose_eval.episodes import limits
from memdose_eval.episodes.jobs import JobChecks, warning_step

_OPENING_FENCE = re.compile(r"(?P<fence>`{3,})[ \t]*(?P<language>[\w+-]*)[ \t]*(?P<newline>\r?\n)?")
_PYTHON_LABELS = ("python", "python3", "py", "ipython", "tool_code")
_PARSE_LOCK = threading.Lock()  # warning filters are shared by all threads
_STANDARD_FIELDS = ("role", "content", "tool_calls")


@dataclass(frozen=True, slots=True)
class Observation:
    """What running one block of code gave."""

    text: str
    error: bool
    """The code raised, was refused, or ran into the engine's own timeout."""
    completed: bool
    """The agent has called `complete_task`."""


class CodeChecks:
    """Runs a dose's checks through one episode. Each block is a call of the tool `python`."""

    def __init__(self, dose: JobChecks, request: str) -> None:
        self.dose = dose
        self.warned_of: set[str] = set()
        """The ids of the guidelines whose checks held a block."""
        self._history = History()
        self._history.add_user(request)

    def hold(self, code: str) -> str:
        """Return the warning for a block that is about to run, or nothing if it may run."""
        warning = self.dose.test_after(self._history, Call("python", {"code": code}))
        if warning.text:
            self.warned_of.update(warning.ids)
            self._history.add_call(Call("python", {"code": code}, warning.text))
        return warning.text

    def record(self, step: Step) -> None:
        """Take note of a block that ran."""
        self._history.add_call(Call(step.tool, step.arguments, step.text, step.error))


def run_code_agent(
    opening: Sequence[Any],
    prompt: Prompt,
    ask: Callable[[list[Any]], Reply],
    execute: Callable[[str], Observation],
    room: int | None,
    advise: Callable[[Step], str] = lambda _: "",
    checks: CodeChecks | None = None,
) -> list[Step]:
    """Ask for code, run it and show its output, until the task is completed or a limit is met.

    Args:
        opening: The messages up to the task.
        prompt: The agent's wording and limits.
        ask: Calls the model.
        execute: Runs a block of code.
        room: How many tokens a request may hold, if that is known.
        advise: Returns the advice to show after a step's output.
        checks: May hold a block of code once, with a warning in place of its output.

    Returns:
        The steps that the agent took.

    Raises:
        ContextExceeded: The opening alone is too large.
    """
    steps: list[Step] = []
    turns: list[Exchange] = []
    while len(turns) < prompt.max_steps:
        messages = fit_conversation(opening, turns, room)
        try:
            reply = ask(messages)
        except ContextExceeded:
            if not turns:
                raise
            room = int(count_tokens(messages) * limits.SHRINK_AFTER_OVERFLOW)
            if count_tokens(fit_conversation(opening, turns, room)) < count_tokens(messages):
                continue
            break  # the agent has filled its context: the task is judged as it stands
        block = find_code(reply.text)
        cut_off = reply.finish_reason == "length" and not (block and block.is_whole)
        if thought := (reply.text[: block.start] if block else reply.text).strip():
            steps.append(Step("agent", thought))
        thinking = {k: v for k, v in reply.message.items() if k not in _STANDARD_FIELDS}
        if block is None or cut_off:  # half a program may run, and do half of something
            reminder = CUT_OFF if block else NO_CODE
            turns.append(Exchange(reply.text.strip() or "(no reply)", reminder, thinking=thinking))
            continue
        # Whatever followed the block is dropped: it is often an output that the model made up.
        written = f"{thought}\n```python\n{block.code}\n```".lstrip()
        if thinking and block.closed:  # a signed message goes back as it was written
            written = reply.text[: block.end]
        # The last block is never held, since the model could not repeat it.
        if checks and len(turns) + 1 < prompt.max_steps and (warning := checks.hold(block.code)):
            steps.append(warning_step(warning, Call("python", {"code": block.code})))
            turns.append(Exchange(written, checks.dose.as_shown(warning), thinking=thinking))
            continue
        observation = execute(block.code)
        steps.append(
            Step("call", observation.text, "python", {"code": block.code}, observation.error)
        )
        if observation.completed:
            break
        if checks:
            checks.record(steps[-1])
        output = prompt.output(observation.text, observation.error)
        turns.append(Exchange(written, output, advise(steps[-1]), thinking))
    return steps


# Keeping the conversation inside the model's context


@dataclass(frozen=True, slots=True)
class Exchange:
    """One step of the conversation: the model's reply, and what it was shown next."""

    reply: str
    observation: str
    advice: str = ""
    thinking: Mapping[str, Any] = field(default_factory=dict)
    """The parts of the reply that its provider wants back."""


def count_tokens(messages: Sequence[Any]) -> int:
    """Estimate the tokens of a conversation, erring on the high side."""
    return sum(
        len(str(message["content"])) // limits.CHARS_PER_TOKEN + limits.TOKENS_PER_MESSAGE
        for message in messages
    )


def fit_conversation(
    opening: Sequence[Any], turns: Sequence[Exchange], room: int | None
) -> list[Any]:
    """Build the messages: the whole opening, then as much of the turns as fits `room` tokens.

    Old outputs are blanked first, then old turns dropped. The last turn always stays. The model
    is told what was left out.
    """
    pairs = [_messages(turn, turn.observation) for turn in turns]
    excess = count_tokens(opening) + sum(map(count_tokens, pairs)) - room if room else 0
    extra = -excess % (room // limits.TRIM_STEPS or 1) if room and excess > 0 else 0
    for i, turn in enumerate(turns[:-1]):
        if excess + extra > 0 and len(turn.observation) > len(OUTPUT_REMOVED):
            excess -= count_tokens(pairs[i])
            pairs[i] = _messages(turn, OUTPUT_REMOVED)
            excess += count_tokens(pairs[i])
    while excess > 0 and len(pairs) > 1:
        excess -= count_tokens(pairs.pop(0))
    if len(pairs) < len(turns):
        dropped = f"\n[Your first {len(turns) - len(pairs)} turns were removed to save room.]"
        pairs[0][1]["content"] += dropped
    if excess > 0 and pairs:
        output = pairs[-1][1]
        keep = max(
            limits.MIN_OUTPUT_CHARS, len(output["content"]) - excess * limits.CHARS_PER_TOKEN
        )
        output["content"] = shorten(output["content"], keep)
    return [*opening, *(message for pair in pairs for message in pair)]


def _messages(turn: Exchange, observation: str) -> list[dict[str, Any]]:
    shown = f"{observation}\n\n{turn.advice}" if turn.advice else observation
    written = {"role": "assistant", "content": turn.reply, **turn.thinking}
    return [written, {"role": "user", "content": shown}]


# Finding the code in a reply


@dataclass(frozen=True, slots=True)
class CodeBlock:
    """A fenced block, with its place in the reply."""

    language: str
    code: str
    start: int
    end: int
    closed: bool
    """The closing fence may be missing, since it can be a stop sequence."""

    @property
    def is_whole(self) -> bool:
        """Whether it is safe to run even if the reply was cut off."""
        return self.closed and _is_program(self.code)


def find_code(reply: str) -> CodeBlock | None:
    """Find the code that a model meant to run, among whatever else its reply quotes.

    That is the first block marked as Python, or else the first unmarked one that is not just data.
    """
    blocks = list(_fenced_blocks(reply))
    unmarked = [block for block in blocks if not block.language]
    candidates = (
        [block for block in blocks if block.language in _PYTHON_LABELS]
        or [block for block in unmarked if _is_program(block.code)]
        or [block for block in unmarked if _parse(block.code) is None]  # the model sees the error
    )
    return next((block for block in candidates if block.code), None)


def has_whole_code(text: str) -> bool:
    """Return whether a reply, even one that was cut off, holds code that is safe to run."""
    block = find_code(text)
    return block is not None and block.is_whole


def _fenced_blocks(reply: str) -> Iterator[CodeBlock]:
    position = 0
    while opening := _OPENING_FENCE.search(reply, position):
        position, language = opening.end(), opening["language"].lower()
        fence = opening["fence"]
        closing = re.compile(rf"^[ \t]*{fence}`*|{fence}(?![`\w])", re.MULTILINE)
        if opening["newline"]:
            fences = list(islice(closing.finditer(reply, position), limits.MAX_CLOSING_FENCES))
        else:  # a block on one line, or else words about a fence
            line_end = len(reply[position:].partition("\n")[0]) + position
            fences = list(islice(closing.finditer(reply, position, line_end), 1))
            if not (fences and language):
                position = fences[0].end() if fences else position
                continue
        ends = [(found.start(), found.end()) for found in fences] + [(len(reply), len(reply))]
        blocks = [
            CodeBlock(language, _dedent(reply[position:stop]), opening.start(), end, stop < end)
            for stop, end in ends
        ]
        # A fence inside a string does not end the code.
        may_be_code = blocks if language in (*_PYTHON_LABELS, "") else []
        block = next((b for b in may_be_code if _parse(b.code) is not None), blocks[0])
        yield block
        position = block.end


def _dedent(code: str) -> str:
    return textwrap.dedent(code.replace("\r\n", "\n")).rstrip()


def _parse(code: str) -> ast.Module | None:
    with _PARSE_LOCK, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _is_program(code: str) -> bool:
    """Tell code from printed output, which often parses too, as a value or as `name: value`."""
    tree = _parse(code)
    return tree is not None and any(
        isinstance(node, ast.Call | ast.Assign | ast.Import | ast.ImportFrom | ast.FunctionDef)
        for node in ast.walk(tree)
    )
