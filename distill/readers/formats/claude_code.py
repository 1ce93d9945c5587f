"""Claude Code's session files, and the stream that its SDK prints. One session is one run."""

import re
from collections.abc import Iterator
from typing import Any

from distill.readers.draft import Draft, Format, Log
from distill.readers.fields import Json, as_map, dig, first, has, keyword, label, maps, tokens_in
from distill.readers.messages import add_message, text_of
from distill.readers.tools import tools_in
from distill.readers.transcript import Transcript

_SESSION = ("sessionId", "session_id")
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation", "permission-mode")
_STATUS = ("system", "progress", "result", "stream_event")
_NOT_TYPED = ("isMeta", "isCompactSummary", "isSidechain", "parent_tool_use_id", "isSynthetic")
_INJECTED = re.compile(
    r"<(system-reminder|local-command-\w+|command-message|ide_\w+|task-notification)>.*?(?:</\1>|\Z)",
    re.DOTALL,
)
_COMMAND_TAG = re.compile(r"\s*</?command-(?:name|args)>\s*")


def _matches(line: Any) -> bool:
    kind = keyword(dig(line, "type"))
    spoken = kind in ("user", "assistant") and has(line, "message")
    marked = first(line, *_SESSION, "uuid") is not None
    return kind in _BOOKKEEPING or (marked and (spoken or dig(line, "subtype") == "init"))


def _pieces(line: Any) -> Iterator[tuple[str, Any]]:
    if (kind := keyword(dig(line, "type"))) in ("user", "assistant") and has(line, "message"):
        kept = {key: value for key, value in line.items() if key != "toolUseResult"}
        yield label(first(line, *_SESSION)), kept | {"type": kind}
    elif isinstance(line, dict) and (kind not in _BOOKKEEPING + _STATUS or "tools" in line):
        yield label(first(line, *_SESSION)), line | {"unknown": True}


def _read(lines: list[Any], log: Log) -> Iterator[Draft]:
    lines = list({label(line.get("uuid")) or at: line for at, line in enumerate(lines)}.values())
    transcript = Transcript(literal=True)
    project, time = (next((x[k] for x in lines if x.get(k)), None) for k in ("cwd", "timestamp"))
    for line in lines:
        if line.get("unknown"):
            transcript.tools |= tools_in(line.get("tools"))
            transcript.pass_over(line)
    if not (lines := [line for line in lines if not line.get("unknown")]):
        log.report.unread.update(kind for kind, _ in transcript.unread)
        return
    helper = all(line.get("isSidechain") for line in lines)
    usage: dict[object, int | None] = {}
    for at, line in enumerate(_chain_by_chain(lines)):
        message = as_map(line["message"])
        if message.get("model") == "<synthetic>":
            continue
        if line["type"] == "assistant":
            add_message(transcript, {**message, "role": "assistant"})
            # One reply takes several lines, and each repeats its usage.
            usage[label(message.get("id")) or at] = tokens_in(message.get("usage"))
        else:
            _add_user_line(transcript, message, harness=any(map(line.get, _NOT_TYPED)))
    transcript.tokens = list(usage.values())
    for turn in transcript.turns:
        if turn.kind == "call" and not turn.tool.startswith("mcp__"):
            turn.error = bool(turn.error)  # its own tools always flag their errors
    if not any(turn.kind != "user" for turn in transcript.turns):
        log.report.note("Claude Code sessions in which the agent never replied were left out.")
        return
    session = label(first(lines[0], *_SESSION))
    name = f"{session}-{label(first(lines[0], 'agentId', 'uuid'))}" if helper else session
    yield Draft(
        transcript=transcript,
        scenario=session,
        agent="claude-code",
        project=label(project),
        time=time,
        name=name,
        unique=bool(session),
        aliases=(session,),
    )


def _add_user_line(transcript: Transcript, message: Json, harness: bool) -> None:
    content = message.get("content")
    results = [block for block in maps(content) if block.get("type") == "tool_result"]
    if results:
        add_message(transcript, {"role": "user", "content": results})
        content = [block for block in maps(content) if block not in results] or ""
    said = text_of(content)
    if (
        "<local-command-stdout>" in said
        and transcript.turns
        and transcript.turns[-1].kind == "user"
    ):
        transcript.turns.pop()  # a command such as /model, which the agent never saw
    said = _COMMAND_TAG.sub(" ", _INJECTED.sub("", said)).strip()
    transcript.say("user", "" if said == "/clear" else said, harness)


def _chain_by_chain(lines: list[Any]) -> list[Any]:
    """Sub-agents that ran at once are interleaved. Keep each one's steps together."""
    start: dict[str, int] = {}
    places = []
    for at, line in enumerate(lines):
        place = start.get(label(line.get("parentUuid")) or "none", at)
        if line.get("isSidechain"):
            start[label(line.get("uuid"))] = place
        places.append(place if line.get("isSidechain") else at)
    return [lines[at] for at in sorted(range(len(lines)), key=places.__getitem__)]


CLAUDE_CODE = Format("claude-code", _matches, _read, _pieces, owns_file=True)
