"""Plain runs: one record that holds a run's messages, in any dialect, and what is known of it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from memdose_distill.readers.build_run import build_run
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcomes import NUMBERS, VERDICTS
from memdose_distill.readers.protocol import Reader, RunDraft
from memdose_distill.records import Run, Step
from memdose_dosing.dialects.blocks import ARGUMENTS, field_name, text_of, tools_in
from memdose_dosing.dialects.fields import (
    BadRecord,
    Json,
    as_dict,
    clean_text,
    first,
    label,
    parse_json,
    tokens_in,
    utc,
)
from memdose_dosing.dialects.messages import is_message, transcript_of
from memdose_dosing.dialects.transcript import Transcript, arguments_of
from memdose_dosing.errors import InputError

_MESSAGES = (
    "messages",
    "traj",
    "trajectory",
    "conversation",
    "conversations",
    "history",
    "chat_history",
    "transcript",
    "contents",
    "items",
    "input",
    "events",
    "all_messages",
    "chat_messages",
)
_HOLDERS = ("values", "channel_values", "state", "output", "outputs")

_PROJECT = ("project", "cwd", "working_directory", "workspace_root", "repository", "repo")
_TIME = ("time", "started_at", "start_time", "timestamp", "created_at", "created", "date")
_LATE_FIELDS = frozenset(
    (*VERDICTS, *NUMBERS, *_TIME, "run_id", "stable_id", "task_id", "feedback")
)


def _fields(record: Json) -> dict[str, Any]:
    fields = {field_name(str(key)): value for key, value in record.items()}
    return {field_name(str(k)): v for k, v in as_dict(fields.get("metadata")).items()} | fields


def messages_in(record: Any) -> list[Any] | None:
    """Find a record's list of messages. Give None if it has none."""
    if isinstance(record, list):
        return record if _are_messages(record) else None
    if not isinstance(record, dict):
        return None
    fields = _fields(record)
    for key in _MESSAGES:
        value = parse_json(fields.get(key))
        if isinstance(value, list) and (_are_messages(value) or key in _MESSAGES[:2]):
            return value
    held = (as_dict(fields.get(holder)).get("messages") for holder in _HOLDERS)
    return next((value for value in held if isinstance(value, list)), None)


def _are_messages(items: list[Any]) -> bool:
    return any(is_message(parse_json(item)) for item in items[:3])


def fill_metadata(record: Json, draft: RunDraft) -> RunDraft:
    """Fill in what a record says about its run in the usual field names."""
    fields = _fields(record)
    task = first(fields, "task", "instruction")
    named = isinstance(task, int) or (isinstance(task, str) and len(task.split()) == 1)
    task_id = first(fields, "task_id", "instance_id", "problem_id", "example_id", "sample_id")
    # An `instruction` beside a conversation is often a simulated user's, hidden from the agent.
    asked = any(turn.kind == "user" for turn in draft.transcript.turns)
    if isinstance(task, str) and (not asked or ("task" in fields and not named)):
        draft.task = draft.task or task
    if task_id is None:
        task_id = task if named else first(task, "id")
    draft.task_id = label(task_id) or draft.task_id
    draft.scenario = label(first(fields, "scenario_id", "scenario"))
    draft.split = label(fields.get("split"))
    draft.model = label(first(fields, "model", "model_name", "model_name_or_path")) or draft.model
    draft.agent = label(first(fields, "agent", "agent_name", "agent_id")) or draft.agent
    draft.environment = label(first(fields, "environment", "env", "domain")) or draft.environment
    names = ("run_id", "id", "trace_id", "session_id", "thread_id", "conversation_id")
    draft.name = label(first(fields, *names))
    draft.trial = label(first(fields, "trial", "epoch", "attempt"))
    draft.stamp = label(first(fields, "timestamp", "created_at", "started_at", "date", "seed"))
    if (tokens := tokens_in(first(fields, "tokens", "total_tokens", "usage"))) is not None:
        draft.tokens = tokens
    draft.expected = expected_in(fields.get("expected"))
    draft.feedback = text_of(fields.get("feedback") or None)
    draft.dose, draft.pack = label(fields.get("dose")), label(fields.get("pack"))
    draft.project = label(first(fields, *_PROJECT)) or draft.project
    draft.time = next(filter(None, (utc(fields.get(name)) for name in _TIME)), draft.time)
    draft.transcript.tools |= tools_in(first(fields, "tools", "functions"))
    known = [name for name in (*VERDICTS, *NUMBERS) if first(fields, name) is not None]
    draft.scores = _other_scores(fields) | {name: fields[name] for name in known}
    draft.fields = {**record, **fields}
    draft.verdict = next((n for n in known if not isinstance(fields[n], dict | list)), "")
    return draft


