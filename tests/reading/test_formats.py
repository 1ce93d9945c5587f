import json
import struct
import zipfile
from dataclasses import replace

import pytest
import zstandard

from memdose_distill.readers.plain import record_from_run, run_from_record
from memdose_dosing.errors import InputError
from tests.support import agent_logs, logs
from tests.support.logs import read, said, write

FIXTURES = agent_logs.fixtures()


def calls(run):
    return [step for step in run.steps if step.kind == "call"]


@pytest.mark.parametrize("name", FIXTURES)
def test_every_format_gives_the_same_run(tmp_path, name):
    content, outcome = FIXTURES[name]
    [run], report = read(write(tmp_path / name, content), strict=True)
    assert (run.task, run.success, report.skipped) == (logs.TASK, outcome, [])
    assert [step.kind for step in run.steps if not step.harness][:3] == ["user", "call", "call"]
    assert report.notes == []
    failed, fixed = calls(run)
    assert (failed.error, fixed.error) == (True, False)
    assert logs.ERROR in failed.text and "refunded" in fixed.text
    assert "950" in str(fixed.arguments) and "refund" in f"{fixed.tool} {fixed.arguments}"
    assert logs.HIDDEN not in repr(replace(run, expected=None))
    again = run_from_record(record_from_run(run), run.source)
    assert again == run


def test_format_overrides_recognition(tmp_path):
    path = write(tmp_path / "a.json", [logs.tau_bench()])
    assert read(path, format="plain")[1].formats == {"plain": 1}
    with pytest.raises(InputError, match="not in the codex format"):
        read(path, format="codex")
    with pytest.raises(InputError, match="Use one of: plain"):
        read(path, format="yaml")


def test_code_in_a_chat_is_no_call():
    messages = [
        said("user", "How?"),
        said("assistant", "```python\nx = 1\n```"),
        said("user", "Thanks"),
    ]
    assert calls(run_from_record({"messages": messages})) == []


def test_results_find_their_calls_in_any_order_and_with_reused_ids():
    def call(id, name):
        return {"id": id, "function": {"name": name, "arguments": "{}"}}

    messages = [
        said("assistant", None, tool_calls=[call("1", "a"), call("2", "b")]),
        said("tool", "B", tool_call_id="2"),
        said("tool", "A", tool_call_id="1"),
        said("assistant", None, tool_calls=[call("1", "c"), call("1", "d")]),
        said("tool", "C", tool_call_id="1"),
        said("tool", "D", tool_call_id="1"),
    ]
    steps = run_from_record({"messages": messages}).steps
    assert [step.tool + step.text for step in steps] == ["aA", "bB", "cC", "dD"]


def test_a_simulated_users_calls_are_not_the_agents(tmp_path):
    results = logs.tau2()
    results["simulations"][0]["messages"] += [
        said("user", None, tool_calls=[{"id": "u", "name": "reboot", "requestor": "user"}]),
        said("tool", "Error: no", id="u", requestor="user", error=True),
    ]
    [run], _ = read(write(tmp_path / "a.json", results))
    assert len(calls(run)) == 2 and "Error: no" not in repr(run)
    assert run.scenario_key == ("shop", "0")


def test_a_call_that_two_tracers_record_counts_once(tmp_path):
    spans = logs.spans(logs.genai_call, logs.genai_tool)
    inner = [s | {"span_id": s["span_id"] + "i", "parent_span_id": s["span_id"]} for s in spans]
    write(tmp_path / "a.json", spans[:2] + inner)
    write(tmp_path / "b.json", spans[2:])
    [run], _ = read(tmp_path)
    assert (len(calls(run)), run.tokens) == (2, 30)


def test_a_trace_without_content_says_so(tmp_path):
    spans = logs.spans(lambda sent, reply: {"gen_ai.operation.name": "chat"})
    with pytest.raises(InputError, match="content capture"):
        read(write(tmp_path / "a.json", spans))


def test_two_trials_in_a_request_log_stay_two(tmp_path):
    runs, _ = read(write(tmp_path / "a.jsonl", FIXTURES["exchanges.jsonl"][0] * 2))
    assert [len(calls(run)) for run in runs] == [2, 2]


def test_a_streamed_reply_is_put_together(tmp_path):
    pieces = [{"name": "refund", "arguments": '{"amount"'}, {"arguments": ": 950}"}]
    deltas = [
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": p}]}}]} for p in pieces
    ]
    body = "".join(f"data: {json.dumps(delta)}\n\n" for delta in deltas) + "data: [DONE]\n"
    exchange = {"request": {"body": {"messages": logs.chat()[:2]}}, "response": {"body": body}}
    [run], _ = read(write(tmp_path / "a.json", exchange))
    assert [(c.tool, c.arguments) for c in calls(run)] == [("refund", {"amount": 950})]


