"""Langfuse traces: the download button's, the public API's, and exports of observations."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from memdose_distill.readers.containers import flat_span, moment
from memdose_distill.readers.draft import Draft, Format, Log
from memdose_distill.readers.fields import (
    as_list,
    as_map,
    dig,
    first,
    has,
    label,
    maps,
    parsed,
    tokens_in,
)
from memdose_distill.readers.formats.spans import span_of
from memdose_distill.readers.traces import Span, draft_of_trace

_ROUTING = re.compile(r"ChannelWrite|Branch<|Runnable|_write$|__\w+__$")  # LangGraph's own steps


def _is_observation(record: Any) -> bool:
    return has(record, "traceId", "type", "startTime") or has(
        record, "trace_id", "type", "start_time"
    )


def _matches(record: Any) -> bool:
    listed = has(record, "observations") and (
        has(record, "trace") or has(record, "id", "timestamp")
    )
    return listed or has(record, "id", "projectId", "input") or _is_observation(record)


def _pieces(record: Any) -> Iterator[tuple[str, Any]]:
    if _is_observation(record):
        id = label(first(record, "traceId", "trace_id"))
        yield id, {"trace": {"id": id}, "observations": [record]}
    else:
        trace = as_map(dig(record, "trace") or record)
        observations = maps(dig(record, "observations")) or maps(trace.get("observations"))
        scores = maps(trace.get("scores")) or maps(dig(record, "scores"))
        trace = trace | {"observations": None, "scores": scores}
        yield label(trace.get("id")), {"trace": trace, "observations": observations}


def _read(pieces: list[Any], log: Log) -> Iterator[Draft]:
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
    draft = draft_of_trace(label(trace.get("id")), [root, *(_span(o, names) for o in observations)])
    metadata = as_map(parsed(parsed(trace.get("metadata"))))
    draft.task_id = label(metadata.get("task_id"))
    draft.scenario = label(first(metadata, "scenario_id", "scenario"))
    draft.split = label(metadata.get("split"))
    draft.aliases = (label(trace.get("sessionId")),)
    # Scores have free names and directions, so none is the outcome until the user says so.
    for score in maps(trace.get("scores")):
        worded = score.get("dataType") == "CATEGORICAL"
        draft.scores[label(score.get("name"))] = score.get("stringValue" if worded else "value")
    yield draft


def _span(observation: dict[str, Any], names: dict[str, str]) -> Span:
    parent = label(first(observation, "parentObservationId", "parent_observation_id"))
    stated = label(observation.get("type")).upper()
    output = parsed(parsed(observation.get("output")))
    failed = observation.get("level") == "ERROR"
    metadata = as_map(parsed(parsed(observation.get("metadata"))))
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
        start=moment(first(observation, "startTime", "start_time")),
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


LANGFUSE = Format("langfuse", _matches, _read, _pieces, across_files=True)
