"""Continue's sessions, which keep each call's result and status beside its message."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import local_path
from memdose_distill.readers.protocol import Reader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import Json, as_dict, dicts_in, dig, has, label
from memdose_dosing.dialects.messages import add_call, add_message
from memdose_dosing.dialects.transcript import Transcript


class ContinueReader(Reader):
    def matches(self, record: Any) -> bool:
        items = dicts_in(dig(record, "history"))
        return any(has(item, "message", "contextItems") for item in items[:2])

    def read(self, record: Any) -> Iterator[RunDraft]:
        transcript = Transcript(structured_calls=True)
        for item in dicts_in(record["history"]):
            message = as_dict(item.get("message"))
            role, id = message.get("role"), label(message.get("toolCallId"))
            if role == "thinking" or (role == "tool" and id and not transcript.awaits(id)):
                continue  # the editors write a result again, as a message
            add_message(transcript, message)
            for state in dicts_in(item.get("toolCallStates") or [item.get("toolCallState")]):
                _add_state(transcript, state)
        name = label(record.get("sessionId"))
        yield RunDraft(
            transcript=transcript,
            agent="continue",
            from_owner=True,
            project=local_path(label(record.get("workspaceDirectory"))),
            name=name,
            unique=bool(name),
        )


def _add_state(transcript: Transcript, state: Json) -> None:
    id, status = label(state.get("toolCallId")), state.get("status")
    if not transcript.awaits(id):
        add_call(transcript, as_dict(state.get("toolCall")))
    if state.get("output") or status in ("errored", "canceled"):
        text = "\n".join(text_of(part.get("content")) for part in dicts_in(state.get("output")))
        call = transcript.add_result(text, id, error=status == "errored" or None)
        call.cancelled = status == "canceled"
