"""Arize Phoenix, through its REST API.

Its Python client is not used: that holds all the spans of a request in memory, and does not retry
at a rate limit.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import httpx
import tenacity

from memdose.integrations.trace_stores.protocol import (
    LATE_SCORES,
    RETRIES,
    TIMEOUT,
    FetchedSpan,
    Score,
    as_datetime,
    batches,
    request_failed,
    server_address,
)
from memdose_distill.readers.traces import attributes_of
from memdose_dosing.dialects.fields import as_dict, first, label, parse_json, sort_time

DEFAULT_URL = "http://localhost:6006"
PAGE_SIZE = 500
"""Half of the most that Phoenix allows, since each model span repeats its whole conversation."""
MAX_WAIT = 60.0
"""Seconds before one retry, whatever the server asks for."""


class Phoenix:
    format = "openinference"

    def __init__(self, url: str | None, project: str | None) -> None:
        collector = os.environ.get("PHOENIX_COLLECTOR_ENDPOINT", "").removesuffix("/v1/traces")
        url = server_address(url or collector or DEFAULT_URL)
        project = project or os.environ.get("PHOENIX_PROJECT_NAME") or "default"
        key = os.environ.get("PHOENIX_API_KEY", "").strip()
        self.label = f"Phoenix project {project} at {url}"
        self.identity: tuple[str, ...] = ("phoenix", url, project)
        self._client = httpx.Client(
            base_url=f"{url}/v1/projects/{quote(project, safe='')}",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=TIMEOUT,
        )

    def spans_between(self, start: float, end: float) -> Iterator[FetchedSpan]:
        times = {"start_time": as_datetime(start), "end_time": as_datetime(end)}
        return map(_span, self._items("spans", {k: t.isoformat() for k, t in times.items()}))

    def spans_of(self, traces: Sequence[str], earliest: float) -> Iterator[FetchedSpan]:
        for ids in batches(traces):
            yield from map(_span, self._items("spans", {"trace_id": ids}))

    def scores(self, since: float, roots: Mapping[str, str]) -> Iterator[Score]:
        # Phoenix lists annotations only by the ids of what they are on.
        subjects = {
            "trace": list(roots),
            "span": list(filter(None, roots.values())),
            "session": self._sessions(since - LATE_SCORES.total_seconds()) if roots else [],
        }
        for kind, all_ids in subjects.items():
            for ids in batches(all_ids):
                for found in self._items(f"{kind}_annotations", {f"{kind}_ids": ids}):
                    yield Score(
                        subject=found[f"{kind}_id"],
                        of_session=kind == "session",
                        name=found["name"],
                        value=first(found.get("result"), "score", "label"),
                        time=sort_time(found.get("updated_at")),
                    )

    def close(self) -> None:
        self._client.close()

    def _sessions(self, since: float) -> list[str]:
        """List the sessions, newest first, until a whole page of them ended before `since`."""
        ids: list[str] = []
        for page in self._pages("sessions", {"order": "desc"}):
            if not (recent := [s for s in page if sort_time(s["end_time"]) >= since]):
                break
            ids += [session["session_id"] for session in recent]
        return ids

    def _items(self, path: str, query: dict[str, Any]) -> Iterator[Any]:
        return (item for page in self._pages(path, query) for item in page)

    def _pages(self, path: str, query: dict[str, Any]) -> Iterator[list[Any]]:
        query = query | {"limit": PAGE_SIZE}
        while True:
            page = self._get(path, query)
            yield page["data"]
            if not page.get("next_cursor"):
                return
            query["cursor"] = page["next_cursor"]

    def _get(self, path: str, query: dict[str, Any]) -> dict[str, Any]:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=_seconds_to_wait,
            stop=tenacity.stop_after_attempt(RETRIES + 1),
            reraise=True,
        )
        keys = "PHOENIX_API_KEY"
        try:
            answer = retrying(lambda: self._client.get(path, params=query).raise_for_status())
        except httpx.HTTPStatusError as failure:
            refused = failure.response
            if refused.status_code == 404 and path.endswith("_annotations"):
                return {"data": []}  # Phoenix has deleted all that was asked about
            raise request_failed(self.label, refused.status_code, refused.text, keys) from None
        except httpx.HTTPError as failure:
            raise request_failed(self.label, None, failure, keys) from None
        page = as_dict(parse_json(answer.text))
        if not isinstance(page.get("data"), list):
            raise request_failed(self.label, answer.status_code, "not Phoenix's API", keys)
        return page


def _may_pass(failure: BaseException) -> bool:
    """A refused connection is not tried again, since it nearly always means a wrong address."""
    if isinstance(failure, httpx.HTTPStatusError):
        return failure.response.status_code == 429 or failure.response.is_server_error
    return isinstance(failure, httpx.ReadTimeout | httpx.ReadError | httpx.RemoteProtocolError)


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    failure = state.outcome and state.outcome.exception()
    if isinstance(failure, httpx.HTTPStatusError):
        asked = failure.response.headers.get("Retry-After", "")
        if asked.isdecimal():
            return min(float(asked), MAX_WAIT)
    return tenacity.wait_exponential(max=MAX_WAIT)(state)


def _span(span: dict[str, Any]) -> FetchedSpan:
    attributes = attributes_of(span.get("attributes"))
    return FetchedSpan(
        id=span["context"]["span_id"],
        trace=span["context"]["trace_id"],
        session=label(first(attributes, "gen_ai.conversation.id", "session.id")),
        start=sort_time(span["start_time"]),
        ends_trace=not span.get("parent_id"),  # a span is exported only when it has ended
        metadata={
            key.removeprefix("metadata."): value
            for key, value in attributes.items()
            if key.startswith("metadata.")
        },
        record=span,
    )
