import csv

import pandas as pd
import pytest

import memdose
from memdose_distill.records import Usage
from memdose_dosing.records import Prescription
from memdose_eval.report.sections import gather_sections
from memdose_eval.report.table import write_csv
from tests.support.measured import save


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", "\r=1", " =1", '=","\n=2'])
def test_no_cell_can_run_as_a_formula(store, tmp_path, text):
    save(store, task_id=text, model=text, success=None, error=text)
    write_csv(store, tmp_path / "e.csv")
    (row,) = read(tmp_path / "e.csv")
    assert row["task_id"] == row["model"] == row["error"] == f"'{text}"


def test_the_frame_keeps_text_as_it_is_and_unknowns_unknown(store):
    library = memdose.Library(store.folder)
    assert library.episodes().empty and "success" in library.episodes()
    save(store, task_id="=a", usage=Usage(input=90, output=10, cost=0.5))
    save(store, task_id="b", success=False, usage=Usage(input=70, cost=None))
    save(store, task_id="c", success=None, error="hung")
    frame = library.episodes()
    assert frame.task_id.tolist() == ["=a", "b", "c"]
    assert frame.success.mean() == 0.5
    assert frame.tokens.tolist() == [100, 70, pd.NA]
    assert frame.input_tokens.isna().tolist() == frame.cost.isna().tolist() == [False, True, True]


def test_an_episode_that_served_two_doses_is_listed_once_and_scored_for_both(store):
    save(store, task_id="a", dose="recall:nothing", success=False)
    save(store, task_id="b", success=False)
    save(store, task_id="b", dose="curated")
    shared, before, after = (episode.key for episode in store.episodes())
    evidence = {"episode_keys": {"none": [shared, before], "curated": [shared, after]}}
    facts = {"environment": "command", "library_version": 0, "guidelines_digest": ""}
    store.save_prescription(Prescription(model="m", dose="curated", evidence=evidence, **facts))

    frame = memdose.Library(store.folder).episodes()
    served = frame.assign(dose=frame.doses.str.split()).explode("dose")
    (study,) = gather_sections(store.prescriptions(), store.episodes(), set())

    assert len(frame) == study.episodes == 3
    assert served.groupby("dose").success.mean()["curated"] == 0.5
    assert study.rows[1].versus["gain"] == 50


def test_the_command_writes_both_files_and_says_what_it_left_out(store, cli, tmp_path):
    save(store)
    save(store, environment="appworld", split="test_normal")
    done = cli("report", "--output", "out/r.html", "--csv", "e.csv", "--json")
    assert done.json == {"report": "out/r.html", "csv": "e.csv"} and "left out" in done.err
    assert [row["environment"] for row in read(tmp_path / "e.csv")] == ["command"]
    assert (tmp_path / "out/r.html").read_text(encoding="utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize(
    "arguments",
    [
        ("--output", "."),
        ("--output", "e.csv"),
        ("--csv", ".memdose/library.db"),
        ("--library", "no"),
    ],
)
def test_wrong_usage_is_one_line(store, cli, arguments):
    assert len(cli("report", *arguments, code=2).err.splitlines()) == 1