def expected_in(given: Any) -> tuple[Step, ...] | str | None:
    """Read an expected answer: a list of calls in any spelling, or else text."""
    listed = parse_json(given)
    if isinstance(listed, list):
        calls = [as_dict(first(item, "function")) or item for item in listed]
        if all(label(first(call, "name")) for call in calls):
            return tuple(
                Step("call", "", label(c["name"]), arguments_of(first(c, *ARGUMENTS)))
                for c in calls
            )
    return clean_text(text_of(given)) or None


def _other_scores(fields: Json) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for holder in ("scores", "rewards", "metrics", *NUMBERS):
        scores |= as_dict(fields.get(holder))
    return scores


def read_plain(record: Any) -> RunDraft:
    """Read a plain run, or a bare list of messages."""
    messages = messages_in(record)
    if messages is None:
        raise BadRecord("it has no list of `messages`")
    transcript = transcript_of(messages)
    if isinstance(record, list):
        return RunDraft(transcript=transcript)
    prompt = first(record, "system", "system_prompt", "instructions")
    if prompt and (text := text_of(prompt)) not in transcript.system:
        transcript.system.insert(0, text)
    if record.get("subagent") is True:
        transcript.mark_scripted()
    draft = RunDraft(transcript=transcript, from_owner=record.get("from_owner") is True)
    # memdose wrote this record, so its id is final and its calls have been found already.
    draft.unique = transcript.structured_calls = record.get("stable_id") is True
    return fill_metadata(record, draft)


def run_from_record(record: Mapping[str, Any], source: str = "") -> Run:
    """Build the run of a plain record, not yet redacted. The record's own id is kept."""
    try:
        fields = {key: _plain(value) for key, value in record.items()}
        draft = read_plain(fields)
        draft.logged = fields
        draft.stamp += draft.dose + draft.pack  # one arm's run must not overwrite the other's
        run = build_run(draft, source, ReadOptions(strict=True), ReadReport())
    except (BadRecord, RecursionError) as failure:
        raise InputError(f"{source or 'The run'} cannot be read: {failure}.") from None
    return replace(run, id=label(first(fields, "run_id", "id")) or run.id)


def _plain(value: Any) -> Any:
    """Callers pass on their SDK's message objects, which are pydantic models."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.model_dump() if hasattr(value, "model_dump") else value


def record_from_run(run: Run) -> dict[str, Any]:
    """Write a run as a plain record, which reads back as the same run."""
    messages: list[dict[str, Any]] = []
    if run.instructions:
        messages.append({"role": "system", "content": run.instructions})
    for number, step in enumerate(run.steps):
        if step.kind == "user" and (held := step.arguments):  # a warning, and the call it held
            step = Step("call", step.text, held["name"], held["arguments"])
        if step.kind != "call":
            role = "user" if step.kind == "user" else "assistant"
            messages.append({"role": role, "content": step.text} | _flags(step))
            continue
        id = f"call_{number}"
        function = {"name": step.tool, "arguments": json.dumps(dict(step.arguments))}
        call = {"id": id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": id, "content": step.text, "is_error": step.error}
            | _flags(step)
        )
    names = (
        *("task_id", "task", "split", "model", "agent", "environment", "success", "score"),
        *("tokens", "expected", "feedback", "dose", "pack", "project", "time", "tools"),
    )
    known = {name: value for name in names if (value := getattr(run, name)) not in (None, "", {})}
    if isinstance(run.expected, tuple):
        known["expected"] = [{"name": c.tool, "arguments": dict(c.arguments)} for c in run.expected]
    if run.from_owner:
        known["from_owner"] = True
    if run.success is None and run.score is not None:
        known["success"] = "unknown"
    ids = {"run_id": run.id, "stable_id": True, "scenario_id": run.scenario}
    return {**ids, **known, "messages": messages}


def _flags(step: Step) -> dict[str, bool]:
    flags = {name: True for name in ("rejected", "harness") if getattr(step, name)}
    # Readers drop an empty message, but a check on the final reply is replayed at this step.
    return flags | ({"wordless": True} if step.kind == "agent" and not step.text.strip() else {})


class PlainReader(Reader):
    """Plain runs, and any other record that holds a list of messages."""

    def matches(self, record: Any) -> bool:
        return messages_in(record) is not None

    def read(self, record: Any) -> Iterator[RunDraft]:
        yield read_plain(record)


class LateOutcomeReader(Reader):
    """A plain record with a run's id and its outcome, and nothing else that could be a run."""

    def matches(self, record: Any) -> bool:
        fields = _fields(record) if isinstance(record, dict) else {}
        judged = first(fields, *VERDICTS, *NUMBERS) is not None
        return judged and bool(first(fields, "run_id")) and _LATE_FIELDS.issuperset(fields)

    def read(self, record: Any) -> Iterator[RunDraft]:
        yield fill_metadata(record, RunDraft(transcript=Transcript(), outcome_only=True))
