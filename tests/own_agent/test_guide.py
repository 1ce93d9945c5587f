"""The guide's own commands, with a scripted server in place of the model."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

import memdose
from memdose_eval.environments.own_agent.task_file import read_tasks
from tests.support.measured import ROOT, SAMPLE_RUNS
from tests.support.model_server import ScriptedServer

TASKS = read_tasks(ROOT / "examples/shop/tasks.jsonl")
CALLS = {
    "status": ("set_status", "status"),
    "country": ("set_country", "country"),
    "pickup": ("book_pickup", "time"),
    "tags": ("add_tag", "tag"),
    "notes": ("add_note", "text"),
}


def scripted_reply(request):
    """Knows the answers, but gives one only after an error or a guideline about its tool."""
    system, asked, *later = (message["content"] for message in request["messages"])
    expect = next(task.data["expect"] for task in TASKS if task.instruction == asked)
    ((field, value),) = expect["changes"].items()
    tool, argument = CALLS[field]
    value = value[0] if isinstance(value, list) else value
    advised = tool in system.partition("Guidelines")[2]
    learns = later and any(t.instruction == asked and t.split == "train" for t in TASKS)
    if not (advised or learns or field == "notes"):
        value = f"The {value}"
    return json.dumps({"tool": tool, "order": expect["order"], argument: value})


def guide_blocks():
    page = (ROOT / "docs/guides/calibrating.md").read_text()
    blocks = [b for b in re.findall(r"```sh\n(.*?)```", page, re.S) if "examples/shop" in b]
    return [[shlex.split(line)[1:] for line in b.replace("\\\n", "").splitlines()] for b in blocks]


def walk(commands, cli, tmp_path):
    for folder in ("examples", "data"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with ScriptedServer(scripted_reply) as server:
        for command in commands:
            if "--model" in command:
                command[command.index("--model") + 1] = "scripted"
                command += ["--api-base", server.url]
            cli(*command, env={"PATH": path, "MEMDOSE_EMBEDDER": "none"})


@pytest.mark.slow
def test_the_sample_runs_lead_to_a_prescription(cli, tmp_path):
    walk(guide_blocks()[0], cli, tmp_path)
    (prescription,) = memdose.load_pack(tmp_path / "pack.json").prescriptions
    assert prescription.dose != "none" and not prescription.contaminated
    assert f"Dose: {prescription.dose}" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_agents_own_runs_can_be_mined(cli, tmp_path):
    walk(guide_blocks()[1], cli, tmp_path)
    assert any("two-letter" in found["text"] for found in cli("list", "--json").json)


def test_the_sample_runs_are_the_training_tasks_and_no_others():
    runs = [json.loads(line) for line in SAMPLE_RUNS.read_text().splitlines()]
    train = [task for task in TASKS if task.split == "train"]
    assert [(run["task_id"], run["messages"][1]["content"]) for run in runs] == [
        (task.id, task.instruction) for task in train
    ]
    assert {t.scenario for t in train}.isdisjoint(t.scenario for t in TASKS if t.split == "dev")
