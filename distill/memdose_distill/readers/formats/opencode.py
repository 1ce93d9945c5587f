"""What `opencode export` writes: a session's facts, and messages that are made of parts."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import as_map, dig, has, label, maps
from memdose_distill.readers.messages import transcript_of


def _read(record: Any, log: Log) -> Iterator[Draft]:
    session, messages = as_map(record.get("info")), maps(record["messages"])
    reverted = dig(session, "revert", "messageID")
    live = list(takewhile(lambda m: not reverted or dig(m, "info", "id") != reverted, messages))
    transcript = transcript_of(live)
    transcript.literal = transcript.session = True
    transcript.undone = sum(dig(m, "info", "role") == "user" for m in messages[len(live) :])
    name, parent = label(session.get("id")), label(session.get("parentID"))
    if parent:  # a sub-agent's session
        transcript.mark_untyped()
    yield Draft(
        transcript=transcript,
        scenario=parent or name,
        agent="opencode",
        from_owner=True,
        project=label(session.get("directory")),
        time=dig(session, "time", "created"),
        name=name,
        unique=bool(name),
    )


def _matches(record: Any) -> bool:
    return any(has(message, "info", "parts") for message in maps(dig(record, "messages"))[:1])


OPENCODE = Format("opencode", _matches, _read)
