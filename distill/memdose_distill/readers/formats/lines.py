"""A message or an event on each line: loose messages, Copilot CLI, Kimi, pi, Droid and the like."""

from collections.abc import Iterable, Iterator
from typing import Any

from memdose_distill.readers.build_run import report_unread
from memdose_distill.readers.events import add_event, is_speech, unwrap_event
from memdose_distill.readers.files import LogFile
from memdose_distill.readers.forks import LineNode, rewound_lines
from memdose_distill.readers.formats.autogen import AutoGenReader
from memdose_distill.readers.plain import fill_metadata
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_dosing.dialects.blocks import type_of
from memdose_dosing.dialects.fields import BadRecord, Json, dig, first, has, label, utc
from memdose_dosing.dialects.messages import add_message, is_message, role_of, unwrap
from memdose_dosing.dialects.transcript import Transcript
from memdose_dosing.storage import digest

_SESSION = ("run_id", "session_id", "conversation_id", "thread_id")
_HEADERS = ("session", "session_start")  # the first line of pi, Droid and the like
_CLINE_FILE = "api_conversation_history"
_LABELS = ("task_id", "scenario_id", "split", "trial", "timestamp")


class MessageLinesReader(EventReader):
    takes_unknown_events = within_array = True

    def matches(self, record: Any) -> bool:
        return _matches(record)

    def split(self, record: Any) -> Iterable[tuple[str, Any]]:
        return [(run_key(record), record)]

    def read(self, lines: list[Any], log: LogFile) -> Iterator[RunDraft]:
        if (autogen := AutoGenReader()).matches({"history": lines}):  # its bare list of messages
            yield from autogen.read({"history": lines})
            return
        times = [utc(first(line, "timestamp", "date", "created_at")) for line in lines]
        if all(times) and times[0] > times[-1] and times == sorted(times, reverse=True):
            lines = lines[::-1]  # as an API lists them
        spoken = [line for line in lines if _matches(line)]
        transcript = Transcript(session=any(map(_is_event, lines)))
        nodes = [_node(line) for line in lines]
        dead = rewound_lines(nodes)
        transcript.undone = sum(nodes[at].role == "prompt" for at in dead)
        for at, line in enumerate(lines):
            start = len(transcript.turns)
            if at not in dead:
                (add_event if _is_event(line) else add_message)(transcript, line)
            if _is_from_program(line):
                transcript.mark_scripted(start)
            for turn in transcript.turns[start:] if nodes[at].parent is not None else ():
                turn.line = f"{nodes[at].id} {label(line.get('timestamp'))}"
        if not spoken:
            if transcript.unparsed:
                raise BadRecord("it holds calls or results that belong to no conversation")
            report_unread(transcript, log.name, log.report)
            return
        known = {key: spoken[0].get(key) for key in (*_SESSION, *_LABELS)}
        for key in ("success", "reward"):  # on only some messages, it may be that of one step
            if all(message.get(key) == spoken[0].get(key) for message in spoken):
                known[key] = spoken[0].get(key)
        draft = fill_metadata(known, RunDraft(transcript=transcript))
        facts = [
            held
            for line in lines[:20]
            for held in (line, line.get("data"), dig(line, "data", "context"))
        ]
        draft.project = next((label(cwd) for f in facts if (cwd := first(f, "project", "cwd"))), "")
        draft.time = draft.time or first(lines[0], "timestamp", "created_at", "time")
        draft.from_owner = log.stem == _CLINE_FILE or _is_coding_session(lines, draft.project)
        if type_of(lines[0]) == "session.start" and (
            name := label(dig(lines[0], "data", "sessionId"))
        ):
            draft.name, draft.unique, draft.scenario, draft.agent = name, True, name, "copilot-cli"
        if type_of(lines[0]) in _HEADERS:
            draft.session_id = label(lines[0].get("id"))
        if nodes[-1].parent is not None:
            draft.last_line = f"{nodes[-1].id} {label(lines[-1].get('timestamp'))}"
        if log.path and ".traj" in log.path.name:  # the oldest mini-swe-agent files
            draft.filed_as = log.stem
        yield draft


def run_key(record: Any) -> str:
    return digest(first(record, *_SESSION), first(record, "task_id"), first(record, "trial"))


def _matches(line: Any) -> bool:
    return is_message(line) or (isinstance(line, dict) and is_speech(unwrap_event(line)))


def _is_coding_session(lines: list[Any], project: str) -> bool:
    """Whether the log opens as the saved session of a person's own coding agent does."""
    opening = type_of(lines[0])
    if opening in _HEADERS:
        return bool(project)
    copilot = opening == "session.start" and has(lines[0].get("data"), "sessionId")
    return copilot or (opening == "metadata" and "protocol_version" in lines[0])  # Kimi


def _is_from_program(line: Json) -> bool:
    """Whether Copilot CLI says that a user message came from an agent or a skill."""
    by_other = line.get("agentId") or dig(line, "data", "source") not in (None, "user")
    return type_of(line) == "user.message" and bool(by_other)


def _is_event(line: Json) -> bool:
    """A bare message with an unknown role is an error, where an unknown event is not."""
    return "role" not in line or label(line["role"]).startswith("_") or not is_message(line)


def _node(line: Json) -> LineNode:
    if "parentId" not in line:
        return LineNode("", None, "other")
    message = unwrap(unwrap_event(line))
    prompt = role_of(message) == "user" and "tool_result" not in str(message.get("content"))[:200]
    role: Any = "prompt" if prompt else "spoken" if role_of(message) else "other"
    return LineNode(label(line.get("id")), label(line["parentId"]), role)
