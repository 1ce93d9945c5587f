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
    as_list,
    count,
    dicts_in,
    dig,
    first,
    has,
    keyword,
    label,
    sort_time,
)

_THREAD = ("thread_id", "session_id", "conversation_id")


class LangSmithReader(EventReader):
    across_files = True

    def matches(self, record: Any) -> bool:
        run = next(iter(_runs_in(record)), None)
        return has(run, "run_type") and (has(run, "inputs") or has(run, "trace_id"))

    def split(self, record: Any) -> Iterable[tuple[str, Any]]:
        return (piece for run in _runs_in(record) for piece in _pieces(run))

    def conversation(self, runs: list[Any]) -> str:
        # A run's own `session_id` is its project. Only the one in its metadata is a thread.
        ids = (run.get("thread_id") or first(_metadata(run), *_THREAD) for run in runs)
        return next(filter(None, map(label, ids)), "")

    def read(self, runs: list[Any], log: LogFile) -> Iterator[RunDraft]:
        draft = read_trace(runs[0]["trace_id"], [_span(run) for run in runs])
        draft.aliases = (self.conversation(runs),)
        for run in runs:
            draft.transcript.tools |= tools_in(dig(run, "extra", "invocation_params", "tools"))
            if not run["parent_run_id"]:
                metadata = _metadata(run)
                draft.task_id = label(metadata.get("task_id") or run.get("reference_example_id"))
                draft.scenario = label(first(metadata, "scenario_id", "scenario"))
                draft.split = label(metadata.get("split"))
                # As in Langfuse, no score is the outcome until the user says so.
                stats = as_dict(run.get("feedback_stats"))
                draft.scores = {name: dig(stat, "avg") for name, stat in stats.items()}
        yield draft


def _runs_in(record: Any) -> list[dict[str, Any]]:
    """A page of the present API lists runs under `items`."""
    return dicts_in(dig(record, "items") or [record])


def _metadata(run: Json) -> dict[str, Any]:
    return as_dict(dig(run, "extra", "metadata")) | as_dict(run.get("metadata"))


def _pieces(run: Any, trace: str = "", parent: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(run.get("child_runs") or [], list):
        raise BadRecord("its `child_runs` are no list")
    id = label(run.get("id"))
    trace = label(run.get("trace_id")) or trace or id
    parent = next(reversed(as_list(run.get("parent_run_ids"))), parent)  # the root comes first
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
        model=label(_metadata(run).get("ls_model_name")),
        tokens=count(run.get("total_tokens")),
    )
