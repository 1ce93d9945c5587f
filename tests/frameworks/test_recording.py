"""`Library.record` as a running agent uses it."""

import sqlite3
import uuid
from contextlib import closing

import numpy as np
import pytest

import memdose
from memdose_distill.library.store import Store
from tests.support.library import bytes_of, seat_record

SEAT = seat_record("t")["messages"]
PRIVATE = [{"role": "user", "content": "Write to ann@example.com about ACME-4471."}, *SEAT[1:]]


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return memdose.Library(tmp_path / ".memdose")


def runs(library):
    with Store.open(library) as store:
        return list(store.runs())


def turn(number, reply=None):
    return [
        {"role": "user", "content": f"Question {number}?"},
        {"role": "assistant", "content": reply or f"Answer {number}."},
    ]


def chat(*numbers):
    return [message for number in numbers for message in turn(number)]


def said(run):
    return [step.text for step in run.steps]


def texts(messages):
    return [message["content"] for message in messages]


def hidden(library):
    return not any(word in bytes_of(library.path) for word in (b"ann@example.com", b"ACME-4471"))


def test_what_a_library_is_told_to_hide_never_reaches_its_file(library):
    careful = memdose.Library(library.path, redact=r"ACME-\d+", redact_personal=True)
    id = careful.record(PRIVATE)
    careful.record_outcome(id, False, feedback="ACME-4471 was the wrong account.")
    assert len(runs(library)) == 1 and hidden(library)


def test_recording_obeys_the_redaction_in_the_settings(library, tmp_path, monkeypatch):
    (tmp_path / "memdose.toml").write_text("redact-personal = true\n[mine]\nredact = 'ACME-\\d+'")
    monkeypatch.chdir(tmp_path.parent)
    library.record(PRIVATE)
    assert runs(library) and hidden(library)


@pytest.mark.parametrize("run_id", [None, "ann@example.com"])
def test_the_flags_of_mine_redact_runs_that_were_recorded(library, cli, run_id):
    library.record(PRIVATE, run_id=run_id)
    cli("mine", "--dry-run", "--redact-personal")
    assert b"ann@example.com" in bytes_of(library.path)
    mined = cli("mine", "--redact", r"ACME-\d+", "--redact-personal", "--json").json
    assert mined["runs"] == 1 and hidden(library)


def test_redacting_a_run_that_was_mined_says_what_history_keeps(library, cli):
    library.record(PRIVATE)
    cli("mine")
    assert "memdose forget" in cli("mine", "--redact-personal").err


def test_outcomes_are_joined_to_recorded_runs(library, cli, tmp_path):
    library.record(SEAT, "a", run_id="first")
    library.record(SEAT, "a", run_id="second")
    library.record(SEAT, "b", run_id="third")
    (tmp_path / "o.csv").write_text("run_id,task_id,success\nfirst,a,1\n,b,0\nabsent,c,1\n")
    unmatched = cli("mine", "--outcomes", "o.csv", "--json").json["unmatched_outcomes"]
    assert [run.success for run in runs(library)] == [True, None, False]
    assert [row["id"] for row in unmatched] == ["absent"]

    library.record(SEAT, "b", run_id="today")
    (tmp_path / "o.csv").write_text("task_id,success\nb,1\n")
    cli("mine", "--outcomes", "o.csv")
    assert [run.success for run in runs(library)] == [True, None, False, True]


@pytest.mark.parametrize("id", [uuid.UUID(int=2**100 + 7), np.int64(7), 0, np.str_("seven")])
def test_ids_of_any_type_are_kept(library, id):
    assert library.record(SEAT, id, run_id=id, scenario_id=id) == str(id)
    library.record_outcome(id, True)
    (run,) = runs(library)
    assert (run.id, run.task_id, run.scenario, run.success) == (*[str(id)] * 3, True)


