"""One transcript from many model calls, each of which repeats the history so far."""

import re
from collections import Counter
from dataclasses import replace

from memdose_distill.readers.fields import total
from memdose_distill.readers.strays import canonical
from memdose_distill.readers.transcript import Event, Transcript
from memdose_distill.readers.written import settled

Key = tuple[str, str]


def key_of(turn: Event) -> Key:
    if turn.kind == "call":
        return f"call {turn.tool}", canonical(turn.arguments)
    return turn.kind, turn.text.strip()


class History:
    def __init__(self) -> None:
        self.transcript = Transcript()
        self._by_key: dict[Key, list[Event]] = {}
        self._by_id: dict[tuple[str, Key], Event] = {}
        self._unrun: list[Event] = []
        self._from_tools: list[Event] = []

    def model_call(self, request: Transcript, reply: Transcript, tokens: int | None = None) -> None:
        merged = self.transcript
        for prompt in (*request.system, *reply.system):
            merged.instruct(prompt)
        merged.model = merged.model or request.model or reply.model
        merged.tools |= request.tools
        merged.unread |= request.unread | reply.unread
        if strays := request.strays + reply.strays:
            merged.strays = list(dict.fromkeys(merged.strays + strays))
        occurrences: Counter[Key] = Counter()
        sent = {turn.id for turn in request.turns if turn.kind == "call"}
        continues = False
        for turn in request.turns:
            # Frameworks reword a reply when they send it back, and we have the reply itself.
            if not (continues and turn.kind == "agent" and key_of(turn) not in self._by_key):
                continues = not self._take(turn, occurrences, sent)
        news = [self._take(turn, occurrences) for turn in reply.turns]
        merged.last_message = sum(news) or merged.last_message
        if any(news) or not news:  # otherwise a second instrumentation recorded the same call
            merged.tokens.append(total(reply.tokens) if tokens is None else tokens)

    def _take(self, turn: Event, occurrences: Counter[Key], sent: set[str] | None = None) -> bool:
        """Add a turn unless it is known, and say whether it was new. `sent`: a request's calls."""
        if turn.kind == "result" and (call := self._awaiting(turn)):
            call.text, call.error, call.answered = turn.text, call.error or turn.error, True
            return False
        key = key_of(turn)
        alike = self._by_key.setdefault(key, [])
        known = self._by_id.get((turn.id, key)) if turn.id else None
        reused = occurrences[turn.id, repr(key)] if turn.id else 0
        if reused or not known:
            known = alike[occurrences[key]] if occurrences[key] < len(alike) else None
            # Some SDKs send a call back under another id than the reply gave it.
            renamed = sent is not None and known is not None and known.id not in sent
            if known and known.id and turn.id and known.id != turn.id and not renamed:
                known = None
        occurrences[key] += 1
        occurrences[turn.id, repr(key)] += 1
        if known is None:
            self._append(replace(turn), key)
        elif turn.answered:
            known.text, known.error, known.answered = turn.text, known.error or turn.error, True
            known.rejected, known.cancelled = turn.rejected, turn.cancelled
            known.unknown_flag = turn.unknown_flag
        return known is None

    def _awaiting(self, result: Event) -> Event | None:
        calls = (turn for turn in reversed(self.transcript.turns) if turn.kind == "call")
        return next((call for call in calls if result.id and call.id == result.id), None)

    def _append(self, turn: Event, key: Key) -> None:
        self.transcript.turns.append(turn)
        self._by_key.setdefault(key, []).append(turn)
        if turn.kind == "call":
            self._by_id[turn.id, key] = turn
            self._unrun.append(turn)

    def tool_ran(self, ran: Event) -> None:
        """A tool's own span, which may or may not have a call in a model's reply."""
        named = [turn for turn in self._unrun if turn.tool == ran.tool]
        if not named and (words := re.split(r"[\s:]+", ran.tool))[1:]:  # "running tool: search"
            named = [turn for turn in self._unrun if turn.tool in words]
        matches = [turn for turn in self._unrun if ran.id and turn.id == ran.id]
        matches = matches or [turn for turn in named if key_of(turn) == key_of(ran)]
        matches = matches or [turn for turn in named if not turn.answered]
        call = next((turn for turn in matches if not turn.answered), matches[0] if matches else ran)
        if call is ran:
            self._append(ran, key_of(ran))
            self._from_tools.append(ran)
        self._unrun = [turn for turn in self._unrun if turn is not call]
        call.error = call.error or ran.error
        if not call.answered:
            call.text, call.answered = ran.text, ran.answered

    def finished(self) -> Transcript:
        """An agent that writes code has its tools' spans inside that code: it counts once."""
        inner = {id(turn) for turn in self._from_tools}
        turns = [turn for turn in self.transcript.turns if id(turn) not in inner]
        if inner and not any(turn.kind == "call" for turn in turns):
            written = replace(self.transcript, turns=turns)
            if sum(step.kind == "call" for step in settled(written)) >= len(inner):
                return written
        return self.transcript
