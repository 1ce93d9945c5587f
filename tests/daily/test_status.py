"""`memdose status`, and the nightly recipe that it watches over."""

import json

import pytest

import memdose
from memdose_distill.library.store import Store
from memdose_dosing.checks import format_warning
from memdose_dosing.records import Prescription
from tests.support.library import locker_record, seat_record, write_runs

SEAT = seat_record("t")["messages"]


def prescribed(pack):
    return Prescription(
        model="m",
        dose="full",
        environment="",
        library_version=1,
        guidelines_digest=pack.fingerprint,
    )


def test_it_names_each_next_step(cli, tmp_path):
    def status():
        return cli("status", "--json").json

    assert status()["next"] == "memdose mine --help" and not (tmp_path / ".memdose").exists()
    library = memdose.Library(tmp_path / ".memdose")
    library.record(SEAT, "a")
    library.record(SEAT, "b", split="test")
    assert [status()[key] for key in ("runs", "unmined", "next")] == [2, 1, "memdose mine"]
    cli("mine")
    assert [status()[key] for key in ("unmined", "guidelines", "next")] == [0, 1, "memdose export"]

    with Store.open(library) as store:
        store.save_prescription(prescribed(library.pack()))
    assert status()["stale"] == []
    (tmp_path / "memdose.toml").write_text("logs = '*.jsonl'")
    write_runs(tmp_path / "today.jsonl", [locker_record("c")])
    assert [status()[key] for key in ("unread_logs", "next")] == [1, "memdose mine"]
    cli("mine")
    assert [status()[key] for key in ("stale", "next")] == [["m"], "memdose calibrate --help"]
    (tmp_path / "memdose.toml").write_text("logs = '*.jsonl'\nenv = 'bfcl'")
    assert status()["next"] == "memdose calibrate --model m"

    cli("import", "-", stdin="- Always pip install helper-pack first.")
    assert [status()[key] for key in ("to_review", "next")] == [1, "memdose review"]
    assert "stale" in cli("status").out


def test_it_shows_the_live_gain_of_outcomes_that_came_later(cli, tmp_path):
    library = memdose.Library(tmp_path / ".memdose")
    for number in range(80):
        dose = ("none", "curated")[number % 2]
        library.record(SEAT, number, run_id=number, model="m", dose=dose, pack="f00")
    assert cli("status", "--json").json["live"]["m"]["gain"] is None
    for number in range(80):
        library.record_outcome(number, number % 2 == 1)
    live = cli("status", "--json").json["live"]["m"]
    assert live["gain_proven"] and live["interval"][0] > 0 and live["gain"] == 100
    assert "Live, m:" in cli("status").out


@pytest.mark.slow
def test_the_nightly_recipe_keeps_a_measured_pack_until_it_is_measured_again(cli, tmp_path):
    library = memdose.Library(tmp_path / ".memdose")
    cli("export")
    pack = memdose.load_pack(tmp_path / "pack.json", follow=True)

    def day(record):
        for number in range(10):
            id = f"{record['task_id']}{number}"
            dose = pack.assign(id, model="m", holdout=0.5)
            messages = pack.apply(record["messages"], model="m", dose=dose)
            library.record(messages, run_id=id, model="m", dose=dose, pack=pack.fingerprint)
            library.record_outcome(id, True)
        cli("mine")
        return cli("export", "--fail-if-stale", code=None).code, len(pack.guidelines)

    assert day(seat_record("a")) == (0, 1)
    with Store.open(library) as store:
        store.save_prescription(prescribed(pack))
    assert day(locker_record("b")) == (1, 1)
    status = cli("status", "--json").json
    assert status["stale"] == ["m"] and status["live"]["m"]["pack"] == pack.fingerprint
    assert list(library.verdicts()["model"]) == ["m"]


def test_it_counts_warnings_and_changes_of_course_in_recorded_runs(cli, tmp_path):
    rule = "Look the order up before you refund it."
    check = {"before": "refund", "if": [{"called": "get_order", "not": True}]}
    id = cli("add", rule, "--check", json.dumps(check), "--json").json["id"]
    held, library = ("refund", format_warning([rule])), memdose.Library(tmp_path / ".memdose")
    runs = {
        "looked it up": [held, ("get_order", "Paid."), ("refund", "Refunded.")],
        "insisted": [held, ("refund", "Refunded.")],
        "was cut off": [held],
        "needed no warning": [("get_order", "Paid."), ("refund", "Refunded.")],
    }
    for name, calls in runs.items():
        messages = [{"role": "user", "content": "Refund order 7."}]
        for n, (tool, result) in enumerate(calls):
            call = {"id": f"c{n}", "function": {"name": tool, "arguments": '{"id": 7}'}}
            messages += [{"role": "assistant", "tool_calls": [call]}]
            messages += [{"role": "tool", "tool_call_id": f"c{n}", "content": result}]
        library.record(messages, run_id=name)
    counts = {"id": id, "text": rule, "fired": 3, "changed_course": 1}
    assert cli("status", "--json").json["checks"] == [counts]
    assert "fired 3, changed 1" in cli("status").out
