"""Traces of one turn each, memdose's own warnings, and outcomes that come without their run."""

import json
import random
import sys

import pytest

from memdose_distill.readers.plain import record_from_run
from memdose_dosing.checks import format_warning
from memdose_dosing.errors import InputError
from tests.support import logs
from tests.support.logs import TASK, read, said, write


def turn(number, request):
    call = {"id": f"c{number}", "function": {"name": "look", "arguments": "{}"}}
    return [
        said("user", request),
        said("assistant", None, tool_calls=[call]),
        said("tool", "found", tool_call_id=call["id"]),
        said("assistant", "Shall I go on?"),
    ]


def langfuse(trace, session, calls, score=None):
    observations = [
        {"id": f"o{time}", "type": "GENERATION", "input": sent, "output": reply, "startTime": time}
        for time, sent, reply in calls
    ]
    scores = [] if score is None else [{"name": "solved", "value": score}]
    head = {"id": trace, "sessionId": session, "scores": scores}
    return [{"trace": head, "observations": observations}]


def langsmith(trace, session, calls):
    runs = [
        {"id": f"r{time}", "trace_id": trace, "run_type": "LLM", "thread_id": session}
        | {"inputs": {"messages": sent}, "outputs": reply, "start_time": time}
        | {"parent_run_ids": [trace]}
        for time, sent, reply in calls
    ]
    return [{"items": runs, "next_cursor": None}]


def spans(trace, session, calls):
    root = {"trace_id": trace, "span_id": "root", "attributes": {"session.id": session}}
    return [root] + [
        {"trace_id": trace, "span_id": f"s{time}", "start_time": time}
        | {"attributes": logs.genai_call(sent, reply)}
        for time, sent, reply in calls
    ]


def traces(tracer, session, requests, kept_turns):
    """Each request to the model repeats `kept_turns` earlier turns."""
    turns, records = [turn(at, request) for at, request in enumerate(requests)], []
    for at, own in enumerate(turns):
        earlier = [message for t in turns[max(at - kept_turns, 0) : at] for message in t]
        calls = [(1_800_000_000 + 10 * at + n, earlier + own[:n], own[n]) for n in (1, 3)]
        records += tracer(f"{session}-trace-{at:016}", session, calls)
    return records


@pytest.mark.parametrize("tracer", [langfuse, langsmith, spans])
@pytest.mark.parametrize("kept_turns", [0, 1, 99])
def test_traces_are_joined_into_their_conversation(tmp_path, tracer, kept_turns):
    requests = [TASK, "yes", "yes", "no", "yes"]
    records = [r for session in "ab" for r in traces(tracer, session, requests, kept_turns)]
    random.Random(1).shuffle(records)
    write(tmp_path / "logs/1.jsonl", records[::2])
    write(tmp_path / "logs/2.jsonl", records[1::2])
    messages = [message for at, request in enumerate(requests) for message in turn(at, request)]
    [whole], _ = read(write(tmp_path / "whole.json", {"messages": messages}))
    runs, report = read(tmp_path / "logs", strict=True)
    assert [run.steps for run in runs] == [whole.steps] * 2 and not report.notes
    [begun], _ = read(write(tmp_path / "begun.jsonl", traces(tracer, "a", requests[:1], 0)))
    assert begun.id in {run.id for run in runs}


@pytest.mark.parametrize(("kept_turns", "outcomes"), [(0, [False, True]), (9, [True])])
def test_scored_traces_are_one_run_only_if_they_share_history(tmp_path, kept_turns, outcomes):
    records = traces(langfuse, "batch", [TASK, "Refund order 7."], kept_turns)
    for score, record in enumerate(records):
        record["trace"]["scores"] = [{"name": "solved", "value": score}]
    runs, _ = read(write(tmp_path / "a.jsonl", records), score="solved")
    assert [run.success for run in runs] == outcomes


@pytest.mark.parametrize("prefix", ["", "PreToolUse:Bash hook error: ", "User denied it: "])
@pytest.mark.parametrize("flag", [{}, {"is_error": True}, {"status": "denied"}, {"x": "y"}])
def test_a_warning_is_neither_an_error_nor_a_call(tmp_path, prefix, flag):
    messages, warning = logs.chat(), prefix + format_warning(["Count in cents."])
    messages[3] |= {"content": warning} | flag
    messages.append(said("user", format_warning(["Say the amount."], reply=True)))
    [run], report = read(write(tmp_path / "a.json", {"messages": messages}))
    assert [(s.tool, s.error) for s in run.steps if s.tool or s.error] == [("refund", False)]
    assert [s.text for s in run.steps if s.kind == "user" and not s.harness] == [TASK]
    assert run.steps[1].text == warning and not report.notes
    assert run.steps[1].arguments == {"name": "refund", "arguments": {"amount": 9.5}}
    [again], _ = read(write(tmp_path / "b.json", record_from_run(run)))
    assert (again.id, again.steps) == (run.id, run.steps)


def test_an_outcome_may_come_without_its_run(tmp_path):
    lines = [{"run_id": "r1", "success": False}, {"Run ID": 2, "score": 1}]
    runs, report = read(write(tmp_path / "a.jsonl", lines), strict=True)
    late = [(o.run_id, o.success, o.score) for o in report.late_outcomes]
    assert not runs and late == [("r1", False, None), ("2", True, 1.0)]


def test_a_run_in_an_unknown_form_is_not_taken_for_an_outcome(tmp_path):
    with pytest.raises(InputError, match="no known log format"):
        read(write(tmp_path / "a.jsonl", [{"run_id": "r1", "success": True, "moves": ["e4"]}]))


def test_a_later_dump_brings_the_outcome_of_a_run_that_was_read(tmp_path):
    record = {"run_id": "r1", "stable_id": True, "messages": logs.chat()}
    [run], report = read(write(tmp_path / "a.jsonl", [record, record | {"success": True}]))
    assert run.id == "r1" and [o.success for o in report.late_outcomes] == [True]


def test_parquet_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (tmp_path / "a.parquet").write_bytes(b"PAR1" + json.dumps({}).encode())
    with pytest.raises(InputError, match="'parquet' extra"):
        read(tmp_path / "a.parquet")
