"""Codex: the rollouts that it saves, and the events that it prints for a program."""

import re
from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.build_run import report_unread
from memdose_distill.readers.events import codex_call
from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_dosing.dialects.blocks import snake, text_of, type_of
from memdose_dosing.dialects.fields import (
    Json,
    as_dict,
    as_list,
    count,
    dicts_in,
    dig,
    first,
    has,
    label,
    tokens_in,
)
from memdose_dosing.dialects.messages import add_message, is_message
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_STREAM = re.compile(r"thread\.started|item\.(?:started|updated|completed)")
_STREAM_PROGRESS = ("item.", "rawResponseItem.", "codex.event.", "rpc")
"""Events that announce or repeat an item, which `item.completed` then gives whole."""
_INJECTED = ("<environment_context>", "<turn_aborted>", "<skill>", "<subagent_notification>")
_INSTRUCTIONS = ("<user_instructions>", "# AGENTS.md instructions")
_FAILED_IN_SCRIPT = re.compile(r'"exit_code": ?-?[1-9]')
_SCRIPT = re.compile(r"Script (?:completed|failed|terminated|running with cell).*\nWall time")


class CodexReader(EventReader):
    """A rollout: the session that Codex saves."""

    owns_file = takes_unknown_events = can_fork = True

    def matches(self, line: Any) -> bool:
        early = has(line, "id", "timestamp", "instructions") and len(line) <= 4
        return early or (has(line, "payload") and line.get("type") in _ENVELOPES)

    def read(self, lines: list[Any], log: LogFile) -> Iterator[RunDraft]:
        transcript = Transcript(structured_calls=True, session=True)
        sessions: list[Json] = []
        inside: dict[int, tuple[TranscriptItem, list[TranscriptItem]]] = {}
        tokens = None
        for line in dicts_in(lines):
            # The first versions wrote the session's facts and its items with no envelope.
            kind, payload = line.get("type"), as_dict(line.get("payload", line))
            if kind == "session_meta" or (kind is None and has(line, "id", "timestamp")):
                sessions.append(payload)
            elif kind == "turn_context":
                transcript.model = transcript.model or label(payload.get("model"))
            elif payload.get("type") == "token_count":
                tokens = tokens_in(dig(payload, "info", "total_token_usage")) or tokens
            elif payload.get("type") == "thread_rolled_back":
                transcript.undo(count(payload.get("num_turns")) or 0)
            elif payload.get("type") == "item_completed" and (
                ran := codex_call(as_dict(payload.get("item")))
            ):
                open_calls = [turn for turn in transcript.turns[-50:] if turn.kind == "call"]
                waiting = [call for call in open_calls if not call.answered]
                if same := [call for call in open_calls if call.id == ran.id]:
                    same[0].error = ran.error or None
                elif waiting:
                    inside.setdefault(id(waiting[-1]), (waiting[-1], []))[1].append(ran)
            elif (kind == "response_item" or "payload" not in line) and is_message(payload):
                _add_item(transcript, payload)
            elif kind == "response_item":
                transcript.skip_item(payload)
            elif kind not in _ENVELOPES or "payload" not in line:
                transcript.skip_event(line)
        for turn in transcript.turns:
            if turn.kind == "call" and _SCRIPT.match(turn.text):
                scripts = inside.get(id(turn), (turn, []))[1]
                shown = (
                    scripts
                    or "exit_code" in turn.text
                    or not turn.text.startswith("Script completed")
                )
                unknown = not shown and "tools.exec_command" in str(turn.arguments)
                log.report.doubt(
                    "Commands with no exit code in the log, taken to have worked", unknown, log.name
                )
                _open_script(turn, scripts)
        yield _draft(transcript, sessions or [{}], tokens, dig(lines[0], "timestamp"))

    def age(self, line: Any) -> str:
        """When the session was made. One that names a parent comes after all that name none."""
        session = dig(line, "payload") if dig(line, "type") == "session_meta" else None
        made = label(first(session, "timestamp") or dig(line, "timestamp")) if session else " "
        return f"{'~' if _parent(session) else ''}{made}"


