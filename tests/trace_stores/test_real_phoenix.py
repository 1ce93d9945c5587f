"""From an agent's traces to a pack, through a real Phoenix. The agent's model is SCRIPTED.

scripts/test-phoenix installs Phoenix and runs this. With -s it prints each command and its output.
"""

import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import httpx
import pytest

import memdose
from memdose.integrations.trace_stores import phoenix as phoenix_module

pytestmark = pytest.mark.slow
URL = "http://127.0.0.1:6006"
VENV = Path(os.environ.get("MEMDOSE_PHOENIX", ""))


def wait_until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if condition():
                return
        except httpx.TransportError:
            pass
        assert time.monotonic() < deadline
        time.sleep(1)


@pytest.fixture
def phoenix(tmp_path_factory):
    if not VENV.name:
        pytest.skip("MEMDOSE_PHOENIX is not set: run scripts/test-phoenix")
    folder = tmp_path_factory.mktemp("phoenix")
    settings = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    with (folder / "log").open("w") as log:
        command = [VENV / "bin/phoenix", "serve"]
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    try:
        with httpx.Client(base_url=URL, timeout=60, trust_env=False) as client:
            wait_until(lambda: server.poll() is not None or client.get("/healthz").is_success)
            assert server.poll() is None, (folder / "log").read_text()
            yield client
    finally:
        server.kill()
        server.wait()


def test_traces_are_pulled_mined_reviewed_and_exported(cli, phoenix, tmp_path, monkeypatch):
    def run(*arguments):
        done = cli(*arguments)
        print(f"$ memdose {shlex.join(arguments)}\n{done.err}{done.out}", end="")
        return done.out

    def score(chat, kind):
        result = {"score": float(chat["resolved"])}
        given = {f"{kind}_id": chat[kind], "name": "resolved", "annotator_kind": "CODE"}
        body = {"data": [given | {"result": result}]}
        phoenix.post(f"/v1/{kind}_annotations?sync=true", json=body).raise_for_status()

    def runs():
        found = memdose.Library(tmp_path / ".memdose").runs()
        return sorted(found, key=lambda run: run.task[-4:])

    agent = [VENV / "bin/python", Path(__file__).with_name("shop_agent.py"), "101", "112"]
    traced = os.environ | {"PHOENIX_COLLECTOR_ENDPOINT": URL}
    printed = subprocess.run(agent, env=traced, check=True, stdout=subprocess.PIPE).stdout
    *chats, late = map(json.loads, printed.splitlines())
    roots = {"parent_id": "null"}
    wait_until(
        lambda: (
            len(phoenix.get("/v1/projects/shop/spans", params=roots).json()["data"]) == 24
            if phoenix.get("/v1/projects/shop").is_success
            else False
        )
    )
    for number, chat in enumerate(chats):
        score(chat, ("trace", "span", "session")[number % 3])

    monkeypatch.setattr(phoenix_module, "PAGE_SIZE", 25)
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", URL)
    pull = ("pull", "phoenix", "--project", "shop", "--score", "resolved")
    assert "12 new runs, 0 updated, 11 new outcomes" in run(*pull)
    assert [run.success for run in runs()] == [*(chat["resolved"] for chat in chats), None]
    first = runs()[0]
    assert [(step.tool, step.error) for step in first.steps if step.kind == "call"] == [
        *(("get_order", False), ("refund", True), ("verify_customer", False), ("refund", False))
    ]
    assert [step.kind for step in first.steps].count("user") == 2
    assert (first.model, first.dose, first.tokens) == ("scripted", "none", 600)

    assert "nothing new" in run(*pull)
    score(late, "trace")
    assert "0 new runs, 0 updated, 1 new outcome" in run(*pull)
    assert runs()[-1].success is False

    phoenix.delete(f"/v1/traces/{late['trace']}").raise_for_status()
    assert "nothing new" in cli(*pull, "--again").out and len(runs()) == 12

    run("show", first.id[:8])
    run("mine")
    run("review")
    assert "verify_customer" in run("list")
    first_id = cli("list", "--json").json[0]["id"]
    run("why", first_id)
    run("edit", first_id, "--text", "Call verify_customer for the order before you refund it.")
    run("export")
    assert (
        "verify_customer" in memdose.load_pack(tmp_path / "pack.json").select("", dose="full").text
    )
