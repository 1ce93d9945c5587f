import json

import pytest

from memdose_distill.readers.summary import summarise
from tests.support.logs import plain, read, write


def test_runs_reads_standard_input_and_stores_nothing(cli, tmp_path):
    trials = [("a", True), ("a", True), ("b", True), ("b", False), ("c", None)]
    lines = [json.dumps(plain(task_id=task, success=success)) for task, success in trials]
    finished = cli("runs", "-", "--json", stdin="\n".join([*lines, '{"messages": [']))
    counts = {"runs": 5, "tasks": 3, "tool_calls": 10, "tool_errors": 5}
    counts |= {"successes": 3, "failures": 1, "unknown": 1, "pass_k": {"1": 0.75, "2": 0.5}}
    assert finished.json.items() >= counts.items()
    assert finished.json["skipped"] == [{"where": "standard input, line 6", "why": "it is cut off"}]
    assert "line 6" in finished.err and not list(tmp_path.iterdir())


def test_a_missing_file_is_one_line(cli):
    assert cli("runs", "gone.json", code=2).err.splitlines() == [
        "memdose: gone.json: no such file or folder. Check the path."
    ]


def test_two_models_are_not_trials_of_each_other(tmp_path):
    runs, _ = read(write(tmp_path / "a.jsonl", [plain(model="a"), plain(model="b", success=False)]))
    assert summarise(runs).pass_k == {1: 0.5}


def test_tau_bench_gives_its_published_figures(cli, samples):
    found = cli("runs", samples / "tau-bench/gpt-4o-airline.json", "--json").json
    assert (found["runs"], found["tool_calls"], found["tool_errors"]) == (200, 1164, 73)
    assert list(found["pass_k"].values()) == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)


def test_public_logs_give_their_known_counts(samples):
    entries = json.loads((samples / "manifest.json").read_text(encoding="utf-8"))
    entries = [entry for entry in entries if entry["runs"] and entry["format"] != "paired-results"]
    assert entries
    for entry in entries:
        runs, _ = read(samples / entry["file"], strict=True)
        summary = summarise(runs)
        for name in ("runs", "successes", "failures"):
            assert getattr(summary, name) == (entry[name] or 0), (entry["file"], name)
        assert entry["tool_calls"] in (None, summary.tool_calls), entry["file"]
        assert all(run.task for run in runs), entry["file"]
        if entry["format"] != "tau-bench":  # which names its model only in the file's name
            assert runs[0].model == (entry["model"] or ""), entry["file"]
