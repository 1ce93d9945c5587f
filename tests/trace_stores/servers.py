"""STAND-INS for Phoenix, Langfuse and LangSmith, on loopback, with scripted traces.

They follow the makers' API references. Only Phoenix's has been compared with the real server
(test_real_phoenix.py). Pages are tiny, so that they split traces.
"""

import base64
import json
import threading
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

KEY = "stand-in-key-4471"
PAGE = 7
PROJECT_ID = "0b6f6a52-7d0c-4c53-9d6e-0e7d7c1f3a11"


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@dataclass
class Span:
    id: str
    trace: str
    parent: str | None
    kind: str
    name: str
    start: float
    input: object
    output: object
    session: str | None
    metadata: dict = field(default_factory=dict)


class Refused(Exception):
    pass


class Server(ThreadingHTTPServer):
    """Holds one project. `faults` maps a request's number to the status that it gets."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.spans, self.scores, self.requests, self.faults = [], [], [], {}
        self.histories = {}
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def turn(self, start, ask, session=None, metadata=None, result="Order 7 is paid.", step=1):
        """Add the trace of one turn, with one call. Its model spans repeat the session so far."""
        trace, history = str(uuid.uuid4()), self.histories.setdefault(session or object(), [])
        call = {"name": "get_order", "arguments": json.dumps({"id": len(history)})}
        call = {"id": f"call-{len(history)}", "type": "function", "function": call}
        said = [
            {"role": "user", "content": ask},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
            {"role": "assistant", "content": f"Done: {ask}"},
        ]
        children = [
            ("llm", "chat", {"messages": [*history, *said[:1]]}, said[1]),
            ("tool", "get_order", {"id": len(history)}, result),
            ("llm", "chat", {"messages": [*history, *said[:3]]}, said[3]),
        ]
        history += said
        for n, (kind, name, given, got) in enumerate(children, 1):
            id, at = str(uuid.uuid4()), start + n * step
            self.spans.append(Span(id, trace, trace, kind, name, at, given, got, session))
        root = ("agent", "agent", start, {"input": ask}, said[3]["content"], session)
        self.spans.append(Span(trace, trace, None, *root, metadata or {}))
        return trace

    def score(self, time, subject, value, name="resolved", kind="trace"):
        self.scores.append(
            {"time": time, "subject": subject, "value": value, "name": name, "kind": kind}
        )

    def between(self, start, end):
        start, end = seconds(start) if start else 0, seconds(end) if end else 1e12
        return [span for span in reversed(self.spans) if start <= span.start < end]


def page(items, cursor, with_empty=False):
    """Return a page and the next cursor. `with_empty` makes the first page empty."""
    if with_empty and items and not cursor:
        return [], "at0"
    at = int((cursor or "at0")[2:])
    return items[at : at + PAGE], f"at{at + PAGE}" if items[at + PAGE :] else None


def require(condition, status=400):
    if not condition:
        raise Refused(status)


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


class Phoenix(Server):
    name = "phoenix"

    def environment(self):
        return {"PHOENIX_COLLECTOR_ENDPOINT": f"{self.url}/v1/traces", "PHOENIX_API_KEY": KEY}

    def answer(self, path, query, lists, headers):
        require(headers.get("Authorization") == f"Bearer {KEY}", 401)
        require(path.startswith("/v1/projects/default/") and int(query["limit"]) <= 1000, 404)
        what = path.rpartition("/")[2]
        if what == "spans":
            spans = self.between(query.get("start_time"), query.get("end_time"))
            items = [self.span(s) for s in spans if s.trace in lists.get("trace_id", [s.trace])]
        elif what == "sessions":
            ends = {span.session: span.start for span in self.spans if span.session}
            items = [{"session_id": id, "end_time": iso(ends[id])} for id in reversed(ends)]
        else:
            kind = what.removesuffix("_annotations")
            there = {id for span in self.spans for id in (span.id, span.session)}
            require(there.intersection(lists[f"{kind}_ids"]), 404)
            items = [
                {
                    f"{kind}_id": s["subject"],
                    "name": s["name"],
                    "updated_at": iso(s["time"]),
                    "result": {"label" if isinstance(s["value"], str) else "score": s["value"]},
                }
                for s in reversed(self.scores)
                if s["kind"] == kind and s["subject"] in lists[f"{kind}_ids"]
            ]
        data, cursor = page(items, query.get("cursor"))
        return {"data": data, "next_cursor": cursor}

    def span(self, span):
        attributes = {"input.value": as_text(span.input), "output.value": as_text(span.output)}
        attributes |= {f"metadata.{key}": value for key, value in span.metadata.items()}
        if span.session and not span.parent:
            attributes["session.id"] = span.session
        return {
            "name": span.name,
            "context": {"trace_id": span.trace, "span_id": span.id},
            "span_kind": span.kind.upper(),
            "parent_id": span.parent,
            "start_time": iso(span.start),
            "status_code": "OK",
            "attributes": attributes,
        }


class Langfuse(Server):
    name = "langfuse"

    def environment(self):
        keys = {"LANGFUSE_PUBLIC_KEY": "public", "LANGFUSE_SECRET_KEY": KEY}
        return {"LANGFUSE_BASE_URL": self.url, **keys}

    def answer(self, path, query, lists, headers):
        login = base64.b64encode(f"public:{KEY}".encode()).decode()
        require(headers.get("Authorization") == f"Basic {login}", 401)
        groups, limit = query.get("fields", "core,basic").split(","), int(query["limit"])
        if path == "/api/public/v2/observations":
            require(limit <= 1000)
            spans = self.between(query.get("fromStartTime"), query.get("toStartTime"))
            for test in json.loads(query.get("filter", "[]")):
                asked = (test["type"], test["column"], test["operator"])
                require(asked == ("stringOptions", "traceId", "any of"))
                spans = [span for span in spans if span.trace in test["value"]]
            items = [self.observation(span, groups) for span in spans]
        else:
            require(path == "/api/public/v3/scores", 404)
            require(limit <= 100 and "subject" in groups)
            since = seconds(query["fromTimestamp"])
            items = [self.listed(score) for score in self.scores if score["time"] >= since]
        data, cursor = page(items, query.get("cursor"), with_empty=True)
        return {"data": data, "meta": {"limit": limit} | ({"cursor": cursor} if cursor else {})}

    def observation(self, span, groups):
        fields = {
            "core": {
                "id": span.id,
                "traceId": span.trace,
                "startTime": iso(span.start),
                "endTime": iso(span.start + 1),
                "projectId": PROJECT_ID,
                "parentObservationId": span.parent,
                "type": "GENERATION" if span.kind == "llm" else span.kind.upper(),
            },
            "basic": {"name": span.name, "level": "DEFAULT", "sessionId": span.session},
            "io": {"input": as_text(span.input), "output": as_text(span.output)},
            "metadata": {"metadata": span.metadata},
        }
        return {k: v for group in groups for k, v in fields.get(group, {}).items()}

    def listed(self, score):
        kind = "observation" if score["kind"] == "span" else score["kind"]
        return {
            "id": str(uuid.uuid4()),
            "projectId": PROJECT_ID,
            "name": score["name"],
            "value": score["value"],
            "dataType": "CATEGORICAL" if isinstance(score["value"], str) else "NUMERIC",
            "source": "API",
            "environment": "default",
            **dict.fromkeys(("timestamp", "createdAt", "updatedAt"), iso(score["time"])),
            "subject": {"kind": kind, "id": score["subject"]},
        }


class LangSmith(Server):
    name = "langsmith"

    def environment(self):
        return {"LANGSMITH_ENDPOINT": f"{self.url}/api/v1", "LANGSMITH_API_KEY": KEY}

    def answer(self, path, query, lists, headers):
        require(headers.get("X-API-Key") == KEY, 401)
        if path == "/api/v1/sessions":
            return [{"id": PROJECT_ID}] if query["name"] == "default" else []
        require(path == "/api/v2/runs/query" and query["project_ids"] == [PROJECT_ID], 404)
        start, end = query["min_start_time"], query["max_start_time"]
        require(seconds(end) - seconds(start) <= 401 * 86_400 and query["page_size"] <= 1000)
        selected = [name.lower() for name in query.get("selects", ["ID"])]
        items = [
            {name: value for name, value in self.run(span).items() if name in selected}
            for span in self.between(start, end)
            if query.get("trace_id", span.trace) == span.trace
            and not (query.get("is_root") and span.parent)
        ]
        data, cursor = page(items, query.get("cursor"), with_empty=True)
        return {"items": data, "next_cursor": cursor}

    def run(self, span):
        stats = {
            s["name"]: {"values": {s["value"]: 1}}
            if isinstance(s["value"], str)
            else {"avg": s["value"]}
            for s in self.scores
            if s["subject"] == span.id
        }
        return {
            "id": span.id,
            "trace_id": span.trace,
            "parent_run_ids": [span.parent] if span.parent else [],
            "is_root": not span.parent,
            "thread_id": span.session,
            "name": span.name,
            "run_type": "CHAIN" if span.kind == "agent" else span.kind.upper(),
            "start_time": iso(span.start),
            "end_time": iso(span.start + 1),
            "inputs": span.input,
            "outputs": span.output if isinstance(span.output, dict) else {"output": span.output},
            "metadata": span.metadata,
            "feedback_stats": stats,
        }


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        server, address = self.server, urlsplit(self.path)
        lists = parse_qs(address.query)
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        query = {name: values[0] for name, values in lists.items()} | json.loads(body or "{}")
        server.requests.append(query)
        try:
            require(
                len(server.requests) not in server.faults, server.faults.get(len(server.requests))
            )
            status, answer = 200, server.answer(address.path, query, lists, self.headers)
        except Refused as refused:
            status, answer = refused.args[0], {"message": "refused"}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", "3")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = respond

    def log_message(self, *arguments):
        pass