def test_codex_forgets_turns_that_were_rolled_back(tmp_path):
    undone = [
        {"type": "response_item", "payload": said("user", "Never mind")},
        {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
    ]
    [run], _ = read(write(tmp_path / "a.jsonl", logs.codex() + undone))
    assert run.steps[-1].text == logs.DONE


def test_a_harbor_trial_is_one_run_with_its_reward(tmp_path):
    whole = logs.atif()
    copied = whole["steps"][1] | {"is_copied_context": True}
    head = {"steps": whole["steps"][:2], "continued_trajectory_ref": "trajectory.cont-1.json"}
    write(tmp_path / "t/agent/trajectory.json", whole | head)
    write(
        tmp_path / "t/agent/trajectory.cont-1.json",
        whole | {"steps": [copied, *whole["steps"][2:]]},
    )
    write(tmp_path / "t/agent/sessions/native.jsonl", logs.claude_code())
    write(
        tmp_path / "t/result.json",
        {"task_name": "shop", "verifier_result": {"rewards": {"reward": 0}}},
    )
    for path in (tmp_path, tmp_path / "t/agent/*.json"):
        [run], _ = read(path, strict=True)
        assert (run.task_id, run.success, len(calls(run))) == ("shop", False, 2)


@pytest.mark.parametrize("header", ["header.json", "_journal/start.json"])
@pytest.mark.parametrize("zstd", [False, True])
def test_inspect_archives(tmp_path, header, zstd):
    log, path = logs.inspect(), tmp_path / "a.eval"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(header, json.dumps({"eval": log["eval"]}))
        sample = json.dumps(log["samples"][0]).encode()
        archive.writestr("samples/1_epoch_1.json", zstandard.compress(sample) if zstd else sample)
    if zstd:  # zipfile cannot write this method, so set it and the true size in the directory
        data = bytearray(path.read_bytes())
        entry = data.rindex(b"PK\x01\x02")
        struct.pack_into("<H", data, entry + 10, 93)
        struct.pack_into("<I", data, entry + 24, len(sample))
        path.write_bytes(data)
    [run], _ = read(path)
    assert (run.success, run.environment, len(calls(run))) == (True, "shop", 2)


def test_an_appworld_experiment(tmp_path):
    experiment = tmp_path / "experiments/outputs/first"
    step = "\n### Environment Interaction {}\n-----\n```python\n{}\n```\n\n```\n{}\n```\n\n"
    for id in ("ab_1", "ab_2", "cd_1"):
        write(tmp_path / "data/tasks" / id / "specs.json", {"instruction": logs.TASK})
        folder = experiment / "tasks" / id
        write(folder / "logs/api_calls.jsonl", [{"method": "get"}])
        (folder / "logs/environment_io.md").write_text(
            step.format(1, "refund(9.5)", "Execution failed. Traceback:\nValueError: cents")
            + step.format(2, "refund(950)", '{"error": "only printed"}')
        )
    failed = {"success": False, "failures": [{"trace": logs.HIDDEN}]}
    write(
        experiment / "evaluations/train.json",
        {"individual": {"ab_1": {"success": True}, "ab_2": failed}},
    )
    write(experiment / "evaluations/test_normal.json", {"individual": {"cd_1": failed}})
    runs, report = read(tmp_path / "experiments", strict=True)
    assert [(r.scenario, r.split, r.success) for r in runs] == [
        ("ab", "train", True),
        ("ab", "train", False),
        ("cd", "test_normal", False),
    ]
    assert [(c.arguments["code"], c.error) for c in calls(runs[0])] == [
        ("refund(9.5)", True),
        ("refund(950)", False),
    ]
    assert runs[0].task == logs.TASK and logs.HIDDEN not in repr(runs) and not report.skipped


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("Error: not found", True),
        ("Error executing tool read: denied", True),
        ("Output:\n```\nExecution failed. Traceback:\n```", True),
        ('ok\nTraceback (most recent call last):\n  File "a"\nKeyError: 1', True),
        ("ValueError: bad date", True),
        ('{"error": {"message": "no"}}', True),
        ("{'error': 'no'}", True),
        ('{"status": "FAILURE", "result": {}}', True),
        ('{"success": false}', True),
        ('{"output": "x", "metadata": {"exit_code": 2}}', True),
        ("Wall time: 1 s\nProcess exited with code 1\nOutput:\n", True),
        ("bash: foo: command not found", True),
        ("404 Client Error: Not Found", True),
        ("<returncode>0</returncode>\n<output>Error: a line of a log</output>", False),
        ("Exit code: 0\nOutput:\nExit code: 1", False),
        ("Error handling is described below.", False),
        ("errors.py\nmain.py", False),
        ("def f():\n    raise ValueError('Error: x')", False),
        ('{"error": null, "rows": []}', False),
        ('{"errors": [], "status": 200}', False),
        ('{"id": 7, "name": "nightly", "status": "failed"}', False),
        ("0 errors found", False),
        ("", False),
    ],
)
def test_errors_are_told_from_results(text, error):
    messages = logs.chat()[:4]
    messages[3]["content"] = text
    assert run_from_record({"messages": messages}).steps[1].error is error


