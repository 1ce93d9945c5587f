"""Mining in steps, and the causes of failures, through the commands."""

import json

import pytest

from memdose_distill.miners.rules import notes
from memdose_distill.readers.plain import record_from_run
from tests.rules.test_truth import listing
from tests.support.evidence_runs import run, tool
from tests.support.planted import generate
from tests.support.planted_domains import KENNEL


@pytest.fixture
def log(tmp_path):
    def write(name, runs):
        (tmp_path / name).write_text("\n".join(json.dumps(record_from_run(r)) for r in runs))
        return name

    return write


@pytest.mark.slow
def test_mining_in_steps_equals_mining_at_once_and_reads_no_old_run(cli, log, monkeypatch):
    runs = list(generate(KENNEL, 120))
    cli("mine", log("all.jsonl", runs), "--library", "once")
    cli("mine", log("most.jsonl", runs[:110]), "--library", "steps")

    noted, take_note = [], notes.take_note
    monkeypatch.setattr(notes, "take_note", lambda run: noted.append(run) or take_note(run))
    cli("mine", log("rest.jsonl", runs[110:]), "--library", "steps")
    once, steps = (cli("list", "--json", "--library", name).json for name in ("once", "steps"))
    assert steps == once and len(once) > 5
    assert len(noted) == 10


def test_a_changed_tools_old_rule_is_superseded_with_its_reason(cli, log):
    cli("mine", log("old.jsonl", [listing(n, ["gold", "silver"], "top") for n in range(9)]))
    (old,) = cli("list", "--json").json
    assert old["reach"] == pytest.approx(8.5 / 9, abs=0.001)
    cli("mine", log("new.jsonl", [listing(n, ["plus", "pro"], "gold") for n in range(9, 13)]))
    (new,) = cli("list", "--json").json
    assert "plus" in new["text"] and new["supersedes"] == [old["id"]]
    assert "superseded: plan has changed" in cli("why", old["id"]).out
    assert "breaking it failed in 4 and worked in 0" in cli("why", new["id"]).out


def test_failures_are_grouped_by_cause_and_a_mended_error_is_not_one(cli, log):
    refused, paid = tool("pay", "sum must be at most 9", sum=20), tool("pay", sum=5)
    stuck = [run(n, refused, success=False) for n in range(3)]
    astray = [run(n, refused, paid, success=False, expected=(tool("pay", sum=n),)) for n in (3, 4)]
    mined = cli("mine", log("runs.jsonl", [*stuck, *astray, run(5, paid, success=True)]))
    assert "the likely cause of 3 of 5 failed runs (60%)" in mined.out
    found, (guideline,) = cli("failures", "--json").json, cli("list", "--json").json
    assert (found["failed"], found["addressed"]) == (5, 3)
    assert [(g["summary"], g["runs"], g["guideline"]) for g in found["groups"]] == [
        ('pay failed with "sum must be at most …", and never worked', 3, guideline["id"]),
        ("pay was given a wrong `sum`", 2, None),
    ]
    cli("retire", guideline["id"])
    assert "0 of 5 failed runs" in cli("failures").out


def test_failures_says_so_where_no_outcome_is_known(cli, log):
    cli("mine", log("runs.jsonl", [run(0, tool("pay"))]))
    assert "1 run with no outcome" in cli("failures").out


def test_a_guideline_is_credited_only_with_the_error_that_the_run_was_stuck_on(cli, log):
    steps = tool("pay", "sum must be at most 9", sum=20), tool("pay", "E55", sum=5)
    cli("mine", log("runs.jsonl", [run(n, *steps, success=False) for n in range(3)]))
    assert len(cli("list", "--json").json) == 1
    assert cli("failures", "--json").json["addressed"] == 0
