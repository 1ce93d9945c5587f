"""A run's turns as a reader finds them, with each result paired with its call."""

from collections import deque
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

from memdose_distill.readers import limits
from memdose_distill.readers.fields import BadRecord, Json, parsed, storable
from memdose_distill.readers.shapes import type_of
from memdose_distill.readers.strays import Stray, canonical, strays_in
from memdose_dosing.digest import digest

_WORDS = ("content", "contents", "parts", "text", "role")
_DATA = ("value", "message", "data", "input", "arguments", "args", "output", "result", "response")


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
    cancelled: bool = False
    unshown: bool = False
    """The log need not show its result, as when the provider ran it."""
    harness: bool = False
    sets_task: bool = False
    """Nobody typed it, yet it says what to do: an approved plan, or a script's prompt."""
    unknown_flag: str = ""
    """A field of its result that memdose does not know, and that could mark an error."""
    line: str = ""
    """What a session calls the line that holds it, if a fork's copy is called the same."""


@dataclass(slots=True)
class Transcript:
    turns: list[Event] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    tokens: list[int | None] = field(default_factory=list)
    model: str = ""
    tools: dict[str, Any] = field(default_factory=dict)
    runs_shell: bool = False
    """The format says that the shell blocks in the agent's text were run, and no others."""
    literal: bool = False
    """The format says that no text is an action."""
    session: bool = False
    """A harness's own log, which may write a call twice, and wraps results in its own JSON."""
    last_message: int = 1
    """How many turns the last message made."""
    undone: int = 0
    """How many requests the person took back."""
    unread: set[tuple[str, str]] = field(default_factory=set)
    """What kind of item was left out, and its hash. Repeated history counts once."""
    strays: list[Stray] = field(default_factory=list)
    """Calls and results that lie where no reader looks."""
    _instructed: set[str] = field(default_factory=set)
    _waiting: dict[str, list[Event]] = field(default_factory=dict)
    _latest: deque[Event] = field(default_factory=deque)

    def check_length(self) -> None:
        """Refuse a run as soon as it has too many steps."""
        if len(self.turns) > limits.RUN_STEPS:
            raise BadRecord(f"its run is over the limit of {limits.RUN_STEPS:,} steps")

    def instruct(self, text: str) -> None:
        if text.strip() and text not in self._instructed:
            self._instructed.add(text)
            self.system.append(text)

    def say(self, kind: Literal["user", "agent"], text: str, harness: bool = False) -> None:
        if text.strip():
            self.turns.append(Event(kind, text, harness=harness and kind == "user"))
            self.last_message = 1

    def mark_untyped(self, start: int = 0) -> None:
        """Mark the requests from turn `start` on as written by a program or a model."""
        for turn in self.turns[start:]:
            if turn.kind == "user" and not turn.harness:
                turn.harness = turn.sets_task = True

    def undo(self, requests: int) -> None:
        asked = [at for at, turn in enumerate(self.turns) if turn.kind == "user"]
        if undone := [at for at in asked[::-1] if not self.turns[at].harness][:requests]:
            del self.turns[undone[-1] :]
            self.undone += len(undone)

    def search(self, value: Any, under: str) -> bool:
        """Keeps count of the calls and results in something that is not being read."""
        found = list(strays_in(value, under))
        self.strays += found
        return bool(found)

    def miss(self, kind: str, what: str) -> None:
        self.strays.append(Stray(kind, what, arguments=str(len(self.turns))))

    def pass_over(self, item: Json, content: tuple[str, ...] = (*_WORDS, *_DATA, "error")) -> None:
        """Leaves out an item of an unknown type, and keeps count if it may hold content."""
        type = type_of(item)[:40]
        if not self.search(item, f"items of type {type!r}") and any(map(item.get, content)):
            self.unread.add((f"of type {type!r}" if type else "with no type", digest(repr(item))))

    def pass_over_event(self, line: Json) -> None:
        """Harnesses log all sorts of data, so an event counts only if it holds words or calls."""
        self.pass_over(line, _WORDS)

    def call(self, tool: str, arguments: Any, id: str = "") -> Event:
        for earlier in self._waiting.get(id, ()) if self.session else ():
            again = not earlier.answered or is_random(id)
            if again and earlier.tool == tool and _agree(earlier.arguments, arguments):
                earlier.arguments = arguments or earlier.arguments
                return earlier
        turn = Event("call", tool=tool or "unknown", arguments=arguments, id=id)
        if self.turns and (self.turns[-1].kind != "call" or self.turns[-1].answered):
            self._latest.clear()
        self.turns.append(turn)
        self._latest.append(turn)
        self.last_message = 1
        if id:
            same_id = self._waiting.setdefault(id, [])
            if same_id and same_id[-1].answered and not is_random(id):
                same_id.pop()  # an id such as `call_0` may come with every call
            same_id.append(turn)
        return turn

    def awaits(self, id: str) -> bool:
        return any(not turn.answered for turn in self._waiting.get(id, ()))

    def waiting(self) -> int:
        return sum(not turn.answered for turn in self._latest)

    def result(self, text: str, id: str = "", tool: str = "", error: bool | None = None) -> Event:
        """Ids can be missing or reused, so the latest calls are tried first, in their order."""
        while self._latest and self._latest[0].answered:
            self._latest.popleft()
        if waiting := self._waiting.get(id):
            rivals = self._latest if len(waiting) > 1 else ()
            call = next((t for t in rivals if t.id == id and not t.answered), waiting[-1])
            if call.answered and call.text == text:
                return call
        else:
            free = (t for t in self._latest if not t.answered and not (id and t.id))
            if (oldest := next(free, None)) is None:
                self.turns.append(Event("result", text, tool, id=id, error=error))
                return self.turns[-1]
            named = (turn for turn in chain([oldest], free) if turn.tool == tool)
            call = next(named, oldest) if tool else oldest
        call.text = f"{call.text}\n{text}" if call.answered else text
        call.error, call.answered = call.error or error, True
        return call

    def did(self, tool: str, arguments: Any, text: str, error: bool | None = None) -> None:
        """A call together with its result."""
        turn = self.call(tool, arguments)
        turn.text, turn.error, turn.answered = text, error, True

    def first_words(self) -> str:
        return next((turn.text for turn in self.turns if turn.kind == "user"), "")


def is_random(id: str) -> bool:
    """Whether a call's id is a provider's, which never recurs, unlike `call_1`."""
    return len(id) >= 20 and len(set(id)) >= 14 and sum(map(str.isalpha, id)) < len(id) - 2


def _agree(arguments: Any, again: Any) -> bool:
    return not arguments or not again or canonical(arguments) == canonical(again)


def arguments_of(given: Any) -> dict[str, Any]:
    value = parsed(parsed(given))  # some loggers encode the JSON twice
    if value is None or value == "":
        return {}
    cleaned = storable(value)
    return cleaned if isinstance(cleaned, dict) else {"input": cleaned}