@pytest.mark.parametrize(
    ("given", "success"),
    [
        ({"success": np.True_}, True),
        ({"success": np.False_}, False),
        ({"reward": np.float32(1)}, True),
        ({"reward": np.array(0.5)}, False),
        ({"reward": np.float64("nan")}, None),
    ],
)
def test_numpy_values_are_outcomes(library, given, success):
    library.record(SEAT, tokens=np.int32(12), **given)
    assert [(run.success, run.tokens) for run in runs(library)] == [(success, 12)]


def test_a_dose_and_an_answer_key_are_stored_with_the_run(library):
    call = {"name": "book_seat", "arguments": {"seat": "aisle"}}
    library.record(SEAT, dose="none", pack="f00", expected=[call], feedback="Too slow.")
    library.record(SEAT, dose="curated", pack="f00")
    plain, dosed = sorted(runs(library), key=lambda run: run.dose, reverse=True)
    assert (plain.dose, plain.pack, plain.feedback) == ("none", "f00", "Too slow.")
    assert plain.expected[0].arguments == {"seat": "aisle"} and dosed.time


SUMMARY = [{"role": "user", "content": "So far: three questions."}]


@pytest.mark.parametrize(
    ("again", "added"),
    [
        (chat(1), []),
        (chat(3), []),
        (SUMMARY + chat(3), []),
        (SUMMARY + chat(3, 4), chat(4)),
        (SUMMARY + chat(3, 4, 5, 6), chat(4, 5, 6)),
        (SUMMARY + chat(4), SUMMARY + chat(4)),
        (chat(1, 3, 4), chat(4)),
        (turn(4, "Answer 3."), turn(4, "Answer 3.")),
    ],
)
def test_a_compacted_history_keeps_the_whole_run_and_its_outcome(library, again, added):
    library.record(chat(1, 2, 3), run_id="r")
    (first,) = runs(library)
    for _ in range(2):
        library.record(again, run_id="r", success=True)
        (run,) = runs(library)
        assert (run.success, run.task, run.task_id) == (True, first.task, first.task_id)
        assert said(run) == texts(chat(1, 2, 3) + added)


@pytest.mark.parametrize("success", [None, True])
@pytest.mark.parametrize("mine_between", [False, True])
def test_a_chat_recorded_after_each_turn_is_one_run(library, success, mine_between):
    ids = []
    for turns in (1, 2, 3):
        ids.append(library.record(chat(*range(turns)), success=success))
        if mine_between:
            memdose.mine(library)
    library.record_outcome(ids[0], False, feedback="Wrong answer.")
    (run,) = runs(library)
    assert (said(run), run.success, run.feedback) == (texts(chat(0, 1, 2)), False, "Wrong answer.")
    assert memdose.mine(library).runs == 1


def test_trials_that_begin_alike_stay_apart(library):
    library.record(SEAT[:3], "t", False)
    library.record(SEAT, "t", True)
    library.record(SEAT, "t", False)
    for last in (2, 3):
        library.record(chat(1))
        library.record(chat(1, last))
    assert len(runs(library)) == 5


def test_an_outcome_that_arrives_after_mining_is_mined(library):
    id = library.record(SEAT)
    memdose.mine(library)
    library.record_outcome(id, reward=1)
    assert memdose.mine(library).new_runs == 1
    with pytest.raises(memdose.InputError, match="no run other"):
        library.record_outcome("other", True)


def test_a_held_out_run_takes_no_answer_key_later(library):
    library.record_outcome(library.record(SEAT, split="test"), False, expected="Window.")
    assert [(run.success, run.expected) for run in runs(library)] == [(False, None)]


def test_a_run_that_meets_a_busy_library_waits_in_the_inbox(library):
    library.record(chat(1), run_id="r")
    with closing(sqlite3.connect(library.path / "library.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert library.record(chat(1, 2), run_id="r") == "r"
        assert said(runs(library)[0]) == texts(chat(1))
    library.record_outcome("r", True)
    assert [(said(run), run.success) for run in runs(library)] == [(texts(chat(1, 2)), True)]
