"""Build one transcript from logged calls of a model's API, each repeating the history so far."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from memdose_distill.readers.text_calls import pair_results
from memdose_dosing.dialects.blocks import ARGUMENTS, NAME, canonical_json, text_of, tools_in
from memdose_dosing.dialects.fields import (
    as_dict,
    as_list,
    dicts_in,
    dig,
    first,
    has,
    label,
    parse_json,
    tokens_in,
    total,
)
from memdose_dosing.dialects.messages import add_message, is_message, role_of, unwrap
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem


def request_transcript(request: Any) -> Transcript:
    """Read the messages, system prompt and tools in a request's body."""
    transcript = Transcript()
    request = parse_json(parse_json(request))
    prompt = first(request, "system", "instructions", "system_instruction", "systemInstruction")
    prompt = prompt or dig(request, "config", "system_instruction")
    transcript.add_system_prompt(text_of(dig(prompt, "parts") or prompt))
    transcript.model = label(dig(request, "model"))
    offered = first(request, "tools", "functions") or dig(request, "config", "tools")
    transcript.tools = tools_in(offered)
    if isinstance(request, dict) and not is_message(request):
        request = parse_json(first(request, "messages", "input", "contents", "prompt"))
    _add_all(transcript, request, "user")
    return transcript


def reply_transcript(reply: Any) -> Transcript:
    """Read the messages and the usage in a reply's body, streamed or not."""
    transcript = Transcript()
    if isinstance(reply, str) and reply.lstrip().startswith(("event:", "data:")):
        reply = _assembled([parse_json(x[5:]) for x in reply.splitlines() if x.startswith("data:")])
    body = parse_json(parse_json(reply))
    messages = body
    if isinstance(body, dict) and not is_message(body):
        choices = as_list(first(body, "choices", "candidates", "generations"))
        choices = choices[0] if choices and isinstance(choices[0], list) else choices
        choice = next(iter(dicts_in(choices)), body)
        messages = first(choice, "message", "messages", "output", "content", "text", "completion")
        if isinstance(messages, list) and not any(map(is_message, messages)):
            messages = {"role": "assistant", "content": messages}
        transcript.add_system_prompt(text_of(body.get("instructions")))
        if messages is None:
            transcript.search_unparsed(choice, "a model's reply")
    if (bare := dicts_in(messages)) and all(_is_bare_call(item) for item in bare):
        messages = {"role": "assistant", "tool_calls": bare}
    _add_all(transcript, messages, "assistant")
    if not transcript.turns and isinstance(reply, str) and not has(body, "usage"):
        transcript.add_text("agent", reply)  # the model's own answer was JSON
    if (tokens := tokens_in(dig(body, "usage"))) is not None:
        transcript.tokens = [tokens]
    transcript.model = label(dig(body, "model")) or transcript.model
    return transcript


def _is_bare_call(item: dict[str, Any]) -> bool:
    return not is_message(item) and bool(first(item, *NAME)) and any(map(item.get, ARGUMENTS))


def _add_all(transcript: Transcript, messages: Any, role: str) -> None:
    if isinstance(messages, str):
        messages = [{"role": role, "content": messages}]
    if isinstance(messages, list) and len(messages) == 1 and isinstance(messages[0], list):
        messages = messages[0]  # LangChain sends a batch of one conversation
    for message in dicts_in(messages if isinstance(messages, list) else [messages]):
        if has(message.get("content"), "type", "function"):
            # Langfuse lists the tools on offer as if they were messages.
            transcript.tools |= tools_in([message["content"]])
            continue
        if not role_of(unwrap(message)) and "type" not in message:
            message = {**message, "role": role}
        if is_message(message):
            add_message(transcript, message)
        else:
            transcript.skip_item(unwrap(message))


