"""OpenHands' events: the app's actions and observations, and the SDK's events with a `kind`."""

from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.plain import fill_metadata
from memdose_distill.readers.protocol import EventReader, Reader, RunDraft
from memdose_dosing.dialects.blocks import text_of, tools_in
from memdose_dosing.dialects.fields import (
    Json,
    as_dict,
    count,
    dicts_in,
    dig,
    exit_code,
    first,
    has,
    label,
)
from memdose_dosing.dialects.messages import add_result
from memdose_dosing.dialects.transcript import Transcript

_LISTS = ("history", "events", "trajectory", "items")
_KINDS = ("MessageEvent", "ActionEvent", "ObservationEvent", "SystemPromptEvent", "AgentErrorEvent")
_NO_CALLS = (
    "change_agent_state",
    "recall",
    "null",
    "initialize",
    "condensation",
    "condensation_request",
)
_NO_RESULTS = ("agent_state_changed", "recall", "null", "condense")
_TOOLS = {"run": ("bash", "command"), "run_ipython": ("python", "code")}


class OpenHandsReader(Reader):
    """A record that lists a run's events."""

    def matches(self, record: Any) -> bool:
        return bool(_events_in(record))

    def read(self, record: Any) -> Iterator[RunDraft]:
        for draft in _read(_events_in(record)):
            draft.model = label(dig(record, "metadata", "llm_config", "model"))
            yield fill_metadata({"resolved": dig(record, "report", "resolved")} | record, draft)


class OpenHandsEventsReader(EventReader):
    """Events as lines, as an array's items or as a file each."""

    takes_unknown_events = within_array = file_each = True

    def matches(self, record: Any) -> bool:
        return _is_event(record)

    def read(self, record: Any, log: LogFile) -> Iterator[RunDraft]:
        return _read(record)


def _is_event(record: Any) -> bool:
    acted = has(record, "source", "action", "args") or has(
        record, "observation", "content", "extras"
    )
    return acted or dig(record, "kind") in _KINDS


def _events_in(record: Any) -> list[Any]:
    for key in _LISTS:
        listed = dig(record, key)
        if isinstance(listed, list):  # old histories pair each action with its observation
            events = [e for item in listed for e in (item if isinstance(item, list) else [item])]
            if any(map(_is_event, events[:3])):
                return events
    return []


def _read(events: list[Any]) -> Iterator[RunDraft]:
    transcript, events = Transcript(structured_calls=True, session=True), dicts_in(events)
    if all(count(event.get("id")) is not None for event in events):
        events.sort(key=lambda event: int(event["id"]))  # a file each, named 1, 10, 2
    calls: dict[str, str] = {}
    for event in events:
        if "kind" in event:
            _add_kind(transcript, event, calls)
        elif label(event.get("action")):
            _add_action(transcript, event)
        elif label(event.get("observation")):
            _add_observation(transcript, event)
        else:
            transcript.note_missing("call", "an event with no action or observation")
    time = dig(events[0], "timestamp") if events else None
    yield RunDraft(transcript=transcript, agent="openhands", time=time, stamp=label(time))


def _add_action(transcript: Transcript, event: Json) -> None:
    action, given = label(event["action"]), dict(as_dict(event.get("args")))
    if action == "system":
        transcript.add_system_prompt(text_of(given.get("content")))
        transcript.tools = tools_in(given.get("tools"))
    elif action in ("message", "finish"):
        said = text_of(first(given, "content", "final_thought") or event.get("message"))
        transcript.add_text("user" if event.get("source") == "user" else "agent", said)
    elif action not in _NO_CALLS and event.get("source") != "user":
        transcript.add_text("agent", text_of(given.pop("thought", "")) * (action != "think"))
        made = as_dict(event.get("tool_call_metadata"))
        transcript.model = transcript.model or label(dig(made, "model_response", "model"))
        tool, key = _TOOLS.get(action, (action, ""))
        arguments: Any = {key: given.get(key)} if key else {k: v for k, v in given.items() if v}
        for choice in dicts_in(dig(made, "model_response", "choices"))[:1]:
            for call in dicts_in(dig(choice, "message", "tool_calls")):  # as the model wrote it
                if call.get("id") == made.get("tool_call_id"):
                    tool, arguments = (
                        label(made.get("function_name")),
                        dig(call, "function", "arguments"),
                    )
        transcript.add_call(tool, arguments, label(event.get("id")))


def _add_observation(transcript: Transcript, event: Json) -> None:
    kind, extras = label(event["observation"]), as_dict(event.get("extras"))
    if kind in _NO_RESULTS or (event.get("source") == "user" and not transcript.waiting()):
        return
    code = (
        first(extras, "exit_code")
        if "exit_code" in extras
        else dig(extras, "metadata", "exit_code")
    )
    said = {key: event[key] for key in event.keys() - {"observation", "extras", "message", "id"}}
    facts = {
        "rejected": kind == "user_rejected",
        "is_error": kind == "error" or extras.get("error") is True,
    }
    running = exit_code(code) == -1  # a command that had not ended yet
    status = {"success": None, "exit_code": None if running else code}
    add_result(transcript, said | facts | status | {"call_id": event.get("cause")})


def _add_kind(transcript: Transcript, event: Json, calls: dict[str, str]) -> None:
    kind = event["kind"]
    id = label(event.get("tool_call_id")) or calls.get(label(event.get("action_id")), "")
    if kind == "SystemPromptEvent":
        transcript.add_system_prompt(text_of(event.get("system_prompt")))
        transcript.tools = tools_in(event.get("tools"))
    elif kind == "MessageEvent":
        said, source = text_of(dig(event, "llm_message", "content") or None), event.get("source")
        transcript.add_text("agent" if source == "agent" else "user", said, source == "environment")
    elif kind == "ActionEvent":
        transcript.add_text("agent", text_of(event.get("thought") or None))
        action = {k: v for k, v in as_dict(event.get("action")).items() if k != "kind"}
        calls[label(event.get("id"))] = id = id or label(event.get("id"))
        given = dig(event, "tool_call", "arguments") or dig(
            event, "tool_call", "function", "arguments"
        )
        transcript.add_call(label(event.get("tool_name")), given or action, id)
    elif kind == "ObservationEvent" and (seen := as_dict(event.get("observation"))):
        add_result(
            transcript,
            seen | {"call_id": id, "exit_code": count(seen.get("exit_code")), "metadata": None},
        )
    elif kind == "AgentErrorEvent":
        add_result(transcript, {"call_id": id, "error": event.get("error")})
    elif kind == "UserRejectObservation":
        reason = event.get("rejection_reason")
        by_hook = event.get("rejection_source") == "hook"
        add_result(
            transcript,
            {"call_id": id, "content": reason, "rejected": not by_hook, "is_error": True},
        )
    elif kind == "ObservationEvent":
        transcript.note_missing("result", "an ObservationEvent")
    elif kind != "ConversationStateUpdateEvent":
        transcript.skip_event({**event, "type": kind})
