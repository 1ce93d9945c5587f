"""The path for AppWorld's official data, with practice tasks laid out in its place.

The model is scripted, so no score here is a result.
"""

import json
import shutil
import subprocess

import pytest

from memdose.appworld import WorldPool, open_dataset
from memdose_distill.library.store import Store
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.reference import requests_as_calls
from tests.support.engine import SOLUTIONS
from tests.support.model_server import ScriptedServer, prompt_text


def solver(request):
    task = next(t for t in SOLUTIONS.values() if t.instruction in prompt_text(request))
    return f"```python\n{task.wrong if task.id.endswith('_2') else task.reference}```"


@pytest.fixture
def official(own_root, cli):
    """Run a command on one scenario of the official layout, and count the model's calls."""
    with ScriptedServer(solver) as server:

        def command(name, *arguments, **options):
            before = len(server.requests)
            at = "--env", "appworld", "--model", "openai/scripted", "--api-base", server.url
            done = cli(name, *at, "--limit", 1, "--max-steps", 1, *arguments, **options)
            return done, len(server.requests) - before

        yield command


def record_references(root, ids):
    """Write `api_calls.json` as AppWorld does: the requests that the solution makes."""
    dataset = open_dataset("appworld")
    with WorldPool(dataset, 1) as pool:
        for task in (task for task in dataset.tasks("train") if task.id in ids):
            with pool.world(task, "reference") as world:
                world.execute(SOLUTIONS[task.id].reference)
            log = dataset.experiment_folder("reference") / "tasks" / task.id / "logs"
            requests = list(map(json.loads, (log / "api_calls.jsonl").read_text().splitlines()))
            truth = root / "data/tasks" / task.id / "ground_truth"
            (truth / "api_calls.json").write_text(json.dumps(requests))


def test_every_documented_function_is_found_again_from_its_request(practice):
    docs = practice.api_docs()
    for doc in docs:
        in_path = {
            p["name"]: 7 if p["type"] == "integer" else "word"
            for p in doc["parameters"]
            if f"{{{p['name']}}}" in doc["path"]
        }
        request = {"method": doc["method"].lower(), "url": doc["path"].format(**in_path)}
        [call], unknown = requests_as_calls([request | {"data": {"page": 1}}] * 2, docs)
        assert call.tool == f"apis.{doc['app_name']}.{doc['api_name']}"
        assert (call.arguments, unknown) == (in_path | {"page": 1}, [])
    hidden = {"method": "get", "url": "/spotify/hidden", "data": {}}
    assert len(docs) > 400 and requests_as_calls([hidden], docs) == ((), ["/spotify/hidden"])


def test_only_train_runs_keep_the_reference_calls_and_feedback(own_root, official, tmp_path):
    ids = [f"total-sent_{number}" for number in (1, 2, 3)]
    for split in ("train", "dev"):
        (own_root / f"data/datasets/{split}.txt").write_text("\n".join(ids))
    record_references(own_root, ids)

    for split in ("train", "dev"):
        official("run", "--split", split, "--library", split)
        with Store.open(tmp_path / split) as store:
            runs = [store.run(episode.key) for episode in store.episodes()]
        assert sorted(run.success for run in runs) == [False, True, True]
        for run in runs:
            assert bool(run.feedback) == (split == "train" and not run.success)
            if split == "dev":
                assert run.expected is None
            else:
                wanted = {*SOLUTIONS[run.task_id].tools, "apis.supervisor.complete_task"}
                assert {call.tool for call in run.expected} == wanted


def test_an_experiment_keeps_what_appworld_evaluate_needs(own_root, official):
    ids = [f"class-alarm_{number}" for number in (1, 2, 3)]
    (own_root / "data/datasets/test_normal.txt").write_text("\n".join(ids))
    outputs = own_root / "experiments/outputs/mine"
    test = "run", "--split", "test_normal"

    assert official(*test)[1] == 3
    done, calls = official(*test, "--experiment", "mine", "--json")
    assert calls == 0 and "appworld evaluate mine" in done.err  # the saved replies are replayed
    shutil.rmtree(outputs / "tasks" / ids[0])
    again = [official(*test, "--experiment", "mine", "--json")[0].json for _ in range(2)]
    assert [each["resumed"] for each in again] == [2, 3]
    other, calls = official(*test, "--experiment", "mine", "--temperature", 1, code=2)
    assert "another model, dose or agent" in other.err and not calls
    assert "--trials" in official(*test, "--experiment", "two", "--trials", 2, code=2)[0].err

    program = engine.virtualenv().folder / "bin/appworld"
    command = [program, "evaluate", "mine", "test_normal", "--root", own_root]
    subprocess.run(command, env=engine.variables(own_root), cwd=own_root, check=True)
    theirs = json.loads((outputs / "evaluations/test_normal.json").read_text())["aggregate"]
    assert theirs["task_goal_completion"] == done.json["tgc"] == 66.7

    subprocess.run(["git", "init", "-q", own_root], check=True)
    status = ["git", "-C", own_root, "status", "--porcelain", "--untracked-files", "experiments"]
    assert not subprocess.run(status, capture_output=True, check=True).stdout


@pytest.mark.parametrize("command", ["calibrate", "ablate", "learn"])
@pytest.mark.parametrize("split", ["test_normal", "test_challenge"])
def test_tuning_on_a_test_split_is_refused(official, cli, command, split):
    cli("add", "Read the documentation of a function before calling it.")
    done, calls = official(command, "--split", split, code=2)
    assert split in done.err and not calls
