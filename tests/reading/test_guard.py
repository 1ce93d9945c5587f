"""A reader accounts for what it was given."""

import json
import random

import pytest

from memdose_distill.readers.plain import run_from_record
from memdose_dosing.errors import InputError
from tests.support import agent_logs, logs
from tests.support.logs import read, said, write

FIXTURES = agent_logs.fixtures()
HOLDERS = {
    *("messages", "traj", "trajectory", "steps", "history", "conversations", "train_messages"),
    *("content", "parts", "value", "text", "message", "payload", "data", "event", "item", "state"),
    *("tool_calls", "toolCalls", "toolRequests", "function", "function_call", "functionCall"),
    *("functionResponse", "action", "observation", "observations", "results", "result", "output"),
    *("outputs", "response", "return_value", "errorText", "attributes", "tags", "events"),
    *("child_runs", "inference_log", "proxy_server_request", "choices", "step_1"),
    *("gen_ai.output.messages", "gen_ai.tool.call.result", "mlflow.spanOutputs"),
}


def holders(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        if key in HOLDERS:
            yield value, key
        if isinstance(value[key], dict | list):
            yield from holders(value[key])


def counts(runs):
    return [[step.error for step in run.steps if step.kind == "call"] for run in runs]


@pytest.mark.slow
@pytest.mark.parametrize("name", FIXTURES)
def test_renamed_or_moved_keys_lose_nothing_in_silence(tmp_path, name):
    chance, example = random.Random(name), json.dumps(FIXTURES[name][0])
    for key in sorted({key for _, key in holders(json.loads(example))}):
        content = json.loads(example)
        places = [holder for holder, found in holders(content) if found == key]
        new, moved = "".join(chance.sample("bdfgjkmqvxz", 5)), chance.random() < 0.5
        for holder in places if chance.random() < 0.5 else [chance.choice(places)]:
            holder[new] = {key: holder.pop(key)} if moved else holder.pop(key)
        try:
            runs, report = read(write(tmp_path / name, content))
        except InputError:
            continue
        assert counts(runs) == [[True, False]] or report.notes or report.skipped, (key, moved)


def _with_hidden_calls(hidden, known):
    call = {"role": "assistant", "content": "", "acts": [{"tool": "void", "args": {"id": 1}}]}
    return {"messages": [*logs.chat()[:2], *logs.chat()[2:4] * known, *[call] * hidden]}


def test_a_run_that_is_half_understood_is_refused(tmp_path):
    path = write(tmp_path / "a.jsonl", [logs.plain(), _with_hidden_calls(2, known=2)])
    [_], report = read(path)
    [(where, why)] = report.skipped
    assert where.endswith("line 2") and "2 of its calls" in why and "acts" in why and "plain" in why
    with pytest.raises(InputError, match="acts"):
        run_from_record(_with_hidden_calls(1, known=0))


def test_a_small_loss_is_counted_and_placed(tmp_path):
    path = write(tmp_path / "a.jsonl", [_with_hidden_calls(1, known=5)] * 2)
    runs, report = read(path)
    assert len(runs) == 2 and f"left out: 2 (first in {path}, line 1" in report.notes[0]
    with pytest.raises(InputError, match="line 1"):
        read(path, strict=True)


@pytest.mark.parametrize(
    "beside",
    [
        {"ground_truth": [{"name": "refund", "arguments": {"amount": 1}}]},
        {"tools": [{"name": "refund", "parameters": {"amount": "int"}}], "function_call": "auto"},
        {"scorer": {"name": "match", "params": {"case": False}}, "contact": {"type": "phone_call"}},
        {"usage": {"server_tool_use": {"web_search_requests": 0}}, "num_tool_calls": "0"},
        {"span": {"id": "1", "name": "chat", "input": {"q": "Hi"}, "output": "Hello"}},
    ],
)
def test_a_chat_with_no_calls_is_no_alarm(tmp_path, beside):
    asked = said("user", json.dumps({"name": "refund", "arguments": {}}))
    record = {"messages": [asked, said("assistant", "Hello")], **beside}
    [_], report = read(write(tmp_path / "a.json", record), strict=True)
    assert report.notes == []


@pytest.mark.parametrize("name", ["claude-code.jsonl", "codex.jsonl", "copilot.jsonl", "pi.jsonl"])
def test_new_kinds_of_bookkeeping_are_no_alarm(tmp_path, name):
    new = [{"type": "api-request-route", "provider": "x"}, {"type": "mood", "data": {"level": 3}}]
    lines = FIXTURES[name][0]
    runs, report = read(write(tmp_path / name, [*new, *lines[:3], *new, *lines[3:]]), strict=True)
    assert (counts(runs), report.notes, report.skipped) == ([[True, False]], [], [])


def _flagged(tmp_path, fields):
    messages = logs.chat()
    next(m for m in reversed(messages) if m["role"] == "tool").update(fields)
    [run], report = read(write(tmp_path / "a.json", messages))
    return [step.error for step in run.steps if step.kind == "call"][-1], report.notes


@pytest.mark.parametrize(
    "fields",
    [
        {"err": 1},
        {"errorCode": "E_LOCKED"},
        {"exception": {"type": "Timeout"}},
        {"timedOut": True},
        {"http_status": "503"},
        {"status": 409},
        {"level": "ERROR"},
        {"success": "false"},
        {"rc": 2},
        {"metadata": {"failed": True}},
    ],
)
def test_an_error_flag_under_another_name_is_an_error(tmp_path, fields):
    assert _flagged(tmp_path, fields) == (True, [])


@pytest.mark.parametrize("fields", [{"kaputt": True}, {"valid": False}, {"status": "throttled"}])
def test_a_field_that_may_be_an_error_flag_is_named_in_a_note(tmp_path, fields):
    failed, [note] = _flagged(tmp_path, fields)
    assert not failed and repr(next(iter(fields))) in note


@pytest.mark.parametrize(
    "fields",
    [{"err": None}, {"errors": []}, {"status_code": 200}, {"duration_ms": 450}, {"ok": True}],
)
def test_a_field_that_tells_of_no_error_is_passed_over(tmp_path, fields):
    assert _flagged(tmp_path, fields) == (False, [])


def test_code_that_a_shell_agent_only_quotes_is_no_call(tmp_path):
    quoted = "It has:\n```python\nstock.reset()\n```\n"
    for result in ("<returncode>0</returncode>", "Output: fine"):
        messages = [said("user", "Count the stock.")]
        for reply in ("```bash\ncat count.py\n```", f"{quoted}```bash\nmake count\n```"):
            messages += [said("assistant", reply), said("user", result)]
        [run], _ = read(write(tmp_path / "a.json", messages))
        assert [step.tool for step in run.steps if step.kind == "call"] == ["bash", "bash"]
