"""How a user's agent gets its dose during an episode: the `recall` and `check` of a request."""

import json
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from memdose_dosing.errors import InputError
from memdose_eval.episodes.jobs import Job


class LiveDose:
    """Serves one episode, and remembers what the agent asked for and was given."""

    def __init__(self, job: Job, model: str) -> None:
        self._job, self._model = job, model
        self.recalled = self.checked = False
        self.delivered = set() if job.adviser else {*job.selection.core, *job.selection.retrieved}

    def recall(self, messages: Sequence[Any], tools: Sequence[Any] | None = None) -> list[Any]:
        """Return the messages with the advice that applies so far."""
        job = self._job
        if job.adviser and tools is not None:
            job = replace(job, adviser=replace(job.adviser, tools=tools))
        advised, ids = job.add_guidelines(messages, self._model)
        self.recalled = True
        self.delivered.update(ids)
        return advised

    def check(
        self, messages: Sequence[Any], call: Any = None, tools: Sequence[Any] | None = None
    ) -> str | None:
        """Test a call that is about to run, or the final reply, as `Pack.check` does."""
        checks = self._job.checks
        assert checks is not None, "only a job with checks offers this"
        warning = (checks if tools is None else replace(checks, tools=tools)).test(messages, call)
        self.checked = True
        self.delivered.update(warning.ids)
        return warning.text or None

    def __deepcopy__(self, memo: object) -> "LiveDose":
        return self  # an agent gets a copy of its request, but must call this very object


@contextmanager
def serve_functions(functions: Mapping[str, Callable[..., Any]]) -> Iterator[dict[str, str]]:
    """Serve `recall`, `check` or both on loopback. Yield the address of each, by name.

    The addresses hold a secret that only this episode's agent is told.
    """
    paths = {name: f"/{secrets.token_urlsafe()}/{name}" for name in functions}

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
            try:
                if self.path == paths.get("recall"):
                    return 200, {"messages": functions["recall"](messages, tools)}
                if self.path == paths.get("check"):
                    warning = functions["check"](messages, request.get("call"), tools)
                    return 200, {"warning": warning}
            except InputError as error:
                return 400, {"error": str(error)}
            return 404, {"error": "Use the address in `recall` or `check` as it is."}

        def log_message(self, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            origin = f"http://127.0.0.1:{server.server_port}"
            yield {name: origin + path for name, path in paths.items()}
        finally:
            server.shutdown()
