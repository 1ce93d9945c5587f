"""The BFCL study's script, with a stand-in for llama.cpp and a scripted model behind it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from memdose_eval.environments.bfcl import engine
from memdose_eval.environments.bfcl.dataset import SPLITS, read_cases
from tests.support.model_server import ScriptedServer

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).parents[2] / "scripts/study/bfcl.py"
ADVICE = "Do the work before you end the turn."
LLAMA_SERVER = """
import json, os, sys, urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
if "--version" in sys.argv:
    sys.exit("version: scripted")
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
open("server.pid", "w").write(str(os.getpid()))
class Handler(BaseHTTPRequestHandler):
    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        context = {"n_ctx": int(given["--ctx-size"])}
        props = {"model_path": given["--model"], "default_generation_settings": context}
        self.answer(json.dumps(props).encode())
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.answer(direct.open(os.environ["SCRIPTED_URL"] + "/chat/completions", body).read())
HTTPServer((given["--host"], int(given["--port"])), Handler).serve_forever()
"""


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
    program, results = tmp_path / "llama-server", tmp_path / "study"
    program.write_text(f"#!{sys.executable} -S{LLAMA_SERVER}")
    program.chmod(0o755)
    (tmp_path / "model.gguf").touch()
    library = "--library", results / "library"
    cli("add", ADVICE, "--check", json.dumps({"before": "reply", "if": []}), *library)

    def study(*arguments, code=0):
        at = "--model", "local/model.gguf", "--llama-server", program, "--output", results
        variables = os.environ | {"SCRIPTED_URL": server.url, "MEMDOSE_EMBEDDER": "none"}
        command = [sys.executable, SCRIPT, *at, "--limit", "2", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        assert not psutil.pid_exists(int((tmp_path / "server.pid").read_text()))
        return done

    with ScriptedServer(lazy_model(cases)) as server:
        printed, paid = study().stdout, len(server.requests)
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
