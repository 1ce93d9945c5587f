"""What a run knows beside its steps, and who said what."""

from dataclasses import replace

import pytest

from memdose_distill.library.schema import decode, encode
from memdose_distill.readers.plain import record_from_run, run_from_record
from memdose_distill.records import Run, Step
from memdose_distill.redaction.redact import Redactor
from tests.support import logs
from tests.support.logs import plain, read, said, write

SCHEMA = {"type": "object", "properties": {"password": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "a", "description": "A", "parameters": SCHEMA}}]
DUE = [{"name": "refund", "arguments": {"amount": 950}}]


@pytest.mark.parametrize(
    ("given", "expected"),
    [(DUE, (Step("call", "", "refund", {"amount": 950}),)), ([], ()), ("Say no", "Say no")],
)
def test_the_fields_are_read_written_and_stored(given, expected):
    known = {"feedback": "Late", "dose": "none", "pack": "f00", "cwd": "/shop"}
    run = run_from_record(
        plain(expected=given, timestamp="2026-03-01 10:00+02:00", tools=[*TOOLS, "b"], **known)
    )
    assert (run.expected, run.time) == (expected, "2026-03-01T08:00:00Z")
    assert (run.feedback, run.dose, run.pack, run.project) == tuple(known.values())
    assert run.tools == {"a": SCHEMA | {"description": "A"}, "b": ""}
    assert run_from_record(record_from_run(run)) == decode(Run, encode(run)) == run
    assert Redactor().run(run) == run


@pytest.mark.parametrize("reply", ["", "Done."])
def test_a_final_reply_is_written_and_read_back_with_or_without_words(reply):
    asked = run_from_record(plain())
    turn = Step("user", "Go on."), Step("call", "Error: no", "a", error=True), Step("agent", reply)
    run = replace(asked, steps=(*asked.steps, *turn, *turn))
    assert run_from_record(record_from_run(run)).steps == run.steps


def test_a_held_out_run_has_no_answer_key():
    run = run_from_record(plain(expected=DUE, feedback="Late", split="test"))
    assert (run.expected, run.feedback) == (None, "")


@pytest.mark.parametrize("field", ["expected", "feedback", "project", "tools", "calls"])
def test_the_fields_are_redacted(field):
    text = "postgres://me:hunter2x9@db"
    given = {"tools": {"tools": {"a": text}}, "calls": {"expected": [{"name": "a", "args": text}]}}
    run = run_from_record(plain(**given.get(field, {field: text})))
    assert "hunter2x9" in repr(run) and "hunter2x9" not in repr(Redactor().run(run))


def test_checkers_say_what_failed(tmp_path):
    checks = {"info": {"r_actions": 0, "outputs": {"950": False, "41": True}}}
    bench = logs.tau_bench(reward=0, info={"task": {"actions": DUE}, "reward_info": checks})
    two, graded = logs.tau2(), logs.inspect()
    two["tasks"][0]["evaluation_criteria"] = {"actions": [*DUE, {"name": "x", "requestor": "user"}]}
    unmet = [{"info": "950", "met": False}, {"info": "41", "met": True}]
    two["simulations"][0]["reward_info"] = {"reward": 0, "communicate_checks": unmet}
    graded["samples"][0]["scores"] = {"match": {"value": "I", "explanation": "It omits 950"}}
    runs, _ = read(write(tmp_path / "a.jsonl", [bench, two, graded]))
    assert all("950" in run.feedback and "41" not in run.feedback for run in runs)
    assert [[c.tool for c in run.expected] for run in runs[:2]] == [["refund"]] * 2
    assert runs[2].expected == logs.HIDDEN


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("The user doesn't want to proceed with this tool use. So, the user said:\nAsk", "Ask"),
        ("The user doesn't want to proceed with this tool use. STOP and wait.", ""),
        ("The user denied this operation.\n<feedback>\nAsk\n</feedback>", "Ask"),
        ("exec command rejected by user", ""),
    ],
)
def test_a_rejected_call_keeps_the_persons_reason(text, reason):
    messages = logs.chat()
    messages[3]["content"] = text
    run = run_from_record({"messages": messages})
    assert (run.steps[1].rejected, run.steps[1].text) == (True, reason)
    assert run_from_record(record_from_run(run)) == run


def test_what_the_harness_wrote_is_not_the_persons(tmp_path):
    lines = logs.claude_code()
    lines[1] |= {"cwd": "/shop", "timestamp": "2026-03-01T10:00:00.5Z"}
    for flag in ("isMeta", "isCompactSummary", "isSidechain"):
        lines.append(lines[1] | {"uuid": flag, flag: True, "message": said("user", "Never ask.")})
    [run], _ = read(write(tmp_path / "a.jsonl", lines))
    assert [s.harness for s in run.steps if s.kind == "user"] == [False, True, True, True]
    assert (run.project, run.time) == ("/shop", "2026-03-01T10:00:00Z")
    mixed = said("user", "<system-reminder>Never ask.</system-reminder>\nHello")
    run = run_from_record({"messages": [mixed, said("assistant", "Hi"), said("user", "Output: 1")]})
    assert [s.text for s in run.steps if s.kind == "user" and not s.harness] == ["Hello"]
    assert run.task == "Hello" and run_from_record(record_from_run(run)) == run
