"""Langfuse, through its client: observations (API v2) and scores (API v3)."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import httpx
from langfuse.api import LangfuseAPI
from langfuse.api.core import ApiError

from memdose.integrations.trace_stores.protocol import (
    RETRIES,
    TIMEOUT,
    FetchedSpan,
    Score,
    as_datetime,
    batches,
    request_failed,
    server_address,
)
from memdose_dosing.dialects.fields import as_dict, parse_json
from memdose_dosing.errors import InputError

DEFAULT_URL = "https://cloud.langfuse.com"
SPANS_PER_PAGE = 500
"""Half of the most that Langfuse allows, since each generation repeats its whole conversation."""
SCORES_PER_PAGE = 100
"""The most that Langfuse allows."""
_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")


class Langfuse:
    format = "langfuse"

    def __init__(self, url: str | None, project: str | None) -> None:
        named = os.environ.get("LANGFUSE_BASE_URL") or os.environ.get("LANGFUSE_HOST")
        url = server_address(url or named or DEFAULT_URL)
        public, secret = (os.environ.get(name, "").strip() for name in _KEYS)
        if not (public and secret):
            raise InputError(f"Set {' and '.join(_KEYS)} to the keys of the Langfuse project.")
        if project:
            raise InputError("In Langfuse the keys choose the project. Leave --project out.")
        self.label = f"Langfuse at {url}"
        self.identity: tuple[str, ...] = ("langfuse", url, public)
        self._http = httpx.Client(timeout=TIMEOUT)
        self._api = LangfuseAPI(
            base_url=url, username=public, password=secret, timeout=TIMEOUT, httpx_client=self._http
        )

    def spans_between(self, start: float, end: float) -> Iterator[FetchedSpan]:
        return self._spans(from_start_time=as_datetime(start), to_start_time=as_datetime(end))

    def spans_of(self, traces: Sequence[str], earliest: float) -> Iterator[FetchedSpan]:
        for ids in batches(traces):
            among = {"type": "stringOptions", "column": "traceId", "operator": "any of"}
            yield from self._spans(
                filter=json.dumps([among | {"value": ids}]), from_start_time=as_datetime(earliest)
            )

    def scores(self, since: float, roots: Mapping[str, str]) -> Iterator[Score]:
        query = {"fields": "subject", "limit": SCORES_PER_PAGE}
        for found in self._items(
            self._api.scores.get_many, **query, from_timestamp=as_datetime(since)
        ):
            if found.subject:
                yield Score(
                    subject=found.subject.id,
                    of_session=found.subject.kind == "session",
                    name=found.name,
                    value=found.value,
                    time=found.updated_at.timestamp(),
                )

    def close(self) -> None:
        self._http.close()

    def _spans(self, **query: Any) -> Iterator[FetchedSpan]:
        observations = self._items(
            self._api.observations.get_many,
            fields="core,basic,io,metadata,model,usage",
            expand_metadata="attributes",  # what came over OpenTelemetry; it would be cut short
            limit=SPANS_PER_PAGE,
            **query,
        )
        return (_span(observation) for observation in observations if observation.trace_id)

    def _items(self, get_page: Callable[..., Any], **query: Any) -> Iterator[Any]:
        cursor, keys = None, " and ".join(_KEYS)
        while True:
            try:
                page = get_page(**query, cursor=cursor, request_options={"max_retries": RETRIES})
            except ApiError as failure:
                raise request_failed(self.label, failure.status_code, failure.body, keys) from None
            except httpx.HTTPError as failure:
                raise request_failed(self.label, None, failure, keys) from None
            yield from page.data
            if not (cursor := page.meta.cursor):  # a page may be empty before the end
                return


def _span(observation: Any) -> FetchedSpan:
    is_root = observation.is_root_observation or not observation.parent_observation_id
    metadata = as_dict(parse_json(observation.metadata))
    trace = {"id": observation.trace_id} | ({"metadata": metadata} if is_root else {})
    return FetchedSpan(
        id=observation.id,
        trace=observation.trace_id,
        session=observation.session_id or "",
        start=observation.start_time.timestamp(),
        ends_trace=is_root and observation.end_time is not None,
        metadata=metadata,
        record={"trace": trace, "observations": [json.loads(observation.json())]},
    )
