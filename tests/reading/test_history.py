"""History counts once: forks, resumed sessions, rewinds and cancelled calls."""

import pytest

import memdose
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
    write(tmp_path / "m.jsonl", elder)
    write(tmp_path / f"{name}.jsonl", fork(name, elder))
    runs, report = read(tmp_path)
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


@pytest.mark.parametrize("order", ["mab", "amb", "abm", "mabmab"])
@pytest.mark.parametrize("how", [[], ["--logs"]])
def test_history_counts_once_when_each_file_is_mined_by_itself(cli, tmp_path, order, how):
    elder = session("m", logs.anthropic())
    for name, lines in {"m": elder, "a": fork("a", elder), "b": fork("b", elder)}.items():
        write(tmp_path / f"{name}.jsonl", lines)
    for name in order:
        cli("mine", *how, f"{name}.jsonl")
    runs = list(memdose.Library(tmp_path / ".memdose").runs())
    assert (calls(runs), len({run.scenario for run in runs})) == (2, 1)
    assert sorted(text for run in runs for text in words(run)) == [*["And now?"] * 2, logs.TASK]


def test_a_session_that_only_its_header_names_is_not_its_own_elder(tmp_path):
    library, lines = memdose.Library(tmp_path / "library"), agent_logs.pi()
    more = {"type": "message", "id": "x", "parentId": "e5", "message": said("user", "And now?")}
    forked = [lines[0] | {"id": "other"}, *lines[1:], more]
    for name, log in (("m", lines), ("m", lines), ("a", forked)):
        memdose.mine(write(tmp_path / f"{name}.jsonl", log), library=library)
    assert sorted(calls([run]) for run in library.runs()) == [0, 2]


@pytest.mark.parametrize("own", [[said("user", "And now?")], []])
def test_a_fork_does_not_bring_back_what_was_forgotten(cli, tmp_path, own):
    elder = session("m", logs.anthropic())
    later = session("a", [*own, said("assistant", "Yes.")], 20, elder[-1]["uuid"])
    write(tmp_path / "m.jsonl", elder)
    write(tmp_path / "a.jsonl", [line | {"sessionId": "a"} for line in elder] + later)
    cli("mine", "m.jsonl")
    cli("forget", "m")
    for paths in (["a.jsonl"], ["a.jsonl", "m.jsonl"]):
        cli("mine", *paths)
        [run] = memdose.Library(tmp_path / ".memdose").runs()
        assert run.id == "a" and "order 41" not in repr(run) and not calls([run])
