"""With `recall=turn`, how a user's agent asks for advice during an episode."""

import json
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from dosing.errors import InputError
from memdose_eval.episodes.environment import Job


class Asking:
    """One episode's questions, and the guidelines that they were answered with."""

    def __init__(self, job: Job, model: str) -> None:
        self._job, self._model = job, model
        self.delivered: set[str] | None = None

    def __call__(self, messages: Sequence[Any], tools: Sequence[Any] | None = None) -> list[Any]:
        job = self._job
        if job.adviser and tools is not None:
            job = replace(job, adviser=replace(job.adviser, tools=tools))
        dosed, ids = job.dosed(messages, self._model)
        self.delivered = ids.union(self.delivered or ())
        return dosed

    def __deepcopy__(self, memo: object) -> "Asking":
        return self  # an agent gets a copy of its request, and must still be heard


@contextmanager
def served(recall: Callable[..., list[Any]]) -> Iterator[str]:
    """The same as an address on loopback, which is known to that episode's agent alone."""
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
                asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                messages, tools = asked["messages"], asked.get("tools")
            except (ValueError, LookupError, TypeError):
                return 400, {"error": 'Send JSON such as {"messages": [...]}, with its length.'}
            if self.path != path:
                return 404, {"error": "Use the address in `recall` as it is."}
            try:
                return 200, {"messages": recall(messages, tools)}
            except InputError as refusal:
                return 400, {"error": str(refusal)}

        def log_message(self, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{path}"
        finally:
            server.shutdown()
