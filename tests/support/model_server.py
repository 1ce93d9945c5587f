"""A scripted OpenAI-compatible server on loopback. It is no model: tests say what it replies."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Scripted:
    text: str = ""
    """The reply or, with an error status, the error's message."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    finish_reason: str = "stop"
    usage: Mapping | None = None
    """Sent as given. `None` counts characters / 4, and `{}` sends no usage at all."""
    body: str | None = None
    """Sent in place of the whole body."""
    delay: float = 0.0
    hang_up: bool = False
    calls: Sequence[tuple[str, Mapping | str]] = ()
    """Tool calls, as names and arguments. Text is sent as it is."""


def prompt_text(request: Mapping) -> str:
    """The text of all of a request's messages."""
    contents = [message.get("content") or "" for message in request["messages"]]
    return "\n".join(
        content if isinstance(content, str) else "\n".join(b.get("text", "") for b in content)
        for content in contents
    )


def prompt_tokens(request: Mapping) -> int:
    """Characters / 4, the schema included."""
    schema = json.dumps(request["response_format"]) if "response_format" in request else ""
    return -(-len(prompt_text(request) + schema) // 4)


def is_check(request: Mapping) -> bool:
    return "This is a check of the connection." in json.dumps(request)


class ScriptedServer:
    """`reply` is called with each request's body, in that request's own thread.

    `requests` and `headers` list what came in; `peak` is the most that were in flight at once.
    The gateway's first small check is kept apart in `checks`, and answered by `check_reply`.
    With `lists_models` set, it answers a GET, as a real server's `/models` does.
    """

    def __init__(self, reply: Callable[[dict], str | Scripted] = lambda _: "OK", delay: float = 0):
        self.reply, self.delay = reply, delay
        self.requests: list[dict] = []
        self.headers: list[dict] = []
        self.checks: list[dict] = []
        self.check_reply = Scripted("OK", usage={"prompt_tokens": 1, "completion_tokens": 1})
        self.in_flight = self.peak = 0
        self.lists_models = False
        self.props: dict = {}  # what a llama.cpp server says of itself
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *failure):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def answer(self, request: dict, headers: dict) -> Scripted:
        if self._closing.is_set():  # a kept-alive connection outlives the listening socket
            return Scripted(hang_up=True)
        if is_check(request):
            self.checks.append(request)
            return self.check_reply
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            reply = self.reply(request)
            reply = Scripted(reply) if isinstance(reply, str) else reply
            self._closing.wait(reply.delay + (self.delay if reply.status == 200 else 0))
            return reply
        finally:
            with self._lock:
                self.in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # tests kill clients on purpose
            self.close_connection = True

    def do_GET(self):
        script = self.server.script
        body = json.dumps(script.props).encode() if self.path == "/props" else b""
        self.send_response(200 if body or script.lists_models else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionError
        request = json.loads(data)
        reply = self.server.script.answer(request, {"path": self.path, **self.headers})
        if reply.hang_up:
            raise ConnectionError
        body = (json.dumps(_body(request, reply)) if reply.body is None else reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (headers | dict(reply.headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _body(request: dict, reply: Scripted) -> dict:
    if reply.status != 200:
        return {"error": {"message": reply.text or f"scripted {reply.status}", "type": "scripted"}}
    usage = reply.usage
    if usage is None:
        given, written = prompt_tokens(request), -(-len(reply.text) // 4)
        usage = {"prompt_tokens": given, "completion_tokens": written}
        usage["total_tokens"] = given + written
    message = {"role": "assistant", "content": reply.text}
    for number, (name, given) in enumerate(reply.calls):
        arguments = given if isinstance(given, str) else json.dumps(given)
        message.setdefault("tool_calls", []).append(
            {
                "id": f"call_{len(request['messages'])}_{number}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
        )
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.get("model", ""),
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
    } | ({"usage": dict(usage)} if usage else {})
