"""Opening a library that an earlier release saved, and who can read a library.

Release 934d5d8 mined `format_2_unsafe` from invented logs. It holds a card number, two customers'
orders (one pinned), a one-time permission and one real rule of the owner's. Never edit it.
"""

import os
import shutil
import stat
from pathlib import Path

import pytest

import memdose
from tests.library.format_3.make import MIDDLE_SEAT
from tests.support.library import bytes_of, locker_record, seat_record, write_runs

SAVED = Path(__file__).parent


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def copy_of(name, tmp_path):
    folder = tmp_path / ".memdose"
    folder.mkdir()
    shutil.copyfile(SAVED / name / "library.db", folder / "library.db")
    return folder


def open_to_others(path):
    return bool(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))


@pytest.mark.parametrize("name", [".memdose", "new/folder"])
def test_a_new_library_is_its_owners_alone(tmp_path, name):
    library = memdose.Library(tmp_path / name)
    library.record(seat_record("a")["messages"])
    files = list((tmp_path / name).glob("library.db*"))
    assert files and not any(map(open_to_others, [tmp_path / name, *files]))


def test_the_report_and_the_episode_table_are_too(cli, tmp_path):
    copy_of("format_1", tmp_path)
    cli("report", "--output", "report.html", "--csv", "episodes.csv")
    assert not any(open_to_others(tmp_path / name) for name in ("report.html", "episodes.csv"))


def test_a_folder_with_other_files_keeps_its_mode(tmp_path):
    (tmp_path / "project").mkdir()
    memdose.Library(tmp_path / "project")
    assert open_to_others(tmp_path / "project")
    assert not open_to_others(tmp_path / "project/library.db")


@pytest.mark.parametrize("name", ["format_1", "format_2", "format_2_unsafe"])
def test_an_earlier_library_is_closed_to_others_once(cli, tmp_path, name):
    folder = copy_of(name, tmp_path)
    cli("list")
    assert not open_to_others(folder) and not open_to_others(folder / "library.db")
    (folder / "library.db").chmod(0o660)
    cli("list")
    assert open_to_others(folder / "library.db")


@pytest.mark.parametrize("writable", [True, False])
def test_only_the_owners_rules_outlast_the_upgrade(cli, tmp_path, monkeypatch, writable):
    copy_of("format_2_unsafe", tmp_path)
    # Root may write anything, so a file's mode would not make it read-only.
    monkeypatch.setattr(os, "access", lambda _, mode: writable or mode != os.W_OK)
    released = {g["text"]: g["id"] for g in cli("list", "--at", 2, "--json").json}
    assert len(released) == 4

    assert {g["text"]: g["id"] for g in cli("list", "--all", "--json").json} == {
        text: id for text, id in released.items() if "YYYY-MM-DD" in text or "French" in text
    }
    assert "the public" in cli("log", "--json").json[0]["cause"]


def test_the_upgrade_happens_once_and_mining_does_not_undo_it(cli, tmp_path):
    folder = copy_of("format_2_unsafe", tmp_path)
    assert b"4242 4242" in bytes_of(folder)
    assert "Export your packs" in cli("status").err
    assert b"4242 4242" not in bytes_of(folder)

    listed = cli("list", "--json")
    assert listed.err == ""
    cli("mine")
    assert [g["text"] for g in cli("list", "--json").json] == [g["text"] for g in listed.json]


def test_a_library_of_format_3_opens_whole(cli, tmp_path):
    library = memdose.Library(copy_of("format_3", tmp_path))
    listed = {g["text"]: g for g in cli("list", "--json").json}
    added = listed["Offer a window first."]
    assert (added["check"], added["replay"]["passed"]) == (MIDDLE_SEAT, 3)
    assert "Answer in French." in listed and len(listed) == 3
    assert "seat-0" in [run["run"] for run in cli("why", added["id"], "--json").json["evidence"]]
    assert [len(cli("list", "--at", n, "--json").json) for n in range(1, 7)] == [1, 2, 3, 4, 3, 3]

    # The label, the waiting outcome, the forgotten run and the rollback all still hold.
    records = [
        seat_record(id, run_id=id, stable_id=True) for id in ("seat-1", "seat-3", "far-away")
    ]
    records += [locker_record(f"locker-{n}") for n in (7, 8)]
    cli("mine", write_runs(tmp_path / "runs.jsonl", records))
    outcomes = {run.id: run.success for run in library.runs()}
    assert (outcomes["seat-1"], outcomes["far-away"], "seat-3" in outcomes) == (False, False, False)
    assert not any("open_locker" in guideline.text for guideline in library.guidelines())
