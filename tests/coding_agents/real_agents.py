"""The real coding agents, each talking to a scripted model on loopback."""

import json
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """Answers with the next step of `script`: text, or a tool's name and its arguments."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.whole_request = [], [], ""
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        step = "Done."
        if request.get("tools"):  # a request without them asks for a title or a summary
            self.server.requests.append(json.dumps(request.get("messages") or request["input"]))
            self.server.whole_request = json.dumps(request)
            step = self.server.script.pop(0) if self.server.script else step
        stream = _STREAMS[self.path.partition("?")[0].rpartition("/")[2]]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in stream(step, uuid.uuid4().hex, request["model"]):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


def _messages(step, id, model):
    usage, stop = {"input_tokens": 10, "output_tokens": 1}, "end_turn"
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    if isinstance(step, tuple):
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": step[0], "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}, "tool_use"
    message = {"id": id, "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def _responses(step, id, model):
    text = [{"type": "output_text", "text": step}]
    item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": text}
    if isinstance(step, tuple):
        item = {"type": "function_call", "call_id": f"call_{id}", "name": step[0]}
        item["arguments"] = json.dumps(step[1])
    usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
    yield {"type": "response.created", "response": {"id": id}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": id, "usage": usage}}


def _chat(step, id, model):
    delta, stop = {"role": "assistant", "content": step}, "stop"
    if isinstance(step, tuple):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"index": 0, "id": f"call_{id}", "type": "function", "function": function}
        delta, stop = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
    chunk = {"id": id, "object": "chat.completion.chunk", "created": 1, "model": model}
    yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}


_STREAMS = {"messages": _messages, "responses": _responses, "completions": _chat}


class RealAgent:
    """Runs one prompt at a time, with a home folder of its own."""

    def __init__(self, program, model, home):
        from huggingface_hub.constants import HF_HUB_CACHE

        self.program, self.model, self.home = program, model, home
        home.mkdir(exist_ok=True)
        self.variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home)}
        self.variables |= {"HF_HUB_CACHE": HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
        self.configure()

    def run(self, folder, prompt, *steps, resume=False):
        """Return the messages of the model's last request. A step is a command, or a call."""
        self.model.script = [self.shell(s) if isinstance(s, str) else s for s in steps]
        self.model.requests = []
        command = [self.program, *self.arguments(prompt, resume)]
        subprocess.run(command, cwd=folder, env=self.variables, input=b"", check=True, timeout=300)
        return self.model.requests[-1]


class ClaudeCode(RealAgent):
    def configure(self):
        self.variables |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "not-a-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def arguments(self, prompt, resume):
        return ["--allowedTools", "Bash", "-p", prompt, *["--continue"] * resume]

    def shell(self, command):
        return "Bash", {"command": command}


class Codex(RealAgent):
    def configure(self):
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(
            'model = "scripted"\nmodel_provider = "scripted"\nsandbox_mode = "danger-full-access"\n'
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{self.model.url}/v1"\n'
        )

    def trust(self, folder):
        """What the user's answer to Codex's first question in a folder saves."""
        with (self.home / ".codex/config.toml").open("a") as config:
            config.write(f'[projects."{folder}"]\ntrust_level = "trusted"\n')

    def arguments(self, prompt, resume):
        return ["exec", "--dangerously-bypass-hook-trust", *["resume", "--last"] * resume, prompt]

    def shell(self, command):
        return "exec_command", {"cmd": command}


class Copilot(RealAgent):
    def configure(self):
        self.variables |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "scripted",
            "COPILOT_ALLOW_ALL": "true",
        }

    def arguments(self, prompt, resume):
        return ["-p", prompt, *["--continue"] * resume]

    def shell(self, command):
        return "bash", {"command": command, "description": "Run it"}
