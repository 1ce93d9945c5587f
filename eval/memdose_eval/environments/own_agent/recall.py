"""The `recall` of a request: how a user's agent asks for advice during an episode."""

import json
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from memdose_dosing.errors import InputError
from memdose_eval.episodes.jobs import Job


class RecallFunction:
    """Adds advice to one episode's messages, and remembers which guidelines it gave."""

    def __init__(self, job: Job, model: str) -> None:
        self._job, self._model = job, model
        self.delivered: set[str] | None = None
        """`None` until the agent has asked."""

    def __call__(self, messages: Sequence[Any], tools: Sequence[Any] | None = None) -> list[Any]:
        job = self._job
        if job.adviser and tools is not None:
            job = replace(job, adviser=replace(job.adviser, tools=tools))
        advised, ids = job.add_guidelines(messages, self._model)
        self.delivered = ids.union(self.delivered or ())
        return advised

    def __deepcopy__(self, memo: object) -> "RecallFunction":
        return self  # an agent gets a copy of its request, but must call this very object


@contextmanager
def serve_recall(recall: Callable[..., list[Any]]) -> Iterator[str]:
    """Serve `recall` on loopback. Yield its address, which only this episode's agent is told."""
    path = f"/{secrets.token_urlsafe()}"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            status, answer = self._answer()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def _answer(self) -> tuple[int, dict[str, Any]]:
            try:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                messages, tools = request["messages"], request.get("tools")
            except (ValueError, LookupError, TypeError):
                return 400, {"error": 'Send JSON such as {"messages": [...]}, with its length.'}
            if self.path != path:
                return 404, {"error": "Use the address in `recall` as it is."}
            try:
                return 200, {"messages": recall(messages, tools)}
            except InputError as error:
                return 400, {"error": str(error)}

        def log_message(self, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{path}"
        finally:
            server.shutdown()