@pytest.mark.slow
@pytest.mark.parametrize("name", FIXTURES)
def test_every_format_reads_the_same_however_it_was_saved(tmp_path, name):
    path = write(tmp_path / name, FIXTURES[name][0])
    runs, text = read(path)[0], path.read_text().replace("\n", "\r\n\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        assert [replace(run, source="") for run in read(path, strict=True)[0]] == [
            replace(run, source="") for run in runs
        ]


def test_codex_exec_has_calls_but_no_task(tmp_path):
    [run], report = read(write(tmp_path / "a.jsonl", agent_logs.codex_exec()))
    assert [(c.arguments["cmd"][:6], c.error) for c in calls(run)] == [
        ("refund", True),
        ("refund", False),
    ]
    assert "prompt" in report.notes[0]


@pytest.mark.slow
def test_parquet_rows_are_plain_runs(tmp_path):
    import pyarrow
    import pyarrow.parquet

    records, path = [logs.plain(task_id=name) for name in "ab"], tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    packed, _ = read(tmp_path)
    lines, _ = read(write(tmp_path / "a.jsonl", records))
    assert [(run.id, run.steps) for run in packed] == [(run.id, run.steps) for run in lines]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="Parquet data is damaged"):
        read(path)


def test_bfcl_takes_outcomes_from_the_score_file(tmp_path):
    [passed] = agent_logs.bfcl()
    name = "m/multi_turn/BFCL_v4_multi_turn_base"
    write(tmp_path / f"result/{name}_result.jsonl", [passed, passed | {"id": "b"}])
    failure = {"id": "b", "error": {"error_message": "Wrong state"}}
    write(tmp_path / f"score/{name}_score.jsonl", [{"accuracy": 0.5}, failure])
    runs, _ = read(tmp_path / "result")
    assert [(run.model, run.success, run.feedback) for run in runs] == [
        ("m", True, ""),
        ("m", False, "Wrong state"),
    ]


def test_a_folder_of_openhands_events_is_one_run(tmp_path):
    for event in agent_logs.openhands():
        write(tmp_path / f"s/events/{event['id']}.json", event)
    [run], _ = read(tmp_path)
    assert [step.kind for step in run.steps] == ["user", "call", "call", "agent"]


def _events(*listed):
    return [{"type": kind, "data": data} for kind, data in listed]


@pytest.mark.parametrize(
    "lines",
    [
        _events(
            ("user/message", {"message": said("user", "Go")}),
            ("tool/call", {"callId": "c", "name": "make", "arguments": "{}"}),
            ("tool/start", {"callId": "c"}),
            ("tool/result", {"message": said("tool", "No rule", callId="c", isError=True)}),
        ),
        _events(
            ("userMessage", {"content": "Go"}),
            ("commandExecution", {"command": "make", "aggregatedOutput": "No rule", "exitCode": 2}),
        ),
        [
            {"kind": "user", "text": "Go"},
            {"kind": "tool_call", "name": "make", "resultText": "No rule", "resultOk": False},
        ],
        [
            {"type": "tool_return", "tool_return": "No rule", "status": "error", "date": 1.8e9},
            {"type": "approval_request", "tool_call": {"name": "make"}, "date": 1.7e9},
            {"type": "user_message", "content": "Go", "date": 1.6e9},
        ],
    ],
)
def test_events_are_known_by_their_shape_whoever_wrote_them(tmp_path, lines):
    [run], report = read(write(tmp_path / "a.jsonl", lines), strict=True)
    assert [(step.text, step.error) for step in run.steps] == [("Go", False), ("No rule", True)]
    assert report.notes == []
