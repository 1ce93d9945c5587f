"""Claude Code's session files and SDK stream, and those of Qwen Code, which has its envelope."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

from memdose_distill.readers.build_run import report_unread
from memdose_distill.readers.events import add_event
from memdose_distill.readers.files import LogFile
from memdose_distill.readers.forks import LineNode, rewound_lines
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_distill.records import NO_RESULT
from memdose_dosing.dialects.blocks import is_block, kind_of, text_of, tools_in
from memdose_dosing.dialects.fields import (
    BadRecord,
    Json,
    as_dict,
    dicts_in,
    dig,
    first,
    has,
    keyword,
    label,
    tokens_in,
)
from memdose_dosing.dialects.messages import add_message, from_elsewhere
from memdose_dosing.dialects.speakers import refusal_reason, was_refused
from memdose_dosing.dialects.transcript import Transcript
from memdose_dosing.storage import digest

_SESSION = ("sessionId", "session_id")
_SPOKEN = ("user", "assistant", "tool_result")
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation", "permission-mode")
# These repeat what the session's own lines hold, or hold what a hook added, such as our dose.
_ECHOES = (
    *("system", "progress", "result", "stream_event"),
    *("attachment", "api-request", "declined-call"),
)
_PLACE = ("type", "subtype", "uuid", "parentUuid", "isSidechain", "cwd", "timestamp", "tools")
PLAN_OPENING = "Implement the following plan:\n"  # not every version writes `planContent`
_NEW_ROOT = ("isCompactSummary", "cleared", "planContent")
_PRINT_MODE = "sdk-cli"  # the entrypoint of `claude -p`
_NOT_TYPED = ("isMeta", "isCompactSummary", "isSidechain", "parent_tool_use_id", "isSynthetic")
_SPEECH_KEYS = (
    *(*_SESSION, *_PLACE, *_NOT_TYPED, "message", "model", "usageMetadata", "toolCallResult"),
    *("agentId", "forkedFrom", "entrypoint", "origin", "source", "planContent"),
)
_INJECTED = re.compile(
    r"<(system-reminder|local-command-\w+|command-message|ide_\w+|task-notification)>.*?(?:</\1>|\Z)",
    re.DOTALL,
)
_COMMAND_TAG = re.compile(r"</?command-(?:name|args)>")
_NOT_A_MESSAGE = re.compile(r"/[\w:-]+(?:\s|\Z)|<[\w-]+[ >]|\{")
"""The queue also holds commands such as /help, and the notices of background tasks."""


class ClaudeCodeReader(EventReader):
    owns_file = takes_unknown_events = can_fork = True

    def matches(self, line: Any) -> bool:
        marked = first(line, *_SESSION, "uuid") is not None
        opening = keyword(dig(line, "type")) in _BOOKKEEPING and not has(line, "messages")
        return opening or (marked and (_is_speech(line) or dig(line, "subtype") == "init"))

    def split(self, line: Any) -> Iterator[tuple[str, Any]]:
        """Keep only what `read` needs, since a session's lines are all in memory together."""
        if not isinstance(line, dict):
            return
        kind = keyword(line.get("type"))
        if _is_speech(line):
            kept = _speech_of(line)
        elif kind in _BOOKKEEPING or kind.startswith(_ECHOES):
            kept = {key: line[key] for key in _PLACE if key in line}
        else:
            kept = {key: value for key, value in line.items() if key != "toolUseResult"}
        kept["type"] = kind
        if kind == "queue-operation":
            kept |= {"operation": line.get("operation"), "waiting": text_of(line.get("content"))}
        hooked = dig(line, "data", "hookName") or dig(line, "attachment", "hookName")
        if hooked == "SessionStart:clear":
            kept["cleared"] = True
        queued = as_dict(line.get("attachment"))
        if queued.get("type") == "queued_command" and queued.get("commandMode") == "prompt":
            meta = bool(queued.get("isMeta") or line.get("isMeta"))
            said = {"content": queued.get("prompt")}  # typed while the agent was working
            kept |= {"type": "user", "message": said, "isMeta": meta, "queued": True}
            kept |= {"entrypoint": line.get("entrypoint"), "origin": queued.get("origin")}
        yield label(first(line, *_SESSION)), kept

    def read(self, lines: list[Any], log: LogFile) -> Iterator[RunDraft]:
        if not any(line.get("queued") for line in lines):
            lines[:] = _with_queued_messages(lines)
        # Qwen Code writes one message's parts under one uuid; otherwise a line's last form stands.
        keys = (
            (label(x.get("uuid")) or at, str(dig(x, "message", "parts")))
            for at, x in enumerate(lines)
        )
        lines[:] = dict(zip(keys, lines, strict=True)).values()
        transcript = Transcript(structured_calls=True, session=True)
        main = [line for line in lines if not line.get("isSidechain")]
        nodes = [_node(line) for line in main]
        dead = rewound_lines(nodes)
        transcript.undone = sum(nodes[at].role == "prompt" for at in dead)
        gone = {id(main[at]) for at in dead}
        live = [line for line in lines if id(line) not in gone]
        usage: dict[object, int | None] = {}
        for at, line in enumerate(_chain_by_chain(live)):
            start = len(transcript.turns)
            _add_line(transcript, line)
            for turn in transcript.turns[start:]:
                uuid = label(dig(line, "forkedFrom", "messageUuid") or line.get("uuid"))
                turn.line = uuid and f"{uuid} {label(line.get('timestamp'))}"
            if line["type"] == "assistant":  # each of a reply's lines repeats its usage
                used = dig(line, "message", "usage") or line.get("usageMetadata")
                usage[label(dig(line, "message", "id")) or at] = tokens_in(used)
        transcript.tokens = list(usage.values())
        spoken = [line for line in lines if _is_speech(line)]
        if not any(turn.kind != "user" for turn in transcript.turns) and not transcript.unparsed:
            report_unread(transcript, log.name, log.report)
            if spoken:
                log.report.note(
                    "Claude Code sessions in which the agent never replied were left out."
                )
            return
        if not spoken:
            raise BadRecord("it holds calls or results that belong to no session")
        draft = _draft(transcript, spoken, lines)
        for held in (lines, main, live, spoken, nodes):  # free them before the run is built
            held.clear()
        yield draft

    def age(self, line: Any) -> str:
        """A session that says it is a fork or a sub-agent's comes after all that do not."""
        junior = first(line, "forkedFrom", "agentId") or dig(line, "type") == "derived-from"
        return (
            f"{'~' if junior else ''}{label(dig(line, 'timestamp')) if _is_speech(line) else ' '}"
        )


