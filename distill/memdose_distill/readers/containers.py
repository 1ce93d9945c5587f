"""Spans out of their containers: OTLP, Tempo, Jaeger, SDK dumps and Phoenix tables."""

import base64
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from memdose_distill.readers.fields import as_list, as_map, dig, first, label, maps, parsed

_NESTS = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "spans",
    "instrumentationLibrarySpans",
    "data",
    "trace",
    "result",
)


def raw_spans(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and _id(value, "span"):
        yield value
    elif isinstance(value, dict):
        for nest in _NESTS:
            held = value.get(nest)
            for item in held if isinstance(held, list) else [held] if held else ():
                yield from raw_spans(item)


def _id(span: dict[str, Any], of: str) -> str:
    given = first(span, f"{of}Id", f"{of}ID", f"{of}_id", f"context.{of}_id")
    return _hex(given or dig(span, "context", f"{of}_id"))


def _hex(given: Any) -> str:
    """Protobuf's JSON writes ids in base64, and everything else in hex."""
    id = label(given).removeprefix("0x")
    if re.fullmatch(r"[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{11}=", id):
        return base64.b64decode(id).hex()
    return id


def flat_span(span: dict[str, Any]) -> dict[str, Any]:
    """The same few fields for a span from any container."""
    attributes = attributes_of(first(span, "attributes", "tags", "span_attributes"))
    for key, value in span.items():
        if key.startswith("attributes.") and value is not None:
            attributes |= _flattened(key.removeprefix("attributes."), value)
    attributes |= {k: parsed(v) for k, v in attributes.items() if k.startswith("mlflow.")}
    if kind := span.get("span_kind"):
        attributes.setdefault("openinference.span.kind", kind)
    events = [
        {
            "event.name": first(event, "name", "event_name"),
            **attributes_of(first(event, "attributes", "fields")),
        }
        for event in maps(first(span, "events", "logs", "span_events"))
    ]
    references = [reference.get("spanID") for reference in maps(span.get("references"))]
    parent = first(span, "parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId")
    parent = parent or first(
        span.get("parent") or span.get("parentSpanContext"), "span_id", "spanId"
    )
    start = first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    return {
        "trace": _id(span, "trace"),
        "id": _id(span, "span"),
        "parent": _hex(parent or next(iter(references), "")),
        "name": label(first(span, "name", "operationName")),
        "start": moment(start),
        "error": _error(span, attributes, events),
        "attributes": attributes,
        "events": events,
    }


def _error(span: Any, attributes: dict[str, Any], events: list[dict[str, Any]]) -> str | None:
    status = span.get("status")
    code = first(status, "code", "status_code") or span.get("status_code") or status
    code = label(code or attributes.get("otel.status_code")).upper()
    if code != "2" and "ERROR" not in code and not first(attributes, "error.type", "error"):
        return None
    said = first(status, "message", "description") or span.get("status_message")
    raised = next((e["exception.message"] for e in events if "exception.message" in e), None)
    return label(said or raised or first(attributes, "otel.status_description", "error.type"))


def moment(given: Any) -> float:
    """A number that orders the spans of one trace. Its unit is the container's."""
    try:
        if isinstance(given, list) and len(given) == 2:  # the JavaScript SDK's [seconds, nanos]
            return float(given[0]) + float(given[1]) / 1e9
        if isinstance(given, str) and not given.isdecimal():
            time = datetime.fromisoformat(given)
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        return float(given)
    except (TypeError, ValueError, OverflowError):
        return 0.0  # spans with no time keep the order of the file


def attributes_of(given: Any) -> dict[str, Any]:
    given = parsed(given)
    pairs = {label(pair.get("key")): _any_value(pair.get("value")) for pair in maps(given)}
    flat: dict[str, Any] = {}
    for key, value in (pairs or as_map(given)).items():
        flat |= _flattened(key, value)
    return flat


def _flattened(key: str, value: Any) -> dict[str, Any]:
    """Phoenix nests the attributes that exporters write with dots."""
    whole = key.endswith(("value", "arguments", "result", "message")) or key.startswith("mlflow.")
    if whole or not isinstance(value, dict):
        return {key: value}
    return {k: v for name, x in value.items() for k, v in _flattened(f"{key}.{name}", x).items()}


def _any_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if array := first(value, "arrayValue", "array_value"):
        return [_any_value(item) for item in as_list(dig(array, "values"))]
    if pairs := first(value, "kvlistValue", "kvlist_value"):
        return {label(p.get("key")): _any_value(p.get("value")) for p in maps(dig(pairs, "values"))}
    return next(iter(value.values()), None)


def indexed(attributes: dict[str, Any], prefix: str) -> list[Any]:
    """The list that was flattened into keys such as `prefix.0.role`."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key == prefix or key.startswith(f"{prefix}."):
            _plant(tree, f"all{key[len(prefix) :]}", parsed(value) if key == prefix else value)
    return as_list(_listed(tree).get("all"))


def _plant(tree: dict[str, Any], key: str, value: Any) -> None:
    *path, leaf = key.split(".")
    for name in path:
        if not isinstance(tree.get(name), dict):
            tree[name] = {}
        tree = tree[name]
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for number, item in enumerate(value):  # Phoenix's lists of objects with dotted keys
            for name, inner in item.items():
                _plant(tree, f"{leaf}.{number}.{name}", inner)
    else:
        tree[leaf] = value


def _listed(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() and len(key) < 9 for key in tree):
        return [_listed(tree[key]) for key in sorted(tree, key=int)]
    return {key: _listed(value) for key, value in tree.items()}
