"""Letta's agent files (`.af`). Each agent's messages are one run."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.protocol import Reader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import Json, dicts_in, dig, first, has, label, parse_json
from memdose_dosing.dialects.messages import add_message, add_result
from memdose_dosing.dialects.transcript import Transcript


class LettaReader(Reader):
    def matches(self, record: Any) -> bool:
        return any(has(agent, "messages") for agent in dicts_in(dig(record, "agents")))

    def read(self, record: Any) -> Iterator[RunDraft]:
        for agent in dicts_in(record["agents"]):
            transcript = Transcript(structured_calls=True)
            messages = dicts_in(agent.get("messages"))
            for message in messages:
                _add_message(transcript, message)
            time = next((m["created_at"] for m in messages if m.get("created_at")), None)
            yield RunDraft(
                transcript=transcript,
                agent=label(agent.get("name")) or "letta",
                model=label(dig(agent, "llm_config", "model")),
                time=time,
                stamp=label(time),
            )


def _add_message(transcript: Transcript, message: Json) -> None:
    role = message.get("role")
    packed = parse_json(text_of(message.get("content")))
    if results := dicts_in(message.get("tool_returns")):
        for result in results:
            content = parse_json(first(result, "func_response", "tool_return"))
            content = content["message"] if has(content, "status", "message") else content
            id = result.get("tool_call_id") or message.get("tool_call_id")
            stated = {"tool_call_id": id, "status": result.get("status"), "content": content}
            add_result(transcript, stated)
    elif role == "user" and has(packed, "type", "time"):  # also heartbeats and alerts
        text = text_of(first(packed, "message", "reason"))
        transcript.add_text("user", text, harness=packed["type"] != "user_message")
    elif role == "approval":  # a call that waits for a person, or their answer
        add_message(transcript, {"role": "assistant", "tool_calls": message.get("tool_calls")})
    else:
        add_message(transcript, message)
