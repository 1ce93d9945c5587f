"""The study's scripts, on a simulated agent."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from memdose_distill.library.store import Store

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parents[2] / "scripts/study"


@pytest.fixture
def script(tmp_path):
    def run(name, *arguments):
        command = [sys.executable, SCRIPTS / name, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_an_ablation_leaves_the_test_split_alone_and_a_study_runs_it_once(
    script, simulated, tmp_path
):
    def episodes():
        with Store.open(tmp_path / ".memdose/study/command/sim") as store:
            return store.episodes()

    with (tmp_path / "tasks.jsonl").open("a") as tasks:
        for n in range(8):
            task = {"id": f"late-{n}", "instruction": f"Ship box {n} to a customer"}
            tasks.write("\n" + json.dumps(task | {"tools": ["ship"], "split": "test"}))
    agent, results = simulated[:-2], tmp_path / "eval/results/command"

    assert "episodes to run" in script("run.py", *agent, "--model", "sim", "--dry-run")
    assert not (tmp_path / ".memdose/study").exists() and not results.exists()

    script("run.py", *agent, "--ablate", "sim")
    assert {episode.split for episode in episodes()} == {"train", "dev"}
    policies = json.loads((results / "sim/recall.json").read_text())["policies"]
    assert policies["wrong"]["tgc"] == policies["nothing"]["tgc"] < policies["oracle"]["tgc"] == 100
    assert "economy" in (results / "sim/recall-guidelines.json").read_text()
    assert not (results / "sim/pack.json").exists()

    script("run.py", *agent, "--model", "sim")
    first = episodes(), (results / "sim/episodes.csv").read_text()
    assert "cost nothing" in script("run.py", *agent, "--model", "sim", "--dry-run")
    script("run.py", *agent, "--model", "sim")
    assert (episodes(), (results / "sim/episodes.csv").read_text()) == first
    assert "economy" in (results / "sim/pack.json").read_text()

    tested = [row for row in csv.DictReader(first[1].splitlines()) if row["split"] == "test"]
    assert len(tested) == 24
    assert all((row["success"] == "1") == (row["dose"] != "none") for row in tested)
    tables = script("tables.py", "--results", results)
    assert "| +100.0 (" in tables and "| oracle | 100.0 |" in tables
