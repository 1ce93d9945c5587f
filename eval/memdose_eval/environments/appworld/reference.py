"""Read the reference solution of an official task as the calls that it makes.

AppWorld records them as HTTP requests, in `ground_truth/api_calls.json`. The API documentation says
which function each method and path belongs to.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from memdose_distill.records import Step


def requests_as_calls(
    requests: Iterable[Mapping[str, Any]], api_docs: Iterable[Mapping[str, Any]]
) -> tuple[tuple[Step, ...], list[str]]:
    """Turn recorded requests into calls such as `apis.spotify.like_song`. Repeats are left out.

    Args:
        requests: Each has a `method`, a `url` and its `data`.
        api_docs: The documentation of every function.

    Returns:
        The calls, and the address of each request that is not documented. An agent could not have
        known of those, so they are left out.
    """
    # A fixed path, such as /songs/search, must win over one such as /songs/{song_id}.
    docs = sorted(api_docs, key=lambda doc: doc["path"].count("{"))
    distinct = {json.dumps(request, sort_keys=True): request for request in requests}
    found = [(request["url"], _as_call(request, docs)) for request in distinct.values()]
    return tuple(call for _, call in found if call), [url for url, call in found if not call]


def _as_call(request: Mapping[str, Any], docs: Iterable[Mapping[str, Any]]) -> Step | None:
    for doc in docs:
        if doc["method"].lower() != request["method"].lower():
            continue
        if (in_path := _path_arguments(doc, request["url"])) is not None:
            name = f"apis.{doc['app_name']}.{doc['api_name']}"
            return Step("call", "", name, in_path | dict(request["data"]))
    return None


def _path_arguments(doc: Mapping[str, Any], url: str) -> dict[str, Any] | None:
    """Return the values that stand in the path, or `None` if it is not this function's path."""
    wanted, given = doc["path"].strip("/").split("/"), url.strip("/").split("/")
    if len(wanted) != len(given):
        return None
    arguments: dict[str, Any] = {}
    for part, value in zip(wanted, given, strict=True):
        if part.startswith("{"):
            name = part.strip("{}")
            types = {parameter["name"]: parameter["type"] for parameter in doc["parameters"]}
            is_number = types.get(name) == "integer" and value.isdecimal()
            arguments[name] = int(value) if is_number else value
        elif part != value:
            return None
    return arguments
