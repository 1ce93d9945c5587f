"""Inspect's `.json` and `.eval` logs. Each sample and epoch is one run."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from memdose_distill.readers import limits
from memdose_distill.readers.files import BadFile, LogFile, check_expansion
from memdose_distill.readers.protocol import FileReader, RunDraft
from memdose_distill.readers.records import Record
from memdose_dosing.dialects.blocks import text_of, tools_in
from memdose_dosing.dialects.fields import (
    as_dict,
    clean_text,
    dicts_in,
    dig,
    first,
    has,
    label,
    tokens_in,
    total,
)
from memdose_dosing.dialects.messages import transcript_of

_GRADES = {"C": True, "I": False, "N": False, "P": 0.5}
_ZSTANDARD = 93
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    ValueError,
    RuntimeError,
    OSError,
)


class InspectReader(FileReader):
    each = "samples"

    def matches(self, record: Any) -> bool:
        return has(record, "eval", "samples")

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        job = as_dict(dig(record, "eval"))
        for sample in dicts_in(dig(record, "samples")):
            messages = _attached(
                dicts_in(sample.get("messages")), as_dict(sample.get("attachments"))
            )
            asked = sample.get("input")
            prompts = [m.get("content") for m in dicts_in(asked) if m.get("role") == "user"] or [
                asked
            ]
            scores, grades = _scores(
                as_dict(sample.get("scores") or {"score": sample.get("score")})
            )
            transcript = transcript_of(messages)
            for event in dicts_in(sample.get("events")):
                transcript.tools |= tools_in(event.get("tools"))
            yield RunDraft(
                transcript=transcript,
                logged=sample.get("messages") or sample,
                task=text_of(_attached(prompts[-1], as_dict(sample.get("attachments")))),
                task_id=label(sample.get("id")),
                scenario=label(first(sample.get("metadata"), "scenario_id")),
                split=label(dig(sample, "metadata", "split") or dig(job, "task_args", "split")),
                model=label(job.get("model")),
                environment=label(job.get("task")),
                tokens=total(
                    [tokens_in(used) for used in as_dict(sample.get("model_usage")).values()]
                ),
                expected=_target(sample.get("target")),
                feedback=_objections(as_dict(sample.get("scores"))),
                time=sample.get("started_at") or job.get("created"),
                name=label(sample.get("uuid")),
                unique=bool(label(sample.get("uuid"))),
                trial=label(sample.get("epoch")),
                stamp=label(first(job, "run_id", "created")),
                scores=scores,
                verdict=grades[0] if len(grades) == 1 else "",
            )


def _target(given: Any) -> str | None:
    return clean_text(text_of(given or None)) or None


def _objections(scores: dict[str, Any]) -> str:
    """What the scorers that gave less than full marks said."""
    lacking = (s for s in scores.values() if _GRADES.get(label(v := dig(s, "value")), v) != 1)
    return "\n".join(filter(None, (label(dig(score, "explanation")) for score in lacking)))


def _scores(given: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Every score, and the names of those that are grades. A bare number has no pass mark."""
    values: dict[str, Any] = {}
    for name, score in given.items():
        value = dig(score, "value")
        if isinstance(value, dict):
            values |= {f"{name}.{key}": inner for key, inner in value.items()}
        elif value is not None:
            values[name] = value
    grades = [name for name, v in values.items() if isinstance(v, bool) or label(v) in _GRADES]
    return {name: _GRADES.get(label(value), value) for name, value in values.items()}, grades


def _attached(value: Any, attachments: dict[str, Any]) -> Any:
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    if isinstance(value, list):
        return [_attached(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _attached(item, attachments) for key, item in value.items()}
    return value


def archive_records(file: IO[bytes]) -> Iterator[Record]:
    """An `.eval` archive's samples, each as a `.json` log that holds only it."""
    try:
        archive = zipfile.ZipFile(file)
        members = {member.filename: member for member in archive.infolist()}
        # An evaluation that is still running, or that crashed, has only its journal.
        header = members.get("header.json") or members.get("_journal/start.json")
        job = dig(_member(archive, header, file), "eval") if header else None
    except _DAMAGE as failure:
        raise BadFile(f"the archive is damaged or cut off ({failure})") from None
    if header is None:
        raise BadFile("it is a zip archive but no Inspect log; unpack it first")
    check_expansion(sum(member.file_size for member in members.values()), file.seek(0, 2))
    for name, member in members.items():
        if name.startswith("samples/") and name.endswith(".json"):
            try:
                yield Record(name, {"eval": job, "samples": [_member(archive, member, file)]})
            except _DAMAGE as failure:
                yield Record(name, problem=f"it cannot be read ({failure})")


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, file: IO[bytes]) -> Any:
    if member.file_size > limits.RECORD_CHARACTERS:
        raise ValueError(f"it is over the limit of {limits.RECORD_CHARACTERS:,} characters")
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as stream:
            return json.loads(stream.read(member.file_size))
    import zstandard  # zipfile reads this method only from Python 3.14

    file.seek(member.header_offset + 26)
    file.seek(sum(struct.unpack("<HH", file.read(4))), 1)  # past the name and the extra field
    packed = file.read(min(member.compress_size, limits.RECORD_CHARACTERS))
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        return json.loads(reader.read(member.file_size))
    except zstandard.ZstdError as failure:
        raise ValueError(failure) from None