def _is_speech(line: Any) -> bool:
    return keyword(dig(line, "type")) in _SPOKEN and has(line, "message")


def _speech_of(line: Json) -> dict[str, Any]:
    kept = {key: line[key] for key in _SPEECH_KEYS if line.get(key, False) is not False}
    if isinstance(message := line["message"], dict):
        kept["message"] = message | {"usage": tokens_in(message.get("usage"))}
    if answers := _typed_answers(line.get("toolUseResult")):
        kept["typed_answers"] = answers
    return kept


def _with_queued_messages(lines: list[Any]) -> Iterator[Any]:
    """Put each message that was typed while the agent worked where the agent was given it.

    Versions that write no attachment for it log only the queue. `remove` hands a message to the
    working agent, `dequeue` makes it an ordinary prompt, and `popAll` returns all to the editor.
    """
    queue: deque[Json] = deque()
    entrypoint, dequeued = None, False
    for line in lines:
        entrypoint = line.get("entrypoint") or entrypoint
        operation = line.get("operation") if line["type"] == "queue-operation" else None
        if operation == "enqueue":
            queue.append(line)
        elif operation in ("remove", "dequeue") and queue:
            sent = next((x for x in queue if x["waiting"] == line["waiting"]), queue[0])
            queue.remove(sent)
            text, dequeued = sent["waiting"], operation == "dequeue"
            if not dequeued and not _NOT_A_MESSAGE.match(text.lstrip()):
                time = label(sent.get("timestamp"))
                place = {"uuid": digest(time, text), "timestamp": time, "entrypoint": entrypoint}
                yield {"type": "user", "message": {"content": text}, "queued": True, **place}
        elif operation == "popAll":
            queue.clear()
        elif queue and not line.get("isSidechain") and _node(line).role == "prompt":
            if not dequeued:  # the queue was lost, as it is when the program is closed
                queue.clear()
            dequeued = False
        yield line


def _typed_answers(result: Any) -> str:
    """The answers to the agent's questions that the person typed, and did not pick from a list."""
    typed = []
    for question in dicts_in(dig(result, "questions")):
        asked = text_of(question.get("question"))
        offered = {label(option.get("label")) for option in dicts_in(question.get("options"))}
        answer = label(dig(result, "answers", asked))
        if answer not in offered:  # several picks are joined by commas
            typed.append(", ".join(part for part in answer.split(", ") if part not in offered))
        typed.append(label(dig(result, "annotations", asked, "notes")))
    return "\n".join(dict.fromkeys(filter(None, typed)))


