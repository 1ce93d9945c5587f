"""Runs and outcomes that travel between libraries, labels, and looking at stored runs."""

import json
import random
import stat
from dataclasses import replace

import pytest

import memdose
from memdose_distill.library.browse import list_runs
from memdose_distill.library.outcomes import label, labelled_ids
from memdose_dosing.errors import InputError
from tests.support.library import SEATS, bytes_of, quiet_run, seat_record, seat_run, write_runs

MESSAGES = seat_record("a")["messages"]
MORE = [{"role": "user", "content": "Thanks."}, {"role": "assistant", "content": "Welcome."}]


def runs_in(folder):
    return [replace(run, source="") for run in memdose.Library(folder).runs()]


def outcomes_in(folder):
    return {run.id: run.success for run in runs_in(folder)}


def test_a_dump_gives_the_same_runs_here_and_elsewhere(cli, tmp_path):
    records = [
        seat_record("a", from_owner=True, project="/srv/shop"),
        seat_record("b", run_id="ticket 7", feedback="Slow.", expected=[]),
        seat_record("c", split="test"),
    ]
    cli("mine", write_runs(tmp_path / "log.jsonl", records))
    memdose.Library(tmp_path / ".memdose").record(MESSAGES, run_id=7, reward=0.5)
    cli("mine")
    assert cli("dump", "--output", "dump.jsonl", "--json").json["runs"] == 4
    assert stat.S_IMODE((tmp_path / "dump.jsonl").stat().st_mode) == 0o600
    assert cli("dump").out == (tmp_path / "dump.jsonl").read_text()
    assert len(cli("dump", "--json").json["records"]) == 4

    assert cli("mine", "dump.jsonl", "--json").json["new_runs"] == 0
    for new_runs in (3, 0):
        mined = cli("mine", "dump.jsonl", "--library", "hub", "--json").json
        assert (mined["new_runs"], mined["held_out"]) == (new_runs, 1)
    assert runs_in(tmp_path / "hub") == runs_in(tmp_path / ".memdose")
    assert [run.project for run in runs_in(tmp_path / "hub") if run.from_owner] == ["/srv/shop"]


def test_every_sample_survives_a_dump(cli, tmp_path, samples):
    logs = ("anthropic-messages", "atif", "claude-code", "codex", "inspect", "langfuse", "tau2")
    logs += ("mini-swe-agent", "openai-chat", "openai-responses", "openinference", "otel-genai")
    cli("mine", *(samples / name for name in (*logs, "swe-agent", "tau-bench", "workbench")))
    cli("dump", "--output", "dump.jsonl")
    cli("mine", "dump.jsonl", "--library", "hub")
    for here, there in zip(runs_in(tmp_path / ".memdose"), runs_in(tmp_path / "hub"), strict=True):
        assert here == there


@pytest.mark.parametrize("run_id", ["chat-1", None])
def test_a_conversation_that_goes_on_stays_one_run_at_the_hub(cli, tmp_path, run_id):
    worker = memdose.Library(tmp_path / "worker")
    for name, messages in (("first", MESSAGES), ("second", MESSAGES + MORE)):
        worker.record(messages, run_id=run_id)
        cli("dump", "--library", "worker", "--output", f"{name}.jsonl")
    for name in ("first", "second", "first"):
        assert cli("mine", f"{name}.jsonl", "--json").json["runs"] == 1
    assert runs_in(tmp_path / ".memdose") == runs_in(worker.path)


@pytest.mark.parametrize("order", ["run outcome run", "outcome run", "both"])
def test_an_outcome_from_another_machine_finds_its_run(cli, tmp_path, order):
    memdose.Library(tmp_path / "run").record(MESSAGES, success=True, run_id="r1")
    checker = memdose.Library(tmp_path / "outcome")
    with pytest.raises(InputError, match="elsewhere=True"):
        checker.record_outcome("r1", False)
    checker.record_outcome("r1", False, elsewhere=True)
    (tmp_path / "both").mkdir()
    for name in ("run", "outcome"):
        cli("dump", "--library", name, "--output", f"both/{name}.jsonl")

    paths = ["both" if name == "both" else f"both/{name}.jsonl" for name in order.split()]
    warnings = "".join(cli("mine", path).err for path in paths)
    assert ("Kept until the runs arrive" in warnings) == (order == "outcome run")
    assert outcomes_in(tmp_path / ".memdose") == {"r1": False}
    memdose.Library(tmp_path / ".memdose").record_outcome("r1", True)
    assert outcomes_in(tmp_path / ".memdose") == {"r1": True}


