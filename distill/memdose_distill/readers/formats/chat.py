"""Conversations with no harness around them: API exchanges, LiteLLM's spend logs, rollouts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from memdose_distill.readers import plain
from memdose_distill.readers.containers import moment
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import BadRecord, as_map, dig, first, has, label, parsed
from memdose_distill.readers.formats.lines import run_key
from memdose_distill.readers.history import History, Key, key_of
from memdose_distill.readers.messages import is_message
from memdose_distill.readers.replies import reply_transcript, request_transcript
from memdose_distill.readers.transcript import Transcript
from memdose_dosing.digest import digest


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
    return parsed(first(body, "string") or body)


def _exchange_pieces(record: Any) -> Iterator[tuple[str, Any]]:
    request, _ = _sides(record) or (None, None)
    # A Responses request can point at an earlier reply instead of repeating its opening.
    opening = "" if dig(request, "input") else request_transcript(request).first_words()
    # LiteLLM makes up a session id for each request that brings none.
    yield digest("" if "proxy_server_request" in record else run_key(record), opening), record


@dataclass(slots=True)
class _Conversation:
    opening: str
    time: Any
    history: History = field(default_factory=History)
    record: Any = None
    last_reply: set[tuple[str, Key]] = field(default_factory=set)


def _read_exchanges(records: list[Any], log: Log) -> Iterator[Draft]:
    conversations: list[_Conversation] = []
    by_reply: dict[str, _Conversation] = {}
    # LiteLLM lists the newest request first.
    for record in sorted(records, key=lambda record: moment(record.get("startTime"))):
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
            conversations.append(conversation := _Conversation(request.first_words(), time))
        conversation.history.model_call(request, reply)
        conversation.record = record
        conversation.last_reply = {(turn.id, key_of(turn)) for turn in reply.turns}
        by_reply[label(dig(received, "id"))] = conversation
    for conversation in conversations:
        # The id and the time of an exchange change as its conversation grows.
        known = as_map(conversation.record) | dict.fromkeys(("id", "usage", "timestamp"))
        if "proxy_server_request" in known:
            known |= {"session_id": None, "total_tokens": None, "timestamp": conversation.time}
        draft = plain.describe(known, Draft(transcript=conversation.history.finished()))
        draft.time = conversation.time or draft.time
        draft.logged = conversation.record
        yield draft


def _continued(conversations: list[_Conversation], request: Transcript) -> _Conversation | None:
    opening = request.first_words()
    alike = [c for c in reversed(conversations) if c.opening == opening]
    said = {(turn.id, key_of(turn)) for turn in request.turns if turn.kind != "user"}
    if not said:  # a fresh start, unless it is the retry of a request that got no reply
        return alike[0] if alike and not alike[0].last_reply else None
    return next(
        (c for c in alike if c.last_reply and c.last_reply <= said), next(iter(alike), None)
    )


def _read_rollout(record: Any, log: Log) -> Iterator[Draft]:
    """NeMo Gym's rollouts and bare Responses objects, whose output is a whole episode."""
    response = as_map(dig(record, "response") or record)
    request = as_map(dig(record, "responses_create_params") or record)
    asked = request.get("input") or []
    asked = asked if isinstance(asked, list) else [{"role": "user", "content": asked}]
    output = response.get("output")
    known = {"instructions": request.get("instructions"), "model": response.get("model")}
    known |= {"tools": request.get("tools")}
    messages = [*asked, *(output if isinstance(output, list) else [])]
    draft = plain.draft_of(
        as_map(record) | known | {"messages": messages, "usage": response.get("usage")}
    )
    if any(turn.answered for turn in draft.transcript.turns):
        draft.tokens = None  # the usage is only that of the episode's last request
    draft.stamp = label(response.get("id"))
    draft.time = draft.time or response.get("created_at")
    yield draft


def _is_rollout(record: Any) -> bool:
    bare = isinstance(output := dig(record, "output"), list) and any(map(is_message, output[:3]))
    return has(record, "responses_create_params", "response") or (bare and "messages" not in record)


PLAIN = Format("plain", lambda record: plain.messages_in(record) is not None, plain.read)
ROLLOUTS = Format("openai-responses", _is_rollout, _read_rollout)
EXCHANGES = Format("exchanges", lambda r: _sides(r) is not None, _read_exchanges, _exchange_pieces)