def _draft(transcript: Transcript, spoken: list[Any], lines: list[Any]) -> RunDraft:
    qwen = any(has(line["message"], "parts") for line in spoken)
    for turn in transcript.turns if not qwen else ():
        if turn.kind == "call" and turn.tool[:1].isupper():
            turn.error = bool(turn.error)  # its own tools always flag their errors
        if turn.tool == "ExitPlanMode" and was_refused(turn.text) and not refusal_reason(turn.text):
            # Accepting a plan with a cleared context is logged just as refusing it is.
            turn.text, turn.error, turn.rejected = NO_RESULT, False, False
    helper = all(line.get("isSidechain") for line in spoken)
    session = label(first(spoken[0], *_SESSION))
    project, time = (next((x[k] for x in lines if x.get(k)), None) for k in ("cwd", "timestamp"))
    return RunDraft(
        transcript=transcript,
        scenario=session,
        agent="qwen-code" if qwen else "claude-code",
        project=label(project),
        from_owner=not any(map(_is_from_sdk, spoken)),
        time=time,
        name=f"{session}-{label(first(spoken[0], 'agentId', 'uuid'))}" if helper else session,
        unique=bool(session),
        aliases=(session,),
        follows=session if helper else label(spoken[0].get("parentUuid")),
        last_line=label(spoken[-1].get("uuid")),
    )


def _is_from_sdk(line: Json) -> bool:
    """Whether a program built on the Agent SDK wrote the line. Anyone may be talking to it."""
    entrypoint = label(line.get("entrypoint"))
    streamed = "session_id" in line and "sessionId" not in line
    return streamed or (entrypoint.startswith("sdk") and entrypoint != _PRINT_MODE)


def _node(line: Json) -> LineNode:
    role: Literal["prompt", "rewind", "spoken", "other"] = "other"
    content = first(line.get("message"), "content", "parts")
    if line.get("subtype") == "rewind":
        role = "rewind"
    elif line.get("subtype") == "compact_boundary" or any(map(line.get, _NEW_ROOT)):
        role = "spoken"  # a new root, which takes nothing back
    elif _is_speech(line) and not line.get("isMeta"):
        typed = line["type"] == "user" and not line.get("queued") and not _results(content)
        said = text_of(content) if typed else ""
        mine = _INJECTED.sub("", said).strip() and "<command-name>/clear" not in said
        mine = mine and not said.startswith(("[Request interrupted", PLAN_OPENING))
        role = "prompt" if mine else "spoken"
    parent = label(line["parentUuid"]) if "parentUuid" in line else None
    return LineNode(label(line.get("uuid")), parent, role)


def _results(content: Any) -> list[dict[str, Any]]:
    return [block for block in dicts_in(content) if kind_of(block) == "result"]


def _add_line(transcript: Transcript, line: Json) -> None:
    message = line.get("message")
    message = {"content": message} if isinstance(message, str) else as_dict(message)
    if not _is_speech(line):
        if line["type"] != "tools-used":
            transcript.tools |= tools_in(line.get("tools"))
        if kind_of(line) and line["type"] not in _ECHOES:
            add_event(transcript, line)
        else:
            transcript.skip_event(line)
    elif line["type"] != "assistant":
        _add_user_line(transcript, message, line)
    elif message.get("model") != "<synthetic>":
        add_message(transcript, {"model": line.get("model"), **message, "role": "assistant"})


def _add_user_line(transcript: Transcript, message: Json, line: Json) -> None:
    content = first(message, "content", "parts")
    if content is None:
        transcript.search_unparsed(message, "message")
    if results := _results(content):
        status = {"status": dig(line, "toolCallResult", "status")}
        add_message(transcript, {"role": "user", "content": [status | r for r in results]})
        content = [block for block in dicts_in(content) if kind_of(block) != "result"] or ""
    transcript.search_unparsed(
        [block for block in dicts_in(content) if not is_block(block)], "content"
    )
    said = text_of(content)
    if answers := line.get("typed_answers"):
        ids = {label(result.get("tool_use_id")) for result in results}
        call = next((turn for turn in reversed(transcript.turns) if turn.id in ids), None)
        said = answers if call and call.tool == "AskUserQuestion" else said
    last = transcript.turns[-1] if transcript.turns else None
    if "<local-command-stdout>" in said and last and last.kind == "user" and last.text[:1] == "/":
        transcript.turns.pop()  # a command such as /model, which the agent never saw
    said = " ".join(map(str.strip, _COMMAND_TAG.split(_INJECTED.sub("", said)))).strip()
    harness = any(map(line.get, _NOT_TYPED)) or from_elsewhere(line)
    start = len(transcript.turns)
    transcript.add_text("user", "" if said == "/clear" else said, harness)
    if (
        line.get("planContent")
        or said.startswith(PLAN_OPENING)
        or line.get("entrypoint") == _PRINT_MODE
    ):
        transcript.mark_scripted(start)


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
