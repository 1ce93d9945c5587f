"""A run's turns as a reader finds them, with each result paired with its call."""

from collections import deque
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

from memdose_dosing.dialects.blocks import Unparsed, canonical_json, find_unparsed, type_of
from memdose_dosing.dialects.fields import BadRecord, Json, parse_json, storable
from memdose_dosing.storage import digest

MAX_STEPS = 200_000
"""Five times the steps of an agent that has worked for days."""
_WORDS = ("content", "contents", "parts", "text", "role")
_DATA = ("value", "message", "data", "input", "arguments", "args", "output", "result", "response")


@dataclass(slots=True)
class TranscriptItem:
    """A step while it is being read. Unlike a `Step`, it changes when its result arrives."""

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
    result_optional: bool = False
    """The log need not show its result, as when the provider ran it."""
    harness: bool = False
    sets_task: bool = False
    """Nobody typed it, yet it says what to do: an approved plan, or a script's prompt."""
    unknown_flag: str = ""
    """A field of its result that memdose does not know, and that could mark an error."""
    from_request: bool = False
    """A trace shows it only as input to a model, so it may repeat an earlier trace."""
    line: str = ""
    """What a session calls the line that holds it, if a fork's copy is called the same."""


@dataclass(slots=True)
class Transcript:
    """The turns of one conversation, and a record of what could not be read."""

    turns: list[TranscriptItem] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    tokens: list[int | None] = field(default_factory=list)
    model: str = ""
    tools: dict[str, Any] = field(default_factory=dict)
    runs_shell: bool = False
    """The format says that the shell blocks in the agent's text were run, and no others."""
    structured_calls: bool = False
    """The format says that no text is an action."""
    session: bool = False
    """A harness's own log, which may write a call twice, and wraps results in its own JSON."""
    last_message: int = 1
    """How many turns the last message made."""
    undone: int = 0
    """How many requests the person took back."""
    unread: set[tuple[str, str]] = field(default_factory=set)
    """What kind of item was left out, and its hash. Repeated history counts once."""
    unparsed: list[Unparsed] = field(default_factory=list)
    """Calls and results that lie where no reader looks."""
    _instructed: set[str] = field(default_factory=set)
    _waiting: dict[str, list[TranscriptItem]] = field(default_factory=dict)
    _latest: deque[TranscriptItem] = field(default_factory=deque)

    def check_length(self) -> None:
        """Refuse a run as soon as it has too many steps."""
        if len(self.turns) > MAX_STEPS:
            raise BadRecord(f"its run is over the limit of {MAX_STEPS:,} steps")

    def add_system_prompt(self, text: str) -> None:
        """Add a system prompt, unless it is blank or a repeat."""
        if text.strip() and text not in self._instructed:
            self._instructed.add(text)
            self.system.append(text)

    def add_text(self, kind: Literal["user", "agent"], text: str, harness: bool = False) -> None:
        """Add what was said. `harness` marks a user turn that no person typed."""
        if text.strip():
            self.turns.append(TranscriptItem(kind, text, harness=harness and kind == "user"))
            self.last_message = 1

    def mark_scripted(self, start: int = 0) -> None:
        """Mark the requests from turn `start` on as written by a program or a model."""
        for turn in self.turns[start:]:
            if turn.kind == "user" and not turn.harness:
                turn.harness = turn.sets_task = True

    def undo(self, requests: int) -> None:
        """Remove the last requests that the person typed, with all that followed them."""
        asked = [at for at, turn in enumerate(self.turns) if turn.kind == "user"]
        if undone := [at for at in asked[::-1] if not self.turns[at].harness][:requests]:
            del self.turns[undone[-1] :]
            self.undone += len(undone)

    def search_unparsed(self, value: Any, under: str) -> bool:
        """Record the calls and results in a value that is not read. Say if there were any."""
        found = list(find_unparsed(value, under))
        self.unparsed += found
        return bool(found)

    def note_missing(self, kind: str, what: str) -> None:
        """Record that a call or a result lacks a part, which `what` names."""
        self.unparsed.append(Unparsed(kind, what, arguments=str(len(self.turns))))

    def skip_item(self, item: Json, content: tuple[str, ...] = (*_WORDS, *_DATA, "error")) -> None:
        """Leave out an item of an unknown type, and record it if it may hold content."""
        type = type_of(item)[:40]
        if not self.search_unparsed(item, f"items of type {type!r}") and any(
            map(item.get, content)
        ):
            self.unread.add((f"of type {type!r}" if type else "with no type", digest(repr(item))))

    def skip_event(self, line: Json) -> None:
        """Leave out an unknown event, and record it only if it holds text or calls."""
        self.skip_item(line, _WORDS)

    def add_call(self, tool: str, arguments: Any, id: str = "") -> TranscriptItem:
        """Add a call. In a session, one that is logged again gives the earlier turn."""
        for earlier in self._waiting.get(id, ()) if self.session else ():
            again = not earlier.answered or is_random(id)
            if again and earlier.tool == tool and _agree(earlier.arguments, arguments):
                earlier.arguments = arguments or earlier.arguments
                return earlier
        turn = TranscriptItem("call", tool=tool or "unknown", arguments=arguments, id=id)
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
        """Say whether a call with this id has no result yet."""
        return any(not turn.answered for turn in self._waiting.get(id, ()))

    def waiting(self) -> int:
        """Count the latest calls that have no result yet."""
        return sum(not turn.answered for turn in self._latest)

    def add_result(
        self, text: str, id: str = "", tool: str = "", error: bool | None = None
    ) -> TranscriptItem:
        """Give a result to its call, and return that turn.

        Ids can be missing or reused, so the latest calls are tried first, in their order.
        """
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
                self.turns.append(TranscriptItem("result", text, tool, id=id, error=error))
                return self.turns[-1]
            named = (turn for turn in chain([oldest], free) if turn.tool == tool)
            call = next(named, oldest) if tool else oldest
        call.text = f"{call.text}\n{text}" if call.answered else text
        call.error, call.answered = call.error or error, True
        return call

    def add_finished_call(
        self, tool: str, arguments: Any, text: str, error: bool | None = None
    ) -> None:
        """Add a call together with its result."""
        turn = self.add_call(tool, arguments)
        turn.text, turn.error, turn.answered = text, error, True

    def first_request(self) -> str:
        """Give the text of the first user turn."""
        return next((turn.text for turn in self.turns if turn.kind == "user"), "")


def is_random(id: str) -> bool:
    """Say whether a call's id is a provider's, which never recurs, unlike `call_1`."""
    return len(id) >= 20 and len(set(id)) >= 14 and sum(map(str.isalpha, id)) < len(id) - 2


def _agree(arguments: Any, again: Any) -> bool:
    return not arguments or not again or canonical_json(arguments) == canonical_json(again)


def arguments_of(given: Any) -> dict[str, Any]:
    """Give a call's arguments as an object. Any other value goes under `input`."""
    value = parse_json(parse_json(given))  # some loggers encode the JSON twice
    if value is None or value == "":
        return {}
    cleaned = storable(value)
    return cleaned if isinstance(cleaned, dict) else {"input": cleaned}