def test_a_dump_brings_back_nothing_that_was_forgotten_or_rolled_back(cli, tmp_path):
    memdose.Library(tmp_path / ".memdose").record(MESSAGES, run_id="secret-customer")
    cli("dump", "--output", "old.jsonl")
    cli("forget", "secret-customer")
    write_runs(tmp_path / "late.jsonl", [{"run_id": "secret-customer", "success": True}])
    cli("mine", "old.jsonl", "late.jsonl")
    assert b"secret-customer" not in bytes_of(tmp_path / ".memdose")

    cli("mine", write_runs(tmp_path / "log.jsonl", [seat_record("b")]))
    cli("rollback", 0)
    dumped = cli("dump")
    assert dumped.out == "" and "Left out: 1 run" in dumped.err


def test_a_dump_never_replaces_the_library(cli, store):
    assert "library's own file" in cli("dump", "--output", store.database.path, code=2).err
    assert "not a regular file" in cli("dump", "--output", store.folder, code=2).err


@pytest.mark.parametrize("run_id", ["chat-1", None])
def test_a_label_outlasts_recording_again_and_can_be_removed(store, run_id):
    library = memdose.Library(store.folder)
    first = library.record(MESSAGES, success=True, run_id=run_id)
    assert label(store, first[:6], False).success is False
    grown = library.record(MESSAGES + MORE, success=True, run_id=run_id)
    assert outcomes_in(store.folder) == {grown: False} and labelled_ids(store) == {grown}
    assert label(store, first, None).success is True
    assert outcomes_in(store.folder) == {grown: True} and not labelled_ids(store)


def test_a_label_outlasts_reading_the_log_again(cli, store, tmp_path):
    log = write_runs(tmp_path / "log.jsonl", [seat_record("a")])
    cli("mine", log)
    (id,) = outcomes_in(store.folder)
    label(store, id, False)
    assert [cli("mine", log, "--json").json["new_runs"] for _ in range(2)] == [1, 0]
    assert outcomes_in(store.folder) == {id: False}


def test_show_prints_a_run_and_marks_a_step(cli, store):
    store.add_runs([seat_run("a", run_id="job:1"), seat_run("b", run_id="job:2")])
    shown = cli("show", "job:1", "--json").json
    assert (shown["id"], shown["marked"], shown["steps"][1]["text"]) == ("job:1", None, SEATS)
    (marked,) = (line for line in cli("show", "job:2:1").out.splitlines() if "-->" in line)
    assert "middle" in marked
    assert "no step 3" in cli("show", "job:1:3", code=2).err
    assert "starts 2 run ids" in cli("show", "job", code=2).err
    assert "No run has" in cli("show", "other", code=2).err
    cli("forget", "job:1")
    assert "forget" in cli("show", "job:1", code=2).err


def test_show_gives_valid_json_whatever_the_arguments(cli, store):
    run = seat_run("a", run_id="r")
    odd = replace(run.steps[1], arguments={"n": float("nan")})
    store.add_runs([replace(run, steps=(odd,))])
    assert json.loads(cli("show", "r", "--json").out)["steps"][0]["arguments"] == {"n": "NaN"}


def test_pages_hold_every_run_once(store):
    choose = random.Random(0).choice
    runs = [replace(quiet_run(f"t{n}"), success=choose([True, False, None])) for n in range(23)]
    store.add_runs(runs)
    for name, wanted in {"pass": True, "fail": False, "unknown": None}.items():
        pages = [list_runs(store, offset, 3, name) for offset in range(0, 23, 3)]
        listed = [run.id for page in pages for run in page.runs]
        assert listed == sorted(run.id for run in runs if run.success is wanted)
        assert {page.total for page in pages} == {len(listed)}
