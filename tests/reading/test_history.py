"""History counts once: forks, resumed sessions, rewinds and cancelled calls."""

import pytest

from tests.support import agent_logs, logs
from tests.support.logs import read, said, write

CANCELLED = "<tool_use_error>Cancelled: parallel tool call Bash(ls) errored</tool_use_error>"


def session(name, messages, start=0, parent=None):
    lines = []
    for at, message in enumerate(messages, start):
        place = {"uuid": f"{name}-{at}", "parentUuid": parent, "sessionId": name}
        when = {"timestamp": f"2026-03-01T10:00:{at:02}Z"}
        lines.append({"type": message["role"], "message": message, **place, **when})
        parent = place["uuid"]
    return lines


def fork(name, elder, asked="And now?"):
    own = session(name, [said("user", asked), said("assistant", "Yes.")], 20, elder[-1]["uuid"])
    return [line | {"sessionId": name} for line in elder] + own


def calls(runs):
    return sum(step.kind == "call" for run in runs for step in run.steps)


def words(run):
    return [step.text for step in run.steps if step.kind == "user"]


@pytest.mark.parametrize("name", ["a", "z"])
def test_a_fork_keeps_its_own_turns_in_its_elders_scenario(tmp_path, name):
    elder = session("m", logs.anthropic())
    path = write(tmp_path / "m.jsonl", elder)
    write(tmp_path / f"{name}.jsonl", fork(name, elder))
    for options in ({}, {"unchanged": frozenset([path.resolve()])}):
        runs, report = read(tmp_path, **options)
        assert [(run.id, run.scenario, run.task) for run in runs] == [
            ("m", "m", logs.TASK),
            (name, "m", "And now?"),
        ]
        assert calls(runs) == 2 and "count once: 4" in report.notes[0]
    assert calls(read(tmp_path / f"{name}.jsonl")[0]) == 2


def test_a_resumed_session_is_in_the_scenario_that_it_resumes(tmp_path):
    elder = session("m", logs.anthropic())
    write(tmp_path / "m.jsonl", elder)
    write(tmp_path / "a.jsonl", elder + fork("a", elder)[len(elder) :])
    runs, _ = read(tmp_path)
    assert (calls(runs), {run.scenario for run in runs}) == (2, {"m"})


def test_sessions_that_only_say_the_same_stay_apart(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.jsonl", session(name, logs.anthropic()))
        codex = logs.codex()
        codex[0]["payload"]["id"] = name * 2
        write(tmp_path / f"{name}{name}.jsonl", codex)
    assert calls(read(tmp_path)[0]) == 8


def test_a_codex_fork_counts_its_parents_calls_once(tmp_path):
    parent = logs.codex()
    meta = {"type": "session_meta", "payload": {"id": "child", "forked_from_id": "s-2"}}
    own = [{"type": "response_item", "payload": said(r, "More")} for r in ("user", "assistant")]
    write(tmp_path / "child.jsonl", [meta, *parent, *own])
    write(tmp_path / "parent.jsonl", parent)
    (elder, child), _ = read(tmp_path)
    assert (calls([elder]), words(child), child.scenario) == (2, ["More"], elder.scenario)


def test_a_rewound_branch_did_not_happen(tmp_path):
    def turn(asked, start, parent):
        return session("s", [said("user", asked), said("assistant", "Yes.")], start, parent)

    lines = turn("One", 0, None) + turn("Two", 2, "s-1") + turn("Three", 4, "s-1")
    assert words(read(write(tmp_path / "a.jsonl", lines))[0][0]) == ["One", "Three"]
    lines += turn("Four", 6, "s-3")
    assert words(read(write(tmp_path / "a.jsonl", lines))[0][0]) == ["One", "Two", "Four"]


def test_compaction_and_parallel_calls_are_no_rewind(tmp_path):
    lines = session("s", logs.anthropic())
    lines[3]["parentUuid"] = "s-1"
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None}
    after = session("s", [said("user", "Go on"), said("assistant", "Yes.")], 9, "b")
    [run], _ = read(write(tmp_path / "a.jsonl", [*lines, boundary | {"sessionId": "s"}, *after]))
    assert (calls([run]), words(run)) == (2, [logs.TASK, "Go on"])


def test_other_agents_take_requests_back_too(tmp_path):
    gemini = [*agent_logs.gemini_lines(), {"id": "x", "type": "user", "content": "No"}]
    kimi = [*agent_logs.kimi(), {"type": "context.append_message", "message": said("user", "No")}]
    pi = agent_logs.pi()
    for id in ("No", logs.TASK):
        pi.append({"type": "message", "id": id, "parentId": "e5", "message": said("user", id)})
    for lines in ([*gemini, {"$rewindTo": "x"}], [*kimi, {"type": "context.undo", "count": 1}], pi):
        [run], report = read(write(tmp_path / "a.jsonl", lines))
        assert calls([run]) == 2 and "No" not in words(run) and "took back" in report.notes[0]


def test_a_cancelled_call_never_ran_and_a_repeated_one_ran_once(tmp_path):
    messages = logs.anthropic()
    messages[2]["content"][0]["content"] = CANCELLED
    messages.insert(3, messages[3])
    [run], report = read(write(tmp_path / "a.jsonl", session("s", messages)))
    assert [step.text for step in run.steps if step.kind == "call"] == ["refunded"]
    assert "cancelled" in report.notes[0]
