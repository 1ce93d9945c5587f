"""LangSmith's runs, listed or nested. What it calls a run is a span, and a trace is our run."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from memdose_distill.readers.files import LogFile
from memdose_distill.readers.protocol import EventReader, RunDraft
from memdose_distill.readers.traces import Span, read_trace
from memdose_dosing.dialects.blocks import tools_in
from memdose_dosing.dialects.fields import (
    BadRecord,
    Json,
    as_dict,
    count,
    dicts_in,
    dig,
    first,
    has,
    keyword,
    label,
    sort_time,
)


class LangSmithReader(EventReader):
    across_files = True

    def matches(self, record: Any) -> bool:
        return has(record, "run_type") and (has(record, "inputs") or has(record, "trace_id"))

    def split(self, record: Any) -> Iterable[tuple[str, Any]]:
        return _pieces(record)

    def read(self, runs: list[Any], log: LogFile) -> Iterator[RunDraft]:
        draft = read_trace(runs[0]["trace_id"], [_span(run) for run in runs])
        for run in runs:
            draft.transcript.tools |= tools_in(dig(run, "extra", "invocation_params", "tools"))
            if not run["parent_run_id"]:
                metadata = as_dict(dig(run, "extra", "metadata"))
                draft.task_id = label(metadata.get("task_id") or run.get("reference_example_id"))
                draft.scenario = label(first(metadata, "scenario_id", "scenario"))
                draft.split = label(metadata.get("split"))
                draft.aliases = (label(first(metadata, "thread_id", "session_id")),)
                # As in Langfuse, no score is the outcome until the user says so.
                stats = as_dict(run.get("feedback_stats"))
                draft.scores = {name: dig(stat, "avg") for name, stat in stats.items()}
        yield draft


def _pieces(run: Any, trace: str = "", parent: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(run.get("child_runs") or [], list):
        raise BadRecord("its `child_runs` are no list")
    id = label(run.get("id"))
    trace = label(run.get("trace_id")) or trace or id
    own = {"trace_id": trace, "parent_run_id": run.get("parent_run_id") or parent}
    yield trace, run | own | {"child_runs": None, "serialized": None, "events": None}
    for child in dicts_in(run.get("child_runs")):
        yield from _pieces(child, trace, id)


def _span(run: Json) -> Span:
    stated, output = keyword(run.get("run_type")), run.get("outputs")
    kind: Literal["model", "tool", "agent", "other"] = "other"
    if stated in ("llm", "tool"):
        kind = "model" if stated == "llm" else "tool"
    elif not run["parent_run_id"]:
        kind = "agent"
    if has(output, "output") and len(as_dict(output)) == 1:
        output = dig(output, "output")
    return Span(
        id=label(run.get("id")),
        parent=label(run["parent_run_id"]),
        start=sort_time(run.get("start_time")),
        kind=kind,
        type=stated,
        name=label(run.get("name")),
        input=run.get("inputs"),
        # A graph's nodes and edges pass on what its model and tool runs hold.
        output=None if kind == "other" and stated in ("chain", "prompt", "parser") else output,
        error=label(run.get("error")) or None,
        model=label(dig(run, "extra", "metadata", "ls_model_name")),
        tokens=count(run.get("total_tokens")),
    )
