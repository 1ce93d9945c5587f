"""Builds a run's steps from turns, calls and results, pairing each result with its call."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from distill.readers.actions import (
    code_actions,
    is_observation,
    promises_to_run_code,
    tagged_actions,
)
from distill.readers.failures import looks_failed
from distill.readers.fields import Json, label, parsed, storable, whole
from distill.run import Step
from dosing.digest import digest

_CONTENT = (
    *("content", "contents", "parts", "text", "value", "message", "data"),
    *("input", "arguments", "args", "output", "result", "response", "error"),
)


@dataclass(slots=True)
class Event:
    kind: Literal["user", "agent", "call", "result"]
    """A `result` here is one whose call has not been found."""
    text: str = ""
    tool: str = ""
    arguments: Any = None
    id: str = ""
    error: bool | None = None
    answered: bool = False
    rejected: bool = False
    harness: bool = False


@dataclass(slots=True)
class Transcript:
    turns: list[Event] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    tokens: list[int | None] = field(default_factory=list)
    model: str = ""
    tools: dict[str, Any] = field(default_factory=dict)
    runs_code: bool = False
    """The format says that code blocks in the agent's text were run."""
    literal: bool = False
    """The format says that no text is an action."""
    unread: set[tuple[str, str]] = field(default_factory=set)
    """The type and hash of each item that no dialect knows. Repeated history counts once."""
    _waiting: dict[str, list[Event]] = field(default_factory=dict)
    _latest: list[Event] = field(default_factory=list)

    def instruct(self, text: str) -> None:
        if text.strip() and text not in self.system:
            self.system.append(text)

    def say(self, kind: Literal["user", "agent"], text: str, harness: bool = False) -> None:
        if text.strip():
            self.turns.append(Event(kind, text, harness=harness and kind == "user"))

    def pass_over(self, item: Json) -> None:
        """Leaves out an item of an unknown type, and keeps count if it may hold content."""
        if any(item.get(key) for key in _CONTENT):
            self.unread.add((label(item.get("type"))[:40] or "untyped", digest(repr(item))))

    def call(self, tool: str, arguments: Any, id: str = "") -> Event:
        turn = Event("call", tool=tool or "unknown", arguments=arguments, id=id)
        if self.turns and (self.turns[-1].kind != "call" or self.turns[-1].answered):
            self._latest = []
        self.turns.append(turn)
        self._latest.append(turn)
        if id:
            self._waiting.setdefault(id, []).append(turn)
        return turn

    def result(self, text: str, id: str = "", tool: str = "", error: bool | None = None) -> Event:
        """Ids can be missing or reused, so the latest calls are tried first, in their order."""
        if waiting := self._waiting.get(id):
            call = next((t for t in self._latest if t.id == id and not t.answered), waiting[-1])
            if call.answered and call.text == text:
                return call
        else:
            free = [t for t in self._latest if not t.answered and not (id and t.id)]
            named = [turn for turn in free if turn.tool == tool]
            if not free:
                self.turns.append(Event("result", text, tool, id=id, error=error))
                return self.turns[-1]
            call = (named or free)[0]
        call.text = f"{call.text}\n{text}" if call.answered else text
        call.error, call.answered = call.error or error, True
        return call

    def did(self, tool: str, arguments: Any, text: str, error: bool | None = None) -> None:
        """A call together with its result."""
        turn = self.call(tool, arguments)
        turn.text, turn.error, turn.answered = text, error, True

    def first_words(self) -> str:
        return next((turn.text for turn in self.turns if turn.kind == "user"), "")

    def steps(self) -> tuple[Step, ...]:
        written = not self.literal and not any(turn.kind == "call" for turn in self.turns)
        turns = self._with_written_actions() if written else self._with_observations()
        return tuple(map(_step, turns))

    def _with_observations(self) -> Iterable[Event]:
        """Some frameworks send a structured call's result back as a user turn."""
        turns: list[Event] = []
        for turn in self.turns:
            waiting = turns and turns[-1].kind == "call" and not turns[-1].answered
            if waiting and turn.kind == "user" and is_observation(turn.text):
                turns[-1] = replace(turns[-1], text=turn.text, answered=True)
            else:
                turns.append(turn)
        return turns

    def _code_was_run(self) -> bool:
        """A block of code in a chat is only advice, unless something shows that it ran."""
        if self.runs_code or any(
            turn.kind == "result" or (turn.kind == "user" and is_observation(turn.text))
            for turn in self.turns[1:]
        ):
            return True
        prompts = [*self.system, *(turn.text for turn in self.turns[:1])]
        return any("```" in t.text for t in self.turns) and any(map(promises_to_run_code, prompts))

    def _with_written_actions(self) -> Iterable[Event]:
        code = self._code_was_run()
        turns: list[Event] = []
        waiting: list[Event] = []
        for turn in self.turns:
            if turn.kind == "agent":
                words, actions = tagged_actions(turn.text)
                if code and not actions:
                    words, actions = code_actions(words)
                waiting = [Event("call", tool=tool, arguments=given) for tool, given in actions]
                turns += [Event("agent", words.strip())] if words.strip() else []
                turns += waiting
            elif waiting:
                parts = turn.text.split("<tool_response>")[1:] or [turn.text]
                for part in parts:
                    call = waiting.pop(0) if waiting else turns[-1]
                    call.text += part.replace("</tool_response>", "").strip("\n")
                    call.error = turn.error
                if turn.kind == "user" and "<tool_response>" not in turn.text:
                    waiting = []
            else:
                turns.append(turn)
        return turns


def _step(turn: Event) -> Step:
    text = whole(turn.text)
    if turn.kind == "user" or turn.kind == "agent":
        return Step(turn.kind, text, harness=turn.harness)
    if turn.kind == "result" and not turn.tool:
        return Step("user", text, harness=True)  # the environment spoke, but nothing shows a call
    error = looks_failed(text) if turn.error is None else turn.error
    return Step("call", text, whole(turn.tool), arguments_of(turn.arguments), error, turn.rejected)


def arguments_of(given: Any) -> dict[str, Any]:
    value = parsed(parsed(given))  # some loggers encode the JSON twice
    if value is None or value == "":
        return {}
    cleaned = storable(value)
    return cleaned if isinstance(cleaned, dict) else {"input": cleaned}
