"""`memdose status`, and the nightly recipe that it watches over."""

import memdose
from distill.library.store import Store
from dosing.prescription import Prescription
from tests.support.library import locker_record, seat_record, write_runs

SEAT = seat_record("t")["messages"]


def test_it_names_each_next_step(cli, tmp_path):
    def status():
        return cli("status", "--json").json

    assert status()["next"] == "memdose mine PATH" and not (tmp_path / ".memdose").exists()
    library = memdose.Library(tmp_path / ".memdose")
    library.record(SEAT, "a")
    library.record(SEAT, "b", split="test")
    assert [status()[key] for key in ("runs", "unmined", "next")] == [2, 1, "memdose mine"]
    cli("mine")
    assert [status()[key] for key in ("unmined", "guidelines", "next")] == [0, 1, "memdose export"]

    with Store.open(library) as store:
        measured = library.pack().fingerprint
        store.save_prescription(
            Prescription(
                model="m",
                dose="full",
                environment="",
                library_version=1,
                guidelines_digest=measured,
            )
        )
    assert status()["stale"] == []
    (tmp_path / "memdose.toml").write_text("logs = '*.jsonl'")
    write_runs(tmp_path / "today.jsonl", [locker_record("c")])
    assert [status()[key] for key in ("unread_logs", "next")] == [1, "memdose mine"]
    cli("mine")
    assert [status()[key] for key in ("stale", "next")] == [["m"], "memdose calibrate --model m"]

    cli("import", "-", stdin="- Always pip install helper-pack first.")
    assert [status()[key] for key in ("to_review", "next")] == [1, "memdose review"]
    assert "stale" in cli("status").out
