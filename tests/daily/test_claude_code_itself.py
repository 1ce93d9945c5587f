"""The real Claude Code, with a scripted model on loopback. docs/claude-code.md has the command."""

import json
import os
import socket
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.claude_code import learning_done

CLAUDE = os.environ.get("MEMDOSE_CLAUDE_CODE")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CLAUDE, reason="MEMDOSE_CLAUDE_CODE does not name the program"),
]

CHECK = "test -e up || { echo 'Error: the database is down, run ./db-up first' >&2; exit 1; }"


class Model(BaseHTTPRequestHandler):
    """Streams the next of the server's `script`: text, or the input of a Bash call."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen = json.dumps(request["messages"])
        step = self.server.script.pop(0) if self.server.script else "Done."
        id, usage = uuid.uuid4().hex, {"input_tokens": 10, "output_tokens": 1}
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
        if isinstance(step, dict):
            block = {"type": "tool_use", "id": f"toolu_{id}", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step)}
        message = {"id": id, "role": "assistant", "model": request["model"], "content": []}
        stop = "tool_use" if isinstance(step, dict) else "end_turn"
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for kind, body in {
            "message_start": {"message": message | {"type": "message", "usage": usage}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
            "message_stop": {},
        }.items():
            self.wfile.write(
                f"event: {kind}\ndata: {json.dumps({'type': kind} | body)}\n\n".encode()
            )


@pytest.fixture
def claude(tmp_path):
    """Runs one prompt, and gives the messages of its last request."""
    from huggingface_hub.constants import HF_HUB_CACHE

    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Claude Code is run only where there is no network but loopback")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {
        "PATH": "/usr/bin:/bin",
        "HOME": str(tmp_path / "home"),
        "HF_HUB_CACHE": HF_HUB_CACHE,
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
        "ANTHROPIC_API_KEY": "not-a-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }

    def run(prompt, *flags, commands=()):
        server.script = [{"command": command} for command in commands]
        command = [CLAUDE, "--allowedTools", "Bash", "-p", prompt, *flags]
        subprocess.run(command, cwd=tmp_path / "shop", env=variables, input=b"", check=True)
        learning_done(tmp_path / "shop")
        return server.seen

    yield run
    server.shutdown()


def test_it_learns_from_one_conversation_and_advises_the_next(cli, claude, tmp_path):
    shop, library = tmp_path / "shop", ("--library", tmp_path / "shop/.memdose")
    shop.mkdir()
    for name, script in {"check": CHECK, "db-up": "touch up", "npm": "", "pnpm": ""}.items():
        (shop / name).write_text(f"#!/bin/sh\n{script}")
        (shop / name).chmod(0o755)
    cli("install", "claude-code", "--project", shop)
    cli("add", "Answer in French.", "--pin", *library)

    first = claude("Check the totals", commands=["./check", "./db-up", "./check"])
    assert first.count("Answer in French.") == 1
    claude("Add dayjs to the project", commands=["./npm install dayjs"])
    claude("No, use pnpm. We never use npm here.", "--continue", commands=["./pnpm add dayjs"])

    (shop / "up").unlink()
    assert "use pnpm" not in claude("Add zod to the project").lower()  # `-p` is a script's prompt
    learned = claude("Tidy the cart", commands=["./check", "./check"])
    (fix,) = cli("list", "db-up", "--json", *library).json
    assert learned.count(json.dumps(fix["text"])[1:-1]) == 1

    claude("/compact", "--continue")
    after = claude("Go on", "--continue")
    assert "Answer in French." in after and "Tidy the cart" in after
    status = cli("status", "--json", *library).json
    assert (status["runs"], status["unmined"], status["hook_faults"]) == (4, 0, [])