class CodexStreamReader(EventReader):
    """The events that `codex exec --json` and `codex app-server` print for a program."""

    owns_file = takes_unknown_events = True

    def matches(self, line: Any) -> bool:
        kind, event = _stream_event(line)
        return bool(_STREAM.fullmatch(kind)) and bool(first(event, "thread_id", "thread", "item"))

    def split(self, line: Any) -> Iterator[tuple[str, Any]]:
        kind, event = _stream_event(line)
        if kind == "item.completed" or not kind.startswith(_STREAM_PROGRESS):
            yield label(event.get("threadId") or dig(event, "thread", "id")), [kind, event]

    def read(self, events: list[Any], log: LogFile) -> Iterator[RunDraft]:
        transcript = Transcript(structured_calls=True, session=True)
        draft = RunDraft(transcript=transcript, agent="codex")
        for kind, event in events:
            name = first(event, "thread_id", "threadId") or dig(event, "thread", "id")
            draft.name = draft.name or label(name)
            draft.project = draft.project or label(dig(event, "thread", "cwd"))
            if kind == "turn.completed":
                transcript.tokens.append(tokens_in(event.get("usage")))
            elif kind == "thread.tokenUsage.updated":
                draft.tokens = tokens_in(dig(event, "tokenUsage", "total"))
            elif kind == "item.completed":
                _add_completed(transcript, as_dict(event.get("item")))
            else:
                transcript.skip_item({**event, "type": kind}, ("item", "content", "text"))
        if not (draft.name or transcript.turns or transcript.unparsed):
            report_unread(transcript, log.name, log.report)  # the server's lines about no thread
            return
        if not transcript.first_request():
            log.report.note(
                "`codex exec --json` does not print the prompt. Its rollouts have the task too."
            )
        draft.unique = bool(draft.name)
        yield draft


def _stream_event(line: Any) -> tuple[str, dict[str, Any]]:
    """Give an event's type, with dots, and its fields. The app server speaks JSON-RPC."""
    kind = label(first(line, "type", "method")) or ("rpc" if has(line, "id") else "")
    return kind.replace("/", "."), as_dict(dig(line, "params") or line)


def _add_completed(transcript: Transcript, item: Json) -> None:
    kind = snake(type_of(item))
    if ran := codex_call(item):
        transcript.turns.append(ran)
    elif kind == "user_message":
        transcript.add_text("user", text_of(item.get("content")))
    elif kind in ("agent_message", "plan"):
        transcript.add_text("agent", text_of(item.get("text")))
    elif kind not in ("reasoning", "todo_list", "error", "context_compaction"):
        transcript.unread.add((f"of type {type_of(item)[:40]!r}", str(len(transcript.unread))))


def _draft(transcript: Transcript, sessions: list[Json], tokens: int | None, time: Any) -> RunDraft:
    session = sessions[0]
    prompt = first(session, "base_instructions", "instructions")
    if prompt := text_of(dig(prompt, "text") or prompt):
        transcript.system.insert(0, prompt)
    for turn in transcript.turns:
        turn.line = _family(sessions[-1])
    source = session.get("source")
    scripted = source in ("exec", "mcp") or session.get("originator") == "codex_exec"
    if scripted or has(source, "subagent"):
        transcript.mark_scripted()
    name = label(session.get("id"))
    return RunDraft(
        transcript=transcript,
        agent="codex",
        from_owner=True,
        tokens=tokens,
        project=label(session.get("cwd")),
        time=session.get("timestamp") or time,
        name=name,
        unique=bool(name),
        follows=_parent(session),
    )


def _parent(session: Any) -> str:
    spawned = dig(session, "source", "subagent", "thread_spawn", "parent_thread_id")
    return label(first(session, "forked_from_id", "parent_thread_id") or spawned)


def _family(session: Any) -> str:
    return _parent(session) or label(dig(session, "id"))


def _add_item(transcript: Transcript, item: dict[str, Any]) -> None:
    if item.get("role") != "user":
        add_message(transcript, item)
        return
    texts = [text_of(part) for part in as_list(item.get("content")) or [item.get("content")]]
    for text in texts:
        if text.lstrip().startswith(_INSTRUCTIONS):
            transcript.add_system_prompt(text)
    said = (text for text in texts if not text.lstrip().startswith(_INJECTED + _INSTRUCTIONS))
    transcript.add_text("user", "\n".join(said))


def _open_script(script: TranscriptItem, ran: list[TranscriptItem]) -> None:
    """In code mode every call is a script that reports success, whatever its commands did."""
    failed = [call for call in ran if call.error]
    broke = script.text.startswith("Script failed")
    script.error = broke or bool(failed if ran else _FAILED_IN_SCRIPT.search(script.text))
    if ran and all(call.tool == "exec_command" for call in ran):
        script.tool = "exec_command"
        script.arguments = {"cmd": "\n".join(call.arguments["cmd"] for call in ran)}
    elif len(ran) == 1:
        script.tool, script.arguments = ran[0].tool, ran[0].arguments
    if not broke:
        printed = script.text.partition("Output:\n")[2].strip("\n")
        script.text = "\n".join(call.text for call in failed) or printed
