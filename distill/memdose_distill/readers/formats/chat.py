"""Conversations with no harness around them: API exchanges, LiteLLM's spend logs, rollouts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.formats.lines import run_key
from memdose_distill.readers.model_calls import (
    CallHistory,
    TurnKey,
    key_of,
    reply_transcript,
    request_transcript,
)
from memdose_distill.readers.plain import fill_metadata, read_plain
from memdose_distill.readers.protocol import EventReader, Reader, RunDraft
from memdose_dosing.dialects.fields import (
    BadRecord,
    as_dict,
    dig,
    first,
    has,
    label,
    parse_json,
    sort_time,
)
from memdose_dosing.dialects.messages import is_message
from memdose_dosing.dialects.transcript import Transcript
from memdose_dosing.storage import digest


class RolloutReader(Reader):
    """NeMo Gym's rollouts and bare Responses objects, whose output is a whole episode."""

    def matches(self, record: Any) -> bool:
        bare = isinstance(output := dig(record, "output"), list) and any(
            map(is_message, output[:3])
        )
        return has(record, "responses_create_params", "response") or (
            bare and "messages" not in record
        )

    def read(self, record: Any) -> Iterator[RunDraft]:
        response = as_dict(dig(record, "response") or record)
        request = as_dict(dig(record, "responses_create_params") or record)
        asked = request.get("input") or []
        asked = asked if isinstance(asked, list) else [{"role": "user", "content": asked}]
        output = response.get("output")
        known = {"instructions": request.get("instructions"), "model": response.get("model")}
        known |= {"tools": request.get("tools")}
        messages = [*asked, *(output if isinstance(output, list) else [])]
        draft = read_plain(
            as_dict(record) | known | {"messages": messages, "usage": response.get("usage")}
        )
        if any(turn.answered for turn in draft.transcript.turns):
            draft.tokens = None  # the usage is only that of the episode's last request
        draft.stamp = label(response.get("id"))
        draft.time = draft.time or response.get("created_at")
        yield draft


class ExchangeReader(EventReader):
    """Logged requests and replies, which are joined into their conversations."""

    def matches(self, record: Any) -> bool:
        return _sides(record) is not None

    def split(self, record: Any) -> Iterator[tuple[str, Any]]:
        request, _ = _sides(record) or (None, None)
        # A Responses request can point at an earlier reply instead of repeating its opening.
        opening = "" if dig(request, "input") else request_transcript(request).first_request()
        # LiteLLM makes up a session id for each request that brings none.
        yield digest("" if "proxy_server_request" in record else run_key(record), opening), record

    def read(self, records: list[Any], log: LogFile) -> Iterator[RunDraft]:
        conversations: list[_Conversation] = []
        by_reply: dict[str, _Conversation] = {}
        # LiteLLM lists the newest request first.
        for record in sorted(records, key=lambda record: sort_time(record.get("startTime"))):
            sent, received = _sides(record) or (None, None)
            request, reply = request_transcript(sent), reply_transcript(received)
            if not request.turns and "call_type" in record:
                raise BadRecord(
                    "its requests are not stored; set LiteLLM's store_prompts_in_spend_logs"
                )
            conversation = by_reply.get(label(dig(sent, "previous_response_id")) or "none")
            conversation = conversation or _continued(conversations, request)
            if conversation is None:
                time = first(record, "timestamp", "startTime") or dig(received, "created")
                conversations.append(conversation := _Conversation(request.first_request(), time))
            conversation.history.model_call(request, reply)
            conversation.record = record
            conversation.last_reply = {(turn.id, key_of(turn)) for turn in reply.turns}
            by_reply[label(dig(received, "id"))] = conversation
        for conversation in conversations:
            # The id and the time of an exchange change as its conversation grows.
            known = as_dict(conversation.record) | dict.fromkeys(("id", "usage", "timestamp"))
            if "proxy_server_request" in known:
                known |= {"session_id": None, "total_tokens": None, "timestamp": conversation.time}
            draft = fill_metadata(known, RunDraft(transcript=conversation.history.finished()))
            draft.time = conversation.time or draft.time
            draft.logged = conversation.record
            yield draft


def _sides(record: Any) -> tuple[Any, Any] | None:
    """The bodies of a request and of its reply."""
    if not isinstance(record, dict):
        return None
    if spent := _body(record.get("proxy_server_request")):
        return spent, _body(record.get("response"))
    for sent, received in (("request", "response"), ("input", "output"), ("kwargs", "response")):
        request = _body(record.get(sent))
        of_api = sent == "request" or has(request, "model") or has(record.get(received), "choices")
        if of_api and first(request, "messages", "input", "contents"):
            return request, _body(record.get(received))
    reply = record.get("response")
    return (record, reply) if "messages" in record and first(reply, "choices", "usage") else None


def _body(side: Any) -> Any:
    body = first(side, "body") or side
    return parse_json(first(body, "string") or body)


@dataclass(slots=True)
class _Conversation:
    opening: str
    time: Any
    history: CallHistory = field(default_factory=CallHistory)
    record: Any = None
    last_reply: set[tuple[str, TurnKey]] = field(default_factory=set)


def _continued(conversations: list[_Conversation], request: Transcript) -> _Conversation | None:
    opening = request.first_request()
    alike = [c for c in reversed(conversations) if c.opening == opening]
    said = {(turn.id, key_of(turn)) for turn in request.turns if turn.kind != "user"}
    if not said:  # a fresh start, unless it is the retry of a request that got no reply
        return alike[0] if alike and not alike[0].last_reply else None
    return next(
        (c for c in alike if c.last_reply and c.last_reply <= said), next(iter(alike), None)
    )
