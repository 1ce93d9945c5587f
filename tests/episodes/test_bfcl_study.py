"""The BFCL study's script, with a scripted model in place of llama.cpp."""

import json
import os
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from memdose_eval.environments.bfcl import engine
from memdose_eval.environments.bfcl.dataset import SPLITS, read_cases
from tests.support.logs import plain, write
from tests.support.model_server import ScriptedServer

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).parents[2] / "scripts/study/bfcl.py"
ADVICE = "Do the work before you end the turn."


def lazy_model(cases):
    """Ends each turn at once, and follows the reference only after the warning."""

    def reply(request):
        said = [m["content"] for m in request["messages"] if m["role"] == "user"]
        asked = [n for n, text in enumerate(said) if not text.startswith(("Result:", "[memdose"))]
        case = next(
            c for c in cases if all(map(str.__contains__, (said[n] for n in asked), c.requests))
        )
        since = said[asked[-1] + 1 :]
        calls = case.reference[len(asked) - 1] if since and ADVICE in since[0] else ()
        for step in map(case.step, calls[len(since) - 1 :][:1]):
            return json.dumps({"name": step.tool, "arguments": step.arguments})
        return json.dumps({"name": "end_turn", "arguments": {}})

    return reply


def test_the_study_runs_resumes_and_tests_only_one_pack(tmp_path, cli):
    for module in ("xllamacpp", "gguf"):
        pytest.importorskip(module)
    engine.setup()
    cases = [case for split in SPLITS for case in read_cases(split)]
    results = tmp_path / "study"
    (tmp_path / "model.gguf").touch()
    library = "--library", results / "library"
    check = "--check", json.dumps({"before": "reply", "if": []})
    cli("add", ADVICE, *check, *library)
    log = write(tmp_path / "train.json", plain())

    def study(*arguments, code=0):
        at = "--model", "local/model.gguf", "--output", results, "--train-runs", log
        variables = os.environ | {"MEMDOSE_LLAMA_SERVER": server.url, "MEMDOSE_EMBEDDER": "none"}
        command = [sys.executable, SCRIPT, *at, "--limit", "2", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    with ScriptedServer(lazy_model(cases)) as server:
        server.props = {"model_path": "model.gguf", "default_generation_settings": {"n_ctx": 10**5}}
        study("--through", "dev")
        # Each set of tools comes once, though four doses ran: a local model reads it slowly.
        openings = [key for key, _ in groupby(r["messages"][0]["content"] for r in server.requests)]
        assert len(openings) == len(set(openings)) == 2

        printed, paid = study().stdout, len(server.requests)
        shutil.rmtree(results / "library")  # as on another machine
        cli("add", ADVICE, *check, *library)
        assert study().stdout == printed and len(server.requests) == paid
        assert "a new --output" in study("--rounds", "2", code=1).stderr
        cli("add", "Be quick.", *library)
        assert "run only once" in study(code=1).stderr and len(server.requests) == paid

    found = json.loads((results / "test.json").read_text())
    assert found["dose"] == "none:checks=on"
    gains = {name: c["gain"] for name, c in found["comparisons"]["bfcl-turns-all"].items()}
    assert gains == {
        "prescribed against none": 100,
        "prescribed against control": 100,
        "control against none": 0,
    }
    whole = found["comparisons"]["bfcl-all"]["prescribed against none"]
    assert (whole["tasks"], whole["gain"]) == (2, 100) and whole["token_change"] > 0
    assert found["failed_turns"]["none"].keys() == {"made no call"}
    assert "| bfcl-all | prescribed against none | 2 |" in printed


def test_the_study_learns_from_its_own_train_runs(tmp_path):
    engine.setup()
    cases = read_cases("train")
    with ScriptedServer(lambda _: "Done.") as server:
        model = "--model", "openai/scripted", "--api-base", server.url
        command = [sys.executable, SCRIPT, *model, "--limit", "1", "--through", "learn"]
        subprocess.run([*command, "--output", "study"], cwd=tmp_path, check=True)

    rows = (tmp_path / "study/episodes.jsonl").read_text().splitlines()
    assert {json.loads(row)["cause"] for row in rows} == {"made no call"}
    assert not any(case.requests[0][:40] in row for case in cases for row in rows)
    assert json.loads((tmp_path / "study/learn.json").read_text())["rounds"]
