"""Langfuse traces: the download button's, the public API's, and exports of observations."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.formats.spans import span_of
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_distill.readers.traces import Span, flat_span, read_trace
from memdose_dosing.dialects.fields import (
    as_dict,
    as_list,
    dicts_in,
    dig,
    first,
    has,
    label,
    parse_json,
    sort_time,
    tokens_in,
)

_ROUTING = re.compile(r"ChannelWrite|Branch<|Runnable|_write$|__\w+__$")  # LangGraph's own steps


class LangfuseReader(EventReader):
    across_files = True

    def matches(self, record: Any) -> bool:
        listed = has(record, "observations") and (
            has(record, "trace") or has(record, "id", "timestamp")
        )
        return listed or has(record, "id", "projectId", "input") or _is_observation(record)

    def split(self, record: Any) -> Iterator[tuple[str, Any]]:
        if _is_observation(record):
            id = label(first(record, "traceId", "trace_id"))
            yield id, {"trace": {"id": id}, "observations": [record]}
        else:
            trace = as_dict(dig(record, "trace") or record)
            observations = dicts_in(dig(record, "observations")) or dicts_in(
                trace.get("observations")
            )
            scores = dicts_in(trace.get("scores")) or dicts_in(dig(record, "scores"))
            trace = trace | {"observations": None, "scores": scores}
            yield label(trace.get("id")), {"trace": trace, "observations": observations}

    def conversation(self, pieces: list[Any]) -> str:
        held = (x for piece in pieces for x in (piece["trace"], *piece["observations"]))
        return next(filter(None, (label(first(x, "sessionId", "session_id")) for x in held)), "")

    def read(self, pieces: list[Any], log: LogFile) -> Iterator[RunDraft]:
        trace = {key: value for piece in pieces for key, value in piece["trace"].items()}
        observations = [observation for piece in pieces for observation in piece["observations"]]
        names = {label(o.get("id")): label(o.get("name")) for o in observations}
        root = Span(
            id="trace",
            parent="",
            start=0,
            kind="agent",
            input=trace.get("input"),
            output=trace.get("output"),
        )
        draft = read_trace(label(trace.get("id")), [root, *(_span(o, names) for o in observations)])
        metadata = as_dict(parse_json(parse_json(trace.get("metadata"))))
        draft.task_id = label(metadata.get("task_id"))
        draft.scenario = label(first(metadata, "scenario_id", "scenario"))
        draft.split = label(metadata.get("split"))
        draft.aliases = (self.conversation(pieces),)
        # Scores have free names and directions, so none is the outcome until the user says so.
        for score in dicts_in(trace.get("scores")):
            worded = score.get("dataType") == "CATEGORICAL"
            draft.scores[label(score.get("name"))] = score.get("stringValue" if worded else "value")
        yield draft


def _is_observation(record: Any) -> bool:
    return has(record, "traceId", "type", "startTime") or has(
        record, "trace_id", "type", "start_time"
    )


def _span(observation: dict[str, Any], names: dict[str, str]) -> Span:
    parent = label(first(observation, "parentObservationId", "parent_observation_id"))
    stated = label(observation.get("type")).upper()
    output = parse_json(parse_json(observation.get("output")))
    failed = observation.get("level") == "ERROR"
    metadata = as_dict(parse_json(parse_json(observation.get("metadata"))))
    # What came over OpenTelemetry keeps its attributes, which may say more than its type.
    sent = span_of(flat_span({"attributes": metadata.get("attributes")}))
    hidden = (
        "langsmith:hidden" in as_list(metadata.get("tags")) or observation.get("level") == "DEBUG"
    )
    name = label(observation.get("name"))
    kind: Literal["model", "tool", "agent", "other"] = "other"
    if stated == "GENERATION":
        kind = "model"
    elif hidden and stated != "TOOL":
        output = None
    elif (
        stated == "TOOL"
        or sent.kind == "tool"
        or dig(output, "type") == "tool"
        or (stated == "SPAN" and names.get(parent) == "tools" and not _ROUTING.match(name))
    ):
        kind = "tool"
    elif stated == "AGENT" or (stated and not parent):
        kind = "agent"
    return Span(
        id=label(observation.get("id")),
        parent=parent or "trace",
        start=sort_time(first(observation, "startTime", "start_time")),
        kind=kind,
        type=stated.lower(),
        name=sent.name or name.removeprefix("execute_tool "),
        input=observation.get("input") or sent.input,
        output=sent.output if output is None else observation.get("output"),
        error=label(first(observation, "statusMessage", "status_message")) if failed else None,
        call_id=label(dig(output, "tool_call_id")) or sent.call_id,
        model=label(first(observation, "model", "providedModelName", "provided_model_name")),
        tokens=tokens_in(first(observation, "usageDetails", "usage_details", "usage")),
    )
