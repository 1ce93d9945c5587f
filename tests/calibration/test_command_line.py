"""`memdose calibrate`, with a scripted agent as a real process."""

import json
import shlex
import sys

import pytest

AGENT = """
import json, sys
asked = json.load(sys.stdin)
with open("calls", "a") as calls:
    calls.write(asked["task"]["id"] + "\\n")
knows = asked["model"] == "strong" or "cents" in asked["guidelines"]
print(json.dumps({"success": knows, "tokens": 100 + len(asked["guidelines"]), "cost": 0.01}))
"""


@pytest.fixture
def calibrate(cli, library, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    tasks = [
        {"id": f"{split}{n}", "instruction": f"Refund the amount of order {n}", "split": split}
        for split, count in (("dev", 12), ("test", 8))
        for n in range(count)
    ]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    command = shlex.join([sys.executable, "-S", "agent.py"])
    base = ("calibrate", "--env", "command", "--tasks", "tasks.jsonl", "--command", command)
    return lambda *more, **options: cli(*base, "--context", 8000, *more, **options)


@pytest.mark.slow
def test_each_model_gets_its_own_dose_and_a_second_run_is_free(calibrate, library, tmp_path):
    models = ("--model", "weak", "--model", "strong", "--confirm")
    result = calibrate(*models, "--json").json
    assert (result["weak"]["dose"], result["weak"]["pattern"]) == ("curated", "selective")
    assert (result["strong"]["dose"], result["strong"]["pattern"]) == ("none", "undetermined")
    assert result["weak"]["confirmation"]["versus"]["gain"] == 100
    assert result["strong"]["confirmation"] is None
    assert {p.model: p.dose for p in library.prescriptions()} == {
        "weak": "curated",
        "strong": "none",
    }

    calls = (tmp_path / "calls").read_text()
    words = calibrate(*models).out
    assert (tmp_path / "calls").read_text() == calls
    assert result["weak"]["sentence"] in words
    assert "Confirmed on the split test" in words


def test_a_dry_run_spends_nothing(calibrate, library, tmp_path):
    assert calibrate("--model", "weak", "--dry-run", "--json").json["weak"]["episodes"] == 36
    assert not (tmp_path / "calls").exists()
    assert not library.prescriptions()


def test_too_few_tasks_is_a_result_and_a_budget_stop_is_not(calibrate):
    stopped = calibrate("--model", "weak", "--budget", 0.05, "--json", code=1)
    assert "budget" in stopped.err
    assert stopped.json["weak"]["conclusive"] is False
    assert 0 < stopped.json["weak"]["episodes"] <= 5
    assert (
        "Inconclusive: use the dose curated for now"
        in calibrate("--model", "weak", "--limit", 4).out
    )
