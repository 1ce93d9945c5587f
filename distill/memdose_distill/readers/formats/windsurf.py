"""Windsurf's transcripts. Each line is a step, which keeps its fields under its type's name."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import Json, as_dict, dicts_in, dig, first, has, label
from memdose_dosing.dialects.messages import add_result
from memdose_dosing.dialects.transcript import Transcript

_SPEECH = ("user_input", "planner_response")
_OUTPUT = ("output", "content", "result")
_NOT_ARGUMENTS = (
    *(*_OUTPUT, "error", "exit_code", "user_rejected"),
    *("acknowledgement_type", "original_content", "total_results"),
)


class WindsurfReader(EventReader):
    owns_file = takes_unknown_events = True

    def matches(self, record: Any) -> bool:
        kind = dig(record, "type")
        return kind in (*_SPEECH, "run_command") and has(record, "status", kind)

    def read(self, lines: list[Any], log: LogFile) -> Iterator[RunDraft]:
        transcript, project = Transcript(structured_calls=True), ""
        for line in dicts_in(lines):
            kind = label(line.get("type"))
            fields = as_dict(line.get(kind))
            if kind == "user_input":
                transcript.add_text("user", text_of(fields.get("user_response")))
            elif kind == "planner_response":
                transcript.add_text("agent", text_of(fields.get("response")))
            elif fields:
                _add_call(transcript, kind, fields, line.get("status"))
                project = project or label(fields.get("cwd"))
            else:
                transcript.skip_event(line)
        yield RunDraft(transcript=transcript, agent="windsurf", from_owner=True, project=project)


def _add_call(transcript: Transcript, tool: str, fields: Json, status: Any) -> None:
    transcript.add_call(tool, {k: v for k, v in fields.items() if k not in _NOT_ARGUMENTS})
    rejected = fields.get("user_rejected") or "REJECT" in label(fields.get("acknowledgement_type"))
    result = {"content": first(fields, *_OUTPUT), "status": status, "rejected": bool(rejected)}
    add_result(transcript, result | {key: fields.get(key) for key in ("exit_code", "error")})
