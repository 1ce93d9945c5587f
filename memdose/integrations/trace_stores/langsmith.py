"""LangSmith, through its client and API v2. What it calls a run is a span."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from langsmith import APIError, APIStatusError, Langsmith

from memdose.integrations.trace_stores.protocol import (
    LATE_SCORES,
    RETRIES,
    TIMEOUT,
    FetchedSpan,
    Score,
    as_datetime,
    request_failed,
    server_address,
)
from memdose_distill.readers.formats.langsmith import LangSmithReader
from memdose_dosing.dialects.fields import as_dict, sort_time
from memdose_dosing.errors import InputError

DEFAULT_URL = "https://api.smith.langchain.com"
PAGE_SIZE = 500
"""Half of the most that LangSmith allows, since each model run repeats its whole conversation."""
LONGEST_QUERY = 400 * 86_400
"""Seconds. LangSmith refuses a query that spans more than 401 days."""
_FIELDS = (
    *("ID", "TRACE_ID", "PARENT_RUN_IDS", "IS_ROOT", "THREAD_ID", "NAME", "RUN_TYPE"),
    *("START_TIME", "END_TIME", "INPUTS", "OUTPUTS", "ERROR", "EXTRA", "METADATA"),
    *("TOTAL_TOKENS", "REFERENCE_EXAMPLE_ID"),
)


class LangSmith:
    format = "langsmith"

    def __init__(self, url: str | None, project: str | None) -> None:
        url = server_address(url or _setting("ENDPOINT") or DEFAULT_URL)
        url = url.removesuffix("/api/v1").removesuffix("/api")
        if not (key := _setting("API_KEY")):
            raise InputError("Set LANGSMITH_API_KEY to a key of the LangSmith workspace.")
        self._project = project or _setting("PROJECT") or "default"
        workspace = _setting("WORKSPACE_ID")
        self.label = f"LangSmith project {self._project} at {url}"
        self.identity: tuple[str, ...] = ("langsmith", url, workspace, self._project)
        self._client = Langsmith(
            api_key=key,
            tenant_id=workspace or None,
            base_url=url,
            timeout=TIMEOUT,
            max_retries=RETRIES,
        )

    def spans_between(self, start: float, end: float) -> Iterator[FetchedSpan]:
        return map(_span, self._runs(start, end, selects=_FIELDS))

    def spans_of(self, traces: Sequence[str], earliest: float) -> Iterator[FetchedSpan]:
        for id in traces:
            yield from map(_span, self._runs(earliest, time.time(), selects=_FIELDS, trace_id=id))

    def scores(self, since: float, roots: Mapping[str, str]) -> Iterator[Score]:
        start, now = since - LATE_SCORES.total_seconds(), time.time()
        for run in self._runs(start, now, selects=("ID", "FEEDBACK_STATS"), is_root=True):
            for name, stats in as_dict(run.get("feedback_stats")).items():
                labels = as_dict(stats.get("values"))
                value = stats.get("avg")
                if value is None and len(labels) == 1:  # labels that disagree are no outcome
                    (value,) = labels
                # The statistics cover all feedback so far, so they replace any that are stored.
                yield Score(subject=run["id"], name=name, value=value, time=0)

    def close(self) -> None:
        self._client.close()

    @cached_property
    def _project_id(self) -> str:
        with self._plain_errors():
            found = self._client.get(
                "/api/v1/sessions", cast_to=object, options={"params": {"name": self._project}}
            )
        if not (found and isinstance(found, list)):
            raise InputError(f"{self.label}: there is no such project. Name one with --project.")
        return str(found[0]["id"])

    def _runs(self, start: float, end: float, **query: Any) -> Iterator[dict[str, Any]]:
        while start < end:
            until = min(end, start + LONGEST_QUERY)
            asked: dict[str, Any] = query | {
                "min_start_time": as_datetime(start),
                "max_start_time": as_datetime(until),
            }
            while True:
                with self._plain_errors():
                    page = self._client.runs.query(
                        project_ids=[self._project_id], page_size=PAGE_SIZE, **asked
                    )
                yield from (run.to_dict(mode="json", warnings=False) for run in page.items or ())
                if not page.next_cursor:  # the client's own paging would stop at an empty page
                    break
                asked["cursor"] = page.next_cursor
            start = until

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except APIError as failure:
            status = failure.status_code if isinstance(failure, APIStatusError) else None
            detail = failure.body or failure.message
            raise request_failed(self.label, status, detail, "LANGSMITH_API_KEY") from None


def _setting(name: str) -> str:
    """Read an environment variable under its present name or its older one, as LangSmith does."""
    return (os.environ.get(f"LANGSMITH_{name}") or os.environ.get(f"LANGCHAIN_{name}", "")).strip()


def _span(run: dict[str, Any]) -> FetchedSpan:
    return FetchedSpan(
        id=run["id"],
        trace=run["trace_id"],
        session=LangSmithReader().conversation([run]),
        start=sort_time(run["start_time"]),
        ends_trace=bool(run.get("is_root") and run.get("end_time")),
        metadata=as_dict(run.get("metadata")),
        record=run,
    )
