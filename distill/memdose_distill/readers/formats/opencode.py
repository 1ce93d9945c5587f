"""What `opencode export` writes: a session's facts, and messages that are made of parts."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from memdose_distill.readers.protocol import Reader, RunDraft
from memdose_dosing.dialects.fields import as_dict, dicts_in, dig, has, label
from memdose_dosing.dialects.messages import transcript_of


class OpenCodeReader(Reader):
    def matches(self, record: Any) -> bool:
        return any(
            has(message, "info", "parts") for message in dicts_in(dig(record, "messages"))[:1]
        )

    def read(self, record: Any) -> Iterator[RunDraft]:
        session, messages = as_dict(record.get("info")), dicts_in(record["messages"])
        reverted = dig(session, "revert", "messageID")
        live = list(takewhile(lambda m: not reverted or dig(m, "info", "id") != reverted, messages))
        transcript = transcript_of(live)
        transcript.structured_calls = transcript.session = True
        transcript.undone = sum(dig(m, "info", "role") == "user" for m in messages[len(live) :])
        name, parent = label(session.get("id")), label(session.get("parentID"))
        if parent:  # a sub-agent's session
            transcript.mark_scripted()
        yield RunDraft(
            transcript=transcript,
            scenario=parent or name,
            agent="opencode",
            from_owner=True,
            project=label(session.get("directory")),
            time=dig(session, "time", "created"),
            name=name,
            unique=bool(name),
        )