def _assembled(events: list[Any]) -> dict[str, Any]:
    """The reply that a stream of server-sent events adds up to."""
    reply: dict[str, Any] = {"role": "assistant", "usage": {}}
    blocks: dict[str, dict[str, Any]] = {}

    def extend(index: str, key: str, more: Any) -> None:
        block = blocks.setdefault(index, {"type": "text"})
        if more and isinstance(more, str):
            block[key] = text_of(block.get(key)) + more

    for event in dicts_in(events):
        if label(event.get("type")) in ("response.completed", "response.incomplete"):
            return as_dict(event.get("response"))
        start = as_dict(event.get("message")) or event
        reply["model"] = start.get("model") or reply.get("model")
        reply["usage"] |= as_dict(start.get("usage"))
        index = label(event.get("index"))
        if has(event, "content_block"):
            blocks[index] = dict(as_dict(event["content_block"]))
        elif has(event, "delta", "index"):
            extend(index, "text", dig(event, "delta", "text"))
            extend(index, "arguments", dig(event, "delta", "partial_json"))
        for choice in as_list(event.get("choices"))[:1]:
            extend("", "text", dig(choice, "delta", "content"))
            for call in dicts_in(dig(choice, "delta", "tool_calls")):
                index = label(call.get("index", 0))
                blocks.setdefault(index, {"type": "tool_use", "id": call.get("id")})
                extend(index, "name", dig(call, "function", "name"))
                extend(index, "arguments", dig(call, "function", "arguments"))
    return reply | {"content": list(blocks.values())}


# One transcript from many model calls, each of which repeats the history so far.

TurnKey = tuple[str, str]


def key_of(turn: TranscriptItem) -> TurnKey:
    """Give what a turn shares with its repeats in later requests."""
    if turn.kind == "call":
        return f"call {turn.tool}", canonical_json(turn.arguments)
    return turn.kind, turn.text.strip()


class CallHistory:
    """Merges model calls and tool spans, in time order, so that each turn counts once."""

    def __init__(self) -> None:
        self.transcript = Transcript()
        self._by_key: dict[TurnKey, list[TranscriptItem]] = {}
        self._by_id: dict[tuple[str, TurnKey], TranscriptItem] = {}
        self._unrun: list[TranscriptItem] = []
        self._from_tools: list[TranscriptItem] = []

    def model_call(self, request: Transcript, reply: Transcript, tokens: int | None = None) -> None:
        """Add what is new in one request and its reply."""
        merged = self.transcript
        for prompt in (*request.system, *reply.system):
            merged.add_system_prompt(prompt)
        merged.model = merged.model or request.model or reply.model
        merged.tools |= request.tools
        merged.unread |= request.unread | reply.unread
        if unparsed := request.unparsed + reply.unparsed:
            merged.unparsed = list(dict.fromkeys(merged.unparsed + unparsed))
        occurrences: Counter[TurnKey] = Counter()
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

    def _take(
        self, turn: TranscriptItem, occurrences: Counter[TurnKey], sent: set[str] | None = None
    ) -> bool:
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
            self._append(replace(turn, from_request=sent is not None), key)
        elif turn.answered:
            known.text, known.error, known.answered = turn.text, known.error or turn.error, True
            known.rejected, known.cancelled = turn.rejected, turn.cancelled
            known.unknown_flag = turn.unknown_flag
        return known is None

    def _awaiting(self, result: TranscriptItem) -> TranscriptItem | None:
        calls = (turn for turn in reversed(self.transcript.turns) if turn.kind == "call")
        return next((call for call in calls if result.id and call.id == result.id), None)

    def _append(self, turn: TranscriptItem, key: TurnKey) -> None:
        self.transcript.turns.append(turn)
        self._by_key.setdefault(key, []).append(turn)
        if turn.kind == "call":
            self._by_id[turn.id, key] = turn
            self._unrun.append(turn)

    def tool_ran(self, ran: TranscriptItem) -> None:
        """Add a tool's own span, which may or may not have a call in a model's reply."""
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
        """Give the transcript. A tool's span inside code that the agent wrote counts once."""
        inner = {id(turn) for turn in self._from_tools}
        turns = [turn for turn in self.transcript.turns if id(turn) not in inner]
        if inner and not any(turn.kind == "call" for turn in turns):
            written = replace(self.transcript, turns=turns)
            if sum(step.kind == "call" for step in pair_results(written)) >= len(inner):
                return written
        return self.transcript
